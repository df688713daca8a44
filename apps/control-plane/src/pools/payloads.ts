import { Injectable } from '@nestjs/common';
import type { Payload, Receipt } from '#domain';
import { Unavailable } from '#engine';
import { BlobStore } from '#event-log';
import { payloadText, toFailure } from '#protocol';

/** Gives the value in an envelope. */
export type Open = (payload: Payload | undefined) => unknown;

type Use<Packed, Answer> = (packed: Packed) => Promise<Answer>;

export interface Reported {
  result?: unknown;
  resultError?: string;
  providerId?: string;
}

const MAX_INLINE_BYTES = 16 * 1024;
const MAX_BYTES_IN_FLIGHT = 64 * 2 ** 20;

/** For lists, which leave large payloads out. */
export const openIfInline: Open = (payload) => (payload && 'json' in payload ? payload.json : undefined);

/** A success stays a success when its result cannot be stored. */
function resultText({ result, resultError }: Reported): { text?: string; resultError?: string } {
  try {
    return { text: payloadText(result, 'result'), resultError };
  } catch (error) {
    return { resultError: toFailure(error).message };
  }
}

export function storableResult(reported: Reported): Reported {
  const { text, resultError } = resultText(reported);
  return { result: text === undefined ? undefined : reported.result, resultError };
}

/**
 * Puts users' JSON values in envelopes, and takes them out. Large ones go to blobs, and so stay out of the writer's
 * memory. Packing takes a callback because a small value must reach the writer before the next call does.
 */
@Injectable()
export class Payloads {
  private bytesInFlight = 0;

  constructor(private readonly blobs: BlobStore) {}

  /** `what` names the value in an error. */
  pack<A>(pool: string, value: unknown, what: string, use: Use<Payload | undefined, A>): Promise<A> {
    return this.packText(pool, value, payloadText(value, what), true, use);
  }

  /** It never refuses, for size or for load: the effect has happened. */
  packReceipt<A>(pool: string, reported: Reported, use: Use<Receipt, A>): Promise<A> {
    const { result: value, providerId } = reported;
    const { text, resultError } = resultText(reported);
    return this.packText(pool, value, text, false, (result) => use({ result, resultError, providerId }));
  }

  /** Makes a view that holds payloads. `view` runs a second time, later, if some of them are blobs. */
  unpack<V>(pool: string, view: (open: Open) => V, { mayRefuse = true } = {}): V | Promise<V> {
    const sizes = new Map<string, number>();
    const draft = view((payload) => {
      if (payload && 'blob' in payload) sizes.set(payload.blob, payload.bytes);
      return openIfInline(payload);
    });
    if (sizes.size === 0) return draft;
    const bytes = [...sizes.values()].reduce((sum, size) => sum + size);
    return this.holding(bytes, mayRefuse, async () => {
      const values = new Map<string, unknown>();
      for (const blob of sizes.keys()) values.set(blob, JSON.parse(await this.blobs.get(pool, blob)));
      return view((payload) => (payload && 'blob' in payload ? values.get(payload.blob) : openIfInline(payload)));
    });
  }

  private packText<A>(
    pool: string,
    json: unknown,
    text: string | undefined,
    mayRefuse: boolean,
    use: Use<Payload | undefined, A>,
  ): Promise<A> {
    if (text === undefined) return use(undefined);
    const bytes = Buffer.byteLength(text);
    if (bytes <= MAX_INLINE_BYTES) return use({ json, bytes });
    return this.holding(bytes, mayRefuse, () => this.blobs.put(pool, text)).then((blob) => use({ blob, bytes }));
  }

  private async holding<A>(bytes: number, mayRefuse: boolean, work: () => Promise<A>): Promise<A> {
    if (mayRefuse && this.bytesInFlight + bytes > MAX_BYTES_IN_FLIGHT) {
      throw new Unavailable('OVERLOADED', 'Too many large payloads are on their way at once. Try again shortly.');
    }
    this.bytesInFlight += bytes;
    try {
      return await work();
    } finally {
      this.bytesInFlight -= bytes;
    }
  }
}
