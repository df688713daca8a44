import { systemRuntime, type Cancel, type Runtime } from '#runtime';

interface Timer {
  dueAt: number;
  action: () => void;
  cancelReal: Cancel;
}

/** Time that moves only when it is skipped, or when a timer has waited out its delay, as a hung call's limit must. */
export class Clock implements Runtime {
  private readonly timers = new Set<Timer>();

  constructor(private time: number) {}

  now = (): number => this.time;
  monotonic = this.now;
  soon = (action: () => void): void => systemRuntime.soon(action);
  uuid = (): string => systemRuntime.uuid();

  after(delayMs: number, action: () => void): Cancel {
    const timer = {
      dueAt: this.time + delayMs,
      action,
      cancelReal: systemRuntime.after(delayMs, () => this.fire(timer)),
    };
    this.timers.add(timer);
    return () => this.cancel(timer);
  }

  skipTo(time: number): void {
    this.time = Math.max(this.time, time);
  }

  fireNext(): void {
    const [next] = [...this.timers].sort((a, b) => a.dueAt - b.dueAt);
    if (next) this.fire(next);
  }

  cancelAll(): void {
    for (const timer of this.timers) this.cancel(timer);
  }

  private fire(timer: Timer): void {
    this.cancel(timer);
    this.skipTo(timer.dueAt);
    timer.action();
  }

  private cancel(timer: Timer): void {
    timer.cancelReal();
    this.timers.delete(timer);
  }
}
