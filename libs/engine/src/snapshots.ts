import { mkdir, open, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** The latest snapshot of each pool, as lines. A cache: it may lose or garble one, and the loader will notice. */
export interface SnapshotStore {
  /** Rejects if there is none. */
  load(pool: string): Promise<string[]>;
  save(pool: string, lines: string[]): Promise<void>;
}

const LINES_PER_WRITE = 256;

export class SnapshotFiles implements SnapshotStore {
  constructor(private readonly folder: string) {}

  async load(pool: string): Promise<string[]> {
    const lines: string[] = [];
    const file = await open(this.pathOf(pool));
    for await (const line of file.readLines()) lines.push(line);
    return lines;
  }

  async save(pool: string, lines: string[]): Promise<void> {
    const path = this.pathOf(pool);
    await mkdir(this.folder, { recursive: true });
    await writeFile(`${path}.tmp`, chunksOf(lines));
    await rename(`${path}.tmp`, path);
  }

  /** Pool names may differ only by case, and file names may not. */
  private pathOf(pool: string): string {
    return join(this.folder, `${pool.replace(/[A-Z]/g, '+$&')}.jsonl`);
  }
}

function* chunksOf(lines: string[]): Generator<string> {
  for (let from = 0; from < lines.length; from += LINES_PER_WRITE) {
    // JSON leaves these two as they are, and newer releases of Node end a line at them.
    const text = lines.slice(from, from + LINES_PER_WRITE).join('\n');
    yield `${text.replaceAll('\u2028', '\\u2028').replaceAll('\u2029', '\\u2029')}\n`;
  }
}
