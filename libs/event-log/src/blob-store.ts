import { createHash } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { v5 as uuidOfName } from 'uuid';
import { RevisionConflict, type EventLog } from './event-log.js';
import { StoreError } from './store-error.js';

/** Room for a payload of 8 MiB and whatever wraps it. */
export const MAX_BLOB_BYTES = 12 * 1024 * 1024;

// Both are part of the stored format: a put resumes, or races, only with one that makes the very same chunks.
// In base64 a chunk fits one append whatever the text holds, which it would not as an escaped string.
const CHUNK_BYTES = 256 * 1024;
const CHUNK_ID_NAMESPACE = '6f1d3c0e-5b0a-4c57-9a43-7e2f8d1b64a9';

interface Chunk {
  readonly id: string;
  readonly type: 'BlobChunk';
  /** Of the whole blob. */
  readonly totalBytes: number;
  readonly base64: string;
}

const sha256 = (bytes: Buffer): string => createHash('sha256').update(bytes).digest('hex');
const streamOf = (pool: string, id: string): string => `blob-${pool}-${id}`;

/** Texts too large for an event, each in a stream of its own that is named after its content. */
export class BlobStore {
  readonly #log: EventLog;
  readonly #writing = new Map<string, Promise<void>>();

  constructor(log: EventLog) {
    this.#log = log;
  }

  /**
   * Stores `text` durably and returns its SHA-256. Any number of processes may put the same text at once.
   *
   * @throws LogUnavailable: call again, and it goes on from where it stopped.
   * @throws RangeError if the text is too large, or has a lone surrogate, which the output of `JSON.stringify` never has.
   */
  async put(pool: string, text: string): Promise<string> {
    const bytes = Buffer.from(text);
    if (bytes.length > MAX_BLOB_BYTES)
      throw new RangeError(`A blob holds ${MAX_BLOB_BYTES} bytes, not ${bytes.length}.`);
    if (/\p{Surrogate}/u.test(text)) throw new RangeError('UTF-8 cannot hold a lone surrogate.');
    const id = sha256(bytes);
    const stream = streamOf(pool, id);
    let writing = this.#writing.get(stream);
    if (!writing) {
      writing = this.#write(stream, bytes).finally(() => this.#writing.delete(stream));
      this.#writing.set(stream, writing);
    }
    await writing;
    return id;
  }

  /** @throws StoreError BLOB_MISSING or BLOB_DAMAGED @throws LogUnavailable */
  async get(pool: string, id: string): Promise<string> {
    const stream = streamOf(pool, id);
    const parts = [];
    let totalBytes = Infinity;
    for await (const page of this.#log.read(stream, 0, MAX_BLOB_BYTES / CHUNK_BYTES)) {
      for (const line of page.events) {
        try {
          const chunk = JSON.parse(line) as Chunk;
          parts.push(Buffer.from(chunk.base64, 'base64'));
          totalBytes = chunk.totalBytes;
        } catch (cause) {
          throw damaged(stream, cause);
        }
      }
    }
    if (parts.length * CHUNK_BYTES < totalBytes) {
      throw new StoreError(
        'BLOB_MISSING',
        `The payload in ${stream} is missing or incomplete. If an event names it, restore the store from a backup.`,
      );
    }
    const bytes = Buffer.concat(parts);
    if (sha256(bytes) !== id) throw damaged(stream);
    return bytes.toString();
  }

  async #write(stream: string, bytes: Buffer): Promise<void> {
    const count = Math.max(Math.ceil(bytes.length / CHUNK_BYTES), 1);
    for (let index = await this.#log.length(stream); index < count; index++) {
      // The id is the same for every writer, so the loser of a race sees its append succeed as a repeat.
      const chunk: Chunk = {
        id: uuidOfName(`${stream}/${index}`, CHUNK_ID_NAMESPACE),
        type: 'BlobChunk',
        totalBytes: bytes.length,
        base64: bytes.toString('base64', index * CHUNK_BYTES, (index + 1) * CHUNK_BYTES),
      };
      try {
        await this.#log.append(stream, index, [JSON.stringify(chunk)]);
      } catch (error) {
        throw error instanceof RevisionConflict ? damaged(stream, error) : error;
      }
      // SQLite appends without yielding, and heartbeats must not wait for a whole blob.
      if (index + 1 < count) await nextTurn();
    }
  }
}

const damaged = (stream: string, cause?: unknown): StoreError =>
  new StoreError(
    'BLOB_DAMAGED',
    `The payload in ${stream} does not match its hash: something else has written there. Restore the store from a backup.`,
    { cause },
  );
