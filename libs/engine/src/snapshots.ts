import { mkdir, readFile, rename, writeFile } from 'node:fs/promises';
import { join } from 'node:path';

/** The latest snapshot of each pool, as lines. A cache: it may lose or garble one, and the loader will notice. */
export interface SnapshotStore {
  /** Rejects if there is none. */
  load(pool: string): Promise<Buffer[]>;
  save(pool: string, lines: Buffer[]): Promise<void>;
}

const LINES_PER_WRITE = 256;
const NEWLINE = Buffer.from('\n');

export class SnapshotFiles implements SnapshotStore {
  constructor(private readonly folder: string) {}

  async load(pool: string): Promise<Buffer[]> {
    const lines: Buffer[] = [];
    const bytes = await readFile(this.pathOf(pool));
    for (let from = 0, end; (end = bytes.indexOf(NEWLINE, from)) >= 0; from = end + 1)
      lines.push(bytes.subarray(from, end));
    return lines;
  }

  async save(pool: string, lines: Buffer[]): Promise<void> {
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

function* chunksOf(lines: Buffer[]): Generator<Buffer> {
  for (let from = 0; from < lines.length; from += LINES_PER_WRITE) {
    yield Buffer.concat(lines.slice(from, from + LINES_PER_WRITE).flatMap((line) => [line, NEWLINE]));
  }
}
