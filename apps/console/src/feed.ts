import type { Api, ApiError } from './api.js';
import { pause } from './time.js';
import type { LogEvent } from './timeline/window.js';

/** Also how often a quiet pool's views are read again: some of what they show changes with time alone. */
const POLL_MS = 10_000;
/** However busy the pool is, its views are read no more often than this. */
const PAUSE_MS = 750;
const RETRY_MS = 1500;

/** Tells the views when a pool's log has grown. It fetches only the last event, so a busy pool costs it no more. */
export class Feed {
  private readonly listeners = new Set<() => void>();

  constructor(private readonly api: Api) {}

  subscribe(listener: () => void): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  refresh(): void {
    for (const listener of this.listeners) listener();
  }

  /**
   * Follows the log until the function that it returns is called. `report` hears of each failure, and with no argument
   * of each success.
   */
  follow(report: (error?: ApiError) => void): () => void {
    let polling: AbortController | undefined;
    // A browser opens six connections to a host for all its tabs, so the long polls of hidden ones would starve this one.
    const pollIfVisible = () => {
      polling?.abort();
      if (!document.hidden) void this.poll(report, (polling = new AbortController()).signal);
    };
    pollIfVisible();
    document.addEventListener('visibilitychange', pollIfVisible);
    return () => {
      polling?.abort();
      document.removeEventListener('visibilitychange', pollIfVisible);
    };
  }

  private async poll(report: (error?: ApiError) => void, signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      try {
        const [head] = (await this.api.call('ListEvents', { last: 1 }, signal)).items as LogEvent[];
        report();
        this.refresh();
        await pause(PAUSE_MS);
        await this.api.call('ListEvents', { after: head && String(head.revision), limit: 1, waitMs: POLL_MS }, signal);
      } catch (error) {
        if (!signal.aborted) report(error as ApiError);
        await pause(RETRY_MS);
      }
    }
  }
}
