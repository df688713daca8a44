import { randomUUID } from 'node:crypto';

export type Cancel = () => void;

/** Time and chance. The engine and the SDKs get them only from here, so that a test can run both from one seed. */
export interface Runtime {
  /** Milliseconds since 1970. It can jump. */
  now(): number;
  /** Milliseconds since some fixed moment. It cannot. */
  monotonic(): number;
  after(delayMs: number, action: () => void): Cancel;
  /** Runs once the input that has already arrived has been handled. */
  soon(action: () => void): void;
  uuid(): string;
}

/** Node fires a longer timeout at once. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemRuntime: Runtime = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, action) {
    let timer: NodeJS.Timeout;
    const arm = (leftMs: number) => {
      const last = leftMs <= LONGEST_TIMEOUT_MS;
      timer = last
        ? setTimeout(action, Math.max(0, leftMs))
        : setTimeout(arm, LONGEST_TIMEOUT_MS, leftMs - LONGEST_TIMEOUT_MS);
    };
    arm(Math.ceil(delayMs));
    return () => clearTimeout(timer);
  },
  soon: (action) => void setImmediate(action),
  uuid: () => randomUUID(),
};

/** Resolves after the delay, or as soon as `signal` aborts. */
export function sleep(runtime: Runtime, delayMs: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const wake = () => {
      cancel();
      signal?.removeEventListener('abort', wake);
      resolve();
    };
    const cancel = runtime.after(delayMs, wake);
    signal?.addEventListener('abort', wake);
  });
}

export function every(runtime: Runtime, intervalMs: number, action: () => void): Cancel {
  const tick = () => {
    cancel = runtime.after(intervalMs, tick);
    action();
  };
  let cancel = runtime.after(intervalMs, tick);
  return () => cancel();
}

/** The pause after this many failures in a row: `firstMs`, doubled each time, up to `longestMs`. */
export const backoffMs = (failures: number, firstMs: number, longestMs: number): number =>
  Math.min(firstMs * 2 ** Math.max(0, failures - 1), longestMs);

export interface Deferred<T> {
  promise: Promise<T>;
  resolve: (value: T) => void;
  reject: (reason: unknown) => void;
}

/** `Promise.withResolvers`, which Node 20 lacks. Its rejection is not an error until someone waits for it. */
export function deferred<T = void>(): Deferred<T> {
  const result = {} as Deferred<T>;
  result.promise = new Promise<T>((resolve, reject) => Object.assign(result, { resolve, reject }));
  result.promise.catch(() => {});
  return result;
}

/** `Promise.try`, which Node 20 lacks. Unlike an async function, it passes a promise on without wrapping it. */
export function promised<T>(action: () => T | Promise<T>): Promise<T> {
  try {
    return Promise.resolve(action());
  } catch (error) {
    return Promise.reject(error as Error);
  }
}

const LARGEST_RENEWED = 4096;

/**
 * For a map whose entries come and go quickly. Once V8 thinks a map old, each table that it outgrows keeps its deleted
 * entries, and all that they refer to, until a full collection. A copy is young. A large map seldom changes tables.
 */
export const renewed = <K, V>(map: Map<K, V>): Map<K, V> => (map.size > LARGEST_RENEWED ? map : new Map(map));
