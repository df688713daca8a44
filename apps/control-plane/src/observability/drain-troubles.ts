import type { Recorded, Worker } from '#domain';
import { recentDrains } from '../fences/recent-drains.js';
import type { PoolWriter } from '../pools/pools.js';

type Trouble = 'deadline-missed' | 'lost-while-draining' | 'fence-accepted';

/** A new writer reads the drains that began this long ago, at the least. */
const LOOK_BACK_MS = 3_600_000;

/**
 * When each kind of trouble last happened in a pool. Drains go wrong during deploys, when the control plane may be
 * replaced too, and a counter would lose what no scrape had seen yet. These times are read back from the log.
 */
export class DrainTroubles {
  private readonly lastAt: Record<Trouble, number> = {
    'deadline-missed': 0,
    'lost-while-draining': 0,
    'fence-accepted': 0,
  };
  private recalled?: Promise<void>;

  constructor(private readonly writer: PoolWriter) {}

  noteEvent(event: Recorded & { workerId: string }): void {
    const worker = this.writer.pool.workers.get(event.workerId);
    if (worker) this.noteWorker(worker);
    if (event.type === 'FenceProbed' && event.result === 'accepted') this.raise('fence-accepted', event.at);
  }

  /** In milliseconds since 1970, or 0 for none. */
  async read(): Promise<Record<Trouble, number>> {
    await (this.recalled ??= this.recall().catch((error: unknown) => {
      this.recalled = undefined;
      throw error;
    }));
    return this.lastAt;
  }

  private async recall(): Promise<void> {
    for await (const worker of recentDrains(this.writer, LOOK_BACK_MS)) this.noteWorker(worker);
  }

  private noteWorker({ drain, lost, stoppedAt }: Worker): void {
    if (!drain) return;
    if (drain.deadlineReached) this.raise('deadline-missed', drain.deadlineAt);
    if (lost && drain.quiescedAt === undefined) this.raise('lost-while-draining', stoppedAt!);
    for (const { result, at } of drain.probes ?? []) if (result === 'accepted') this.raise('fence-accepted', at);
  }

  private raise(trouble: Trouble, at: number): void {
    this.lastAt[trouble] = Math.max(this.lastAt[trouble], at);
  }
}
