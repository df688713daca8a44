import { LogUnavailable } from '#event-log';

function deferred() {
  let resolve;
  const promise = new Promise((settle) => (resolve = settle));
  return { promise, resolve };
}

/**
 * Wraps an EventLog to inject faults, with no timers. A fault is spent on the first append that it matches.
 * `match` is a stream's name or a function of `{ stream, from, events }`; without it, any append matches.
 */
export class FaultyLog {
  #inner;
  #faults = [];
  #outage;

  constructor(inner) {
    this.#inner = inner;
  }

  get shared() {
    return this.#inner.shared;
  }

  /** The append fails, and writes nothing. Resolves with the append when that has happened. */
  failBeforeWrite({ match, code } = {}) {
    return this.#inject(match, async (_write, reached) => {
      reached();
      throw failure(code);
    });
  }

  /** The append is made, but its answer is lost. Resolves with the append when that has happened. */
  failAfterWrite({ match, code } = {}) {
    return this.#inject(match, async (write, reached) => {
      await write().catch(() => {});
      reached();
      throw failure(code);
    });
  }

  /** The append waits for `release()`: before the write or, with `afterWrite`, between the write and its answer. */
  holdAppend({ match, afterWrite = false } = {}) {
    const gate = deferred();
    const reached = this.#inject(match, async (write, reached) => {
      const early = afterWrite ? write() : undefined;
      await early?.catch(() => {});
      reached();
      await gate.promise;
      return early ?? write();
    });
    return { reached, release: gate.resolve };
  }

  /** Until `release()`, every call fails and followers hear nothing. */
  goUnreachable({ code } = {}) {
    const outage = (this.#outage ??= { code, waiting: new Set() });
    return { release: () => this.#outage === outage && this.#endOutage() };
  }

  async append(stream, from, events) {
    this.#checkReachable();
    const append = { stream, from, events };
    const write = () => this.#inner.append(stream, from, events);
    const index = this.#faults.findIndex(({ matches }) => matches(append));
    if (index < 0) return write();
    const [{ act, reached }] = this.#faults.splice(index, 1);
    return act(write, () => reached(append));
  }

  async *read(stream, from, limit) {
    this.#checkReachable();
    for await (const page of this.#inner.read(stream, from, limit)) {
      this.#checkReachable();
      yield page;
    }
  }

  async *follow(stream, from, signal) {
    for await (const page of this.#inner.follow(stream, from, signal)) {
      while (this.#outage && !signal.aborted) {
        const { promise, resolve } = deferred();
        this.#outage.waiting.add(resolve);
        signal.addEventListener('abort', resolve);
        await promise;
        signal.removeEventListener('abort', resolve);
      }
      if (signal.aborted) return;
      yield page;
    }
  }

  async length(stream) {
    this.#checkReachable();
    return this.#inner.length(stream);
  }

  async keepLast(stream, count) {
    this.#checkReachable();
    return this.#inner.keepLast(stream, count);
  }

  async forget(stream, before) {
    this.#checkReachable();
    return this.#inner.forget(stream, before);
  }

  async close() {
    await this.#inner.close();
    this.#endOutage();
  }

  #inject(match, act) {
    const { promise, resolve } = deferred();
    const matches = typeof match === 'function' ? match : ({ stream }) => match === undefined || stream === match;
    this.#faults.push({ matches, act, reached: resolve });
    return promise;
  }

  #endOutage() {
    for (const wake of this.#outage?.waiting ?? []) wake();
    this.#outage = undefined;
  }

  #checkReachable() {
    if (this.#outage) throw failure(this.#outage.code);
  }
}

const failure = (code = 'STORE_UNAVAILABLE') => new LogUnavailable(code, 'The test made the log fail.');
