import { spawn } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import Database from 'better-sqlite3';
import { LogUnavailable, openEventLog } from '#event-log';
import { until } from '../../../test/support/until.js';

export const event = (fields) => JSON.stringify({ id: randomUUID(), type: 'Noted', ...fields });
export const events = (count, fields) => Array.from({ length: count }, (_, n) => event({ n, ...fields }));
export const newNamespace = () => `test${randomUUID().slice(0, 8)}`;

export async function pagesOf(pages) {
  const all = [];
  for await (const page of pages) all.push(page);
  return all;
}

export const readAll = async (log, stream, from = 0, limit = undefined) =>
  (await pagesOf(log.read(stream, from, limit))).flatMap((page) => page.events);

/** What a writer does: repeats an append, unchanged, until the answer is clear. */
export async function appendSurely(log, stream, from, lines) {
  let refusal;
  const tryOnce = () =>
    log.append(stream, from, lines).then(
      () => true,
      (error) => {
        if (error instanceof LogUnavailable) throw error;
        return (refusal = error);
      },
    );
  await until('an append to succeed', tryOnce, { timeoutMs: 90_000 });
  if (refusal) throw refusal;
}

const cleanUps = [];
export const afterTest = (cleanUp) => cleanUps.push(cleanUp);
afterEach(async () => {
  while (cleanUps.length > 0) await cleanUps.pop()();
});

export function tempDir() {
  const dir = mkdtempSync(join(tmpdir(), 'handback-log-'));
  afterTest(() => rmSync(dir, { recursive: true, force: true }));
  return dir;
}

export async function open(options) {
  const log = await openEventLog({ dataDir: options.dataDir ?? tempDir(), ...options });
  afterTest(() => log.close());
  return log;
}

/** Follows a stream in the background, into `lines` and `revisions`. */
export function follower(log, stream, from = 0) {
  const abort = new AbortController();
  const lines = [];
  const revisions = [];
  const done = (async () => {
    for await (const page of log.follow(stream, from, abort.signal)) {
      lines.push(...page.events);
      revisions.push(...page.events.map((_, index) => page.from + index));
    }
  })();
  const stop = () => (abort.abort(), done);
  afterTest(stop);
  const has = (count) => until(`${count} events to be followed`, () => lines.length >= count, { timeoutMs: 60_000 });
  return { lines, revisions, done, stop, has };
}

/** Runs a module in another process, with this library as `lib`. `next()` is the next line that it prints. */
export function inAnotherProcess(source, { prefix = [], flags = [] } = {}) {
  const library = new URL('../../../dist/libs/event-log/src/index.js', import.meta.url);
  const script = `import * as lib from '${library}'; ${source}`;
  const [command, ...args] = [...prefix, process.execPath, ...flags, '--input-type=module', '-e', script];
  const child = spawn(command, args, { stdio: ['pipe', 'pipe', 'inherit'] });
  const exited = once(child, 'close');
  const kill = () => (child.kill('SIGKILL'), exited);
  afterTest(kill);
  const printed = [];
  createInterface(child.stdout).on('line', (line) => printed.push(line));
  let taken = 0;
  const next = () => until('the other process to print', () => printed[taken]).finally(() => taken++);
  return { child, printed, next, kill, exited };
}

/** What `action` throws or rejects with. */
export async function errorOf(action) {
  try {
    await action();
  } catch (error) {
    return error;
  }
  throw new Error('It did not fail.');
}

export const codeOf = async (action) => (await errorOf(action)).code;

/** Changes a SQLite file behind the log's back. */
export function tamper(file, sql) {
  new Database(file).exec(sql).close();
}

/** A process that appends ten numbered events to `pool-a`, then the same to `pool-b`, for ever. */
export function startWriter(dataDir) {
  const writer = inAnotherProcess(`
    const log = await lib.openEventLog({ dataDir: ${JSON.stringify(dataDir)} });
    process.stdin.on('end', () => process.exit()).resume();
    for (let from = 0; ; from += 10) {
      const line = (_, n) => JSON.stringify({ id: crypto.randomUUID(), type: 'Noted', n: from + n });
      for (const stream of ['pool-a', 'pool-b']) await log.append(stream, from, Array.from({ length: 10 }, line));
      console.log(String(from + 10));
      await new Promise((resolve) => setTimeout(resolve));
    }`);
  return { ...writer, acknowledged: () => Number(writer.printed.at(-1) ?? 0) };
}
