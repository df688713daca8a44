import type { Attention, Context, Pool, Worker } from '#domain';
import { recentDrains } from '../fences/recent-drains.js';
import type { PoolWriter } from '../pools/pools.js';

/** As long as the alert fires. */
const TOLD_FOR_MS = 3_600_000;

const acceptedProbesOf = (worker: Worker) => worker.drain?.probes?.filter(({ result }) => result === 'accepted') ?? [];

/**
 * The operator's list has `fence-accepted` only until its worker stops, which after a signal is usually before the probe
 * is answered. The tool is still miswired, so this keeps the item for the webhook.
 */
export class AcceptedTokens {
  /** By worker id. */
  private readonly acceptedAt = new Map<string, number>();
  private recalled?: Promise<void>;

  constructor(private readonly writer: PoolWriter) {
    writer.committed.subscribe((events) => {
      for (const event of events) {
        if (event.type === 'FenceProbed' && event.result === 'accepted') this.acceptedAt.set(event.workerId, event.at);
      }
    });
  }

  /** Each has the `since` and `runId` that it had on the list, and so the same id in a message. */
  ofStoppedWorkers(pool: Pool, { now, archive }: Context): Attention[] {
    // The rest of the list does not wait for the projections. If they fail, the next look asks again.
    // It starts a moment later, because this runs inside a decision of the writer.
    this.recalled ??= Promise.resolve()
      .then(() => this.recall())
      .catch(() => (this.recalled = undefined));
    const items: Attention[] = [];
    for (const [id, since] of this.acceptedAt) {
      if (now - since > TOLD_FOR_MS) {
        this.acceptedAt.delete(id);
        continue;
      }
      const worker = pool.workers.get(id) ?? archive.worker(id);
      if (worker?.state !== 'STOPPED') continue;
      const tools = acceptedProbesOf(worker).map(({ tool }) => tool);
      const detail = `An old token of worker ${id}, now stopped, was accepted by: ${tools.join(', ')}. Check how the guard is wired there.`;
      if (tools.length > 0) items.push({ reason: 'fence-accepted', detail, since, runId: worker.lastClaim!.runId });
    }
    return items;
  }

  private async recall(): Promise<void> {
    for await (const worker of recentDrains(this.writer, TOLD_FOR_MS)) {
      for (const { at } of acceptedProbesOf(worker)) this.acceptedAt.set(worker.id, at);
    }
  }
}
