import type { Cancel, Runtime } from '#runtime';

/** Whoever is at the other end of one request, or of one stream. */
export class Caller {
  private readonly listeners = new Set<() => void>();
  private gone = false;

  /** `keepsWorkers`: the leases that it renews end early if it hangs up and they do not come back. */
  constructor(
    readonly actor: string,
    readonly keepsWorkers = false,
  ) {}

  get hasHungUp(): boolean {
    return this.gone;
  }

  onHangUp(listener: () => void): Cancel {
    this.listeners.add(listener);
    return () => void this.listeners.delete(listener);
  }

  /** The transport calls this when the connection closes. */
  hangUp(): void {
    this.gone = true;
    for (const listener of this.listeners) listener();
    this.listeners.clear();
  }

  /** Calls `giveUp` when a long poll's time is over or nobody is left to hear its answer. */
  waitAtMost(runtime: Runtime, waitMs: number, giveUp: () => void): Cancel {
    const cancelTimer = runtime.after(this.gone ? 0 : waitMs, giveUp);
    const stopListening = this.onHangUp(giveUp);
    return () => {
      cancelTimer();
      stopListening();
    };
  }
}
