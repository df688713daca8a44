import { hash } from 'node:crypto';
import { stringify as stableStringify } from 'safe-stable-stringify';
import { HandbackError, toFailure } from './errors.js';
import { hasMoreValuesThan } from './json-text.js';
import { MAX_PAYLOAD_BYTES, MAX_PAYLOAD_DEPTH, MAX_PAYLOAD_VALUES } from './limits.js';

/**
 * The JSON text of a payload, or nothing for `undefined`. `what` names it in an error.
 *
 * @throws HandbackError PAYLOAD_NOT_JSON, PAYLOAD_TOO_DEEP or PAYLOAD_TOO_LARGE
 */
export function payloadText(value: unknown, what: string): string | undefined {
  let text: string | undefined;
  try {
    text = JSON.stringify(value);
  } catch (cause) {
    if (cause instanceof RangeError && cause.message.includes('call stack')) throw tooDeep(what);
    throw new HandbackError('PAYLOAD_NOT_JSON', `The ${what} cannot be written as JSON: ${toFailure(cause).message}`, {
      cause,
    });
  }
  if (text === undefined || text.length <= 2 * MAX_PAYLOAD_DEPTH) return text;
  const bytes = Buffer.byteLength(text);
  if (bytes > MAX_PAYLOAD_BYTES) {
    throw new HandbackError(
      'PAYLOAD_TOO_LARGE',
      `The ${what} is ${bytes} bytes of JSON, and the limit is ${MAX_PAYLOAD_BYTES}. Store it elsewhere and pass a reference.`,
    );
  }
  if (hasMoreValuesThan(text, MAX_PAYLOAD_VALUES)) {
    throw new HandbackError(
      'PAYLOAD_TOO_LARGE',
      `The ${what} has more than ${MAX_PAYLOAD_VALUES} values. Store it elsewhere and pass a reference.`,
    );
  }
  if (isDeeperThan(value, MAX_PAYLOAD_DEPTH)) throw tooDeep(what);
  return text;
}

export const parsePayload = (text: string | undefined): unknown => (text === undefined ? undefined : JSON.parse(text));

/** The value as it will be after it has been stored and read again: a Date is a string, for one. */
export const asStored = <T>(value: T, what: string): T => parsePayload(payloadText(value, what)) as T;

/** The same for equal JSON values, whatever the order of their keys. It is stored, so it must never change. */
export const digestOf = (value: unknown): string =>
  hash('sha256', stableStringify(value ?? null) ?? '', 'base64url').slice(0, 22);

function isDeeperThan(value: unknown, depth: number): boolean {
  if (typeof value !== 'object' || value === null || ('toJSON' in value && typeof value.toJSON === 'function'))
    return false;
  return depth === 0 || Object.values(value).some((child) => isDeeperThan(child, depth - 1));
}

const tooDeep = (what: string) =>
  new HandbackError(
    'PAYLOAD_TOO_DEEP',
    `The ${what} is nested more than ${MAX_PAYLOAD_DEPTH} levels deep. Flatten it.`,
  );
