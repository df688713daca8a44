/**
 * A user's JSON value in its envelope. The rules never look inside: they compare digests, and add up `bytes`,
 * the size of the value's JSON text.
 */
export type Payload = { json: unknown; bytes: number } | { blob: string; bytes: number };

/** An error as a worker or the rules describe it. */
export interface Failure {
  code?: string;
  message: string;
}
