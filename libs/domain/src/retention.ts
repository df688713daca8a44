import type { Recorded } from './events.js';
import { evolve, Pool } from './pool.js';
import { isFinished } from './run.js';

/** Long enough for any command that is being repeated to have its answer, and for a blob's period to be over. */
export const MIN_RETENTION_MS = 3_600_000;

/**
 * Decides which of a log's old events must stay, so that replaying them and the rest gives the same live state.
 * A run or a worker stays whole or not at all. Show it the old events with `see`, in order, and then ask `keeps`.
 */
export class Sieve {
  private readonly pool = new Pool();
  /** The runs that stay, with the workers that their events name. */
  private readonly runs = new Map<string, Set<string>>();
  private lastClaimedRun?: string;
  private firstEpoch?: number;
  private keptWorkers?: Set<string>;

  /** `inConflict`: the runs with a conflict that is open today. They are finished, but an operator needs them. */
  constructor(private readonly inConflict: ReadonlySet<string>) {}

  see(event: Recorded): void {
    const { pool, runs } = this;
    const workersLast = 'workerId' in event && event.workerId && pool.workers.get(event.workerId)?.lastClaim;
    evolve(pool, event);
    if (event.type === 'WriterAnnounced') this.firstEpoch ??= event.epoch;
    if (event.type === 'WorkerStopped' || event.type === 'WorkerLost') pool.forgetWorker(event.workerId);
    if (event.type === 'RunSubmitted') runs.set(event.runId, new Set());
    if (event.type === 'RunClaimed') {
      runs.get(event.runId)!.add(event.workerId);
      // The last claim is what keeps tokens from being issued again.
      const before = this.lastClaimedRun;
      this.lastClaimedRun = event.runId;
      if (before !== undefined) this.dropIfOver(before);
    }
    if (workersLast) this.dropIfOver(workersLast.runId);
    if ('runId' in event) this.dropIfOver(event.runId);
  }

  keeps(event: Recorded): boolean {
    // A conflict can come while its run is being removed, and is then all that is left of it.
    if ('runId' in event) return this.runs.has(event.runId) || this.inConflict.has(event.runId);
    if ('workerId' in event) return this.workers.has(event.workerId);
    if (event.type === 'WriterAnnounced') return event.epoch === this.firstEpoch || event.epoch === this.pool.epoch;
    return event.type !== 'WriterReleased' || event.epoch === this.pool.epoch;
  }

  private get workers(): Set<string> {
    return (this.keptWorkers ??= new Set([
      ...this.pool.workers.keys(),
      ...[...this.runs.values()].flatMap((workers) => [...workers]),
    ]));
  }

  private dropIfOver(runId: string): void {
    const run = this.pool.runs.get(runId);
    if (!run || !isFinished(run) || runId === this.lastClaimedRun || this.inConflict.has(runId)) return;
    // A live worker's last claim is what its drain is probed with, and what an open fence is reported under.
    for (const id of this.runs.get(runId)!) if (this.pool.workers.get(id)?.lastClaim?.runId === runId) return;
    this.pool.forgetRun(runId);
    this.runs.delete(runId);
  }
}
