import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';

/** Time that passes only when a test says so. Each process of a test takes a `Runtime` of its own from it. */
export class FakeTime {
  elapsedMs = 0;
  /** Change it to make the wall clock jump. */
  epochMs = Date.UTC(2030, 0, 1);
  #timers = new Set();

  /** While it is `frozen`, its timers wait, as those of a stopped process do. */
  newRuntime() {
    const runtime = {
      frozen: false,
      now: () => this.epochMs + this.elapsedMs,
      monotonic: () => this.elapsedMs,
      after: (delayMs, action) => {
        const timer = { dueAt: this.elapsedMs + Math.max(0, delayMs), action, runtime };
        this.#timers.add(timer);
        return () => void this.#timers.delete(timer);
      },
      soon: (action) => void runtime.after(0, action),
      uuid: randomUUID,
    };
    return runtime;
  }

  get pendingTimers() {
    return this.#timers.size;
  }

  /** Fires the timers that fall due, in order, and lets all promises settle after each. */
  async advance(ms = 0) {
    const end = this.elapsedMs + ms;
    for (;;) {
      await nextTurn();
      let next;
      for (const timer of this.#timers) {
        if (!timer.runtime.frozen && timer.dueAt <= end && (!next || timer.dueAt < next.dueAt)) next = timer;
      }
      if (!next) break;
      this.#timers.delete(next);
      this.elapsedMs = Math.max(this.elapsedMs, next.dueAt);
      next.action();
    }
    this.elapsedMs = end;
  }

  /** Lets time pass until `check` holds, and resolves with how long that took. */
  async until(check, limitMs = 60_000) {
    const startedAt = this.elapsedMs;
    for (await this.advance(); !check(); await this.advance(50)) {
      if (this.elapsedMs - startedAt > limitMs) throw new Error(`${limitMs} ms passed, and still not: ${check}`);
    }
    return this.elapsedMs - startedAt;
  }
}
