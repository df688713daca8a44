import { createReadStream } from 'node:fs';
import type { Api } from './api.js';
import { CliError } from './exit.js';

const PAGE_SIZE = 1000;

/** A pool's events, each with its revision, a page at a time. */
export async function* pagesOfEvents(api: Api): AsyncGenerator<unknown[]> {
  let after: string | undefined;
  do {
    const page = await api.call('ListEvents', { after, limit: PAGE_SIZE });
    yield page.items;
    after = page.next;
  } while (after !== undefined);
}

/** So that a mistyped pool does not pass for one in which nothing went wrong. */
export const noEventsIn = (pool: string): CliError =>
  new CliError('NO_EVENTS', `Pool ${pool} has no events. Check --pool and --url.`);

export const nameOfFile = (file: string): string => (file === '-' ? 'standard input' : file);

export const badLine = (file: string, line: number, cause: string): CliError =>
  new CliError(
    'INVALID_EXPORT',
    `Line ${line} of ${nameOfFile(file)} is not an event: ${cause}. Give --file what "handback export" wrote.`,
  );

/** The JSON value on each line of a file, or of standard input for `-`. Lines count from 1, blank ones included. */
export async function* linesOfExport(file: string): AsyncGenerator<{ line: number; value: unknown }> {
  let line = 0;
  for await (const text of linesOf(file)) {
    line++;
    if (text.trim() === '') continue;
    let value: unknown;
    try {
      value = JSON.parse(text);
    } catch {
      throw badLine(file, line, 'it is not JSON, or was cut short');
    }
    yield { line, value };
  }
}

/** Not `readline`: newer releases of Node also end a line at U+2028, which JSON leaves as it is. */
async function* linesOf(file: string): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal: true });
  let rest = '';
  try {
    for await (const chunk of (file === '-' ? process.stdin : createReadStream(file)) as AsyncIterable<Buffer>) {
      const lines = decoder.decode(chunk, { stream: true }).split('\n');
      lines[0] = rest + lines[0];
      rest = lines.pop()!;
      yield* lines;
    }
    yield rest + decoder.decode();
  } catch (error) {
    const { code, message } = error as NodeJS.ErrnoException;
    if (code !== 'ERR_ENCODING_INVALID_ENCODED_DATA') {
      throw new CliError('FILE_UNREADABLE', `Cannot read ${nameOfFile(file)} (${message}). Check the path.`);
    }
    throw new CliError(
      'INVALID_EXPORT',
      `Cannot read ${nameOfFile(file)} as UTF-8 text: it may be UTF-16, compressed or cut short. ` +
        'Write it with "handback export --file".',
    );
  }
}
