import { holdUnreadableRun, Refusal } from '#domain';
import { SYSTEM } from '#engine';
import type { PoolWriter } from './pools.js';

const UNREADABLE = new Set<unknown>(['BLOB_MISSING', 'BLOB_DAMAGED', 'PAYLOAD_DAMAGED', 'KEY_MISSING']);

/** Why a payload cannot be read until a person acts. Any other error, such as a store that is down, is thrown again. */
export function whyUnreadable(error: unknown): string {
  const { code, message } = Object(error) as { code?: unknown; message: string };
  if (UNREADABLE.has(code)) return message;
  throw error;
}

/** Holds the run if `error` says that its payload is unreadable, and resolves with why. `token` is a claim to end. */
export async function holdIfUnreadable(writer: PoolWriter, runId: string, error: unknown, token?: number) {
  const cause = whyUnreadable(error);
  await writer.execute(holdUnreadableRun, { runId, cause, token }, SYSTEM);
  return cause;
}

/** For a worker's call about its run. The error itself would reach the handler, and fail the run for good. */
export async function refuseAsHeld(writer: PoolWriter, runId: string, error: unknown): Promise<never> {
  const cause = await holdIfUnreadable(writer, runId, error);
  throw new Refusal('RUN_HELD', `Run ${runId} is held for an operator. Hand it back. ${cause}`);
}
