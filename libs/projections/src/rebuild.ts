import type { Position } from '#engine';
import type { History } from '#event-log';
import { twinOf } from './database.js';
import { toProjectionError, unavailable, type ProjectionError } from './errors.js';
import type { Thread } from './thread.js';

interface Site {
  history: History;
  thread: Thread;
  /** The new file. */
  path: string;
  /** Throws once the new file is no longer wanted. */
  check: () => void;
  onError: (error: ProjectionError) => void;
}

/** Puts the new file to use. It must keep events from the old one while `finish` reads the last of the log. */
type ChangeOver = (finish: () => Promise<void>) => Promise<void>;

/** The old file is held back for no more events than this, plus those that come meanwhile. */
const LAST_STRETCH = 5000;

/** One rebuild of one pool's projections. */
export class Rebuild {
  state: 'running' | 'finished' | 'failed' = 'running';
  /** In revisions. */
  done = 0;
  total = 0;
  /** Why it failed. The old file then stays in use. */
  error?: string;
  /** It never rejects. */
  readonly over: Promise<void>;

  constructor(
    private readonly site: Site,
    changeOver: ChangeOver,
  ) {
    this.over = this.run(changeOver);
  }

  private async run(changeOver: ChangeOver): Promise<void> {
    const { history, thread, path, onError } = this.site;
    try {
      await thread.ask({ do: 'create', path });
      do await this.catchUp();
      while ((await history.length()) - this.done > LAST_STRETCH);
      await changeOver(() => this.catchUp());
    } catch (thrown) {
      const error = toProjectionError(thrown);
      this.error = error.message;
      onError(error);
    }
    await Promise.allSettled([thread.ask({ do: 'remove', path: this.error ? path : twinOf(path) })]);
    this.state = this.error ? 'failed' : 'finished';
  }

  private async catchUp(): Promise<void> {
    const { history, thread, path, check } = this.site;
    this.total = await history.length();
    const cut = await history.lastCut();
    if (cut && this.done > 0 && this.done < cut.before)
      throw unavailable('Retention overtook the rebuild. Start again.');
    for await (const page of history.readAfter(cut, this.done)) {
      check();
      this.done = (await thread.ask<Position>({ do: 'apply', path, page })).length;
      this.total = Math.max(this.total, this.done);
    }
  }
}
