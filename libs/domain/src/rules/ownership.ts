import type { Context } from '../decide.js';
import type { Pool } from '../pool.js';
import { Refusal } from '../refusal.js';
import { ANONYMOUS, type Worker } from '../worker.js';

/**
 * A worker and its claim tokens belong to the actor that registered it. Nobody in particular registered an anonymous
 * one, so workers live through the restart that turns access tokens on, or off.
 */
export function mustOwn(worker: Worker | undefined, actor: string): void {
  if (!worker || worker.actor === actor || worker.actor === ANONYMOUS || actor === ANONYMOUS) return;
  throw new Refusal(
    'FORBIDDEN',
    `Worker ${worker.id} and its claims belong to ${worker.actor}, so ${actor} may not act for it. ` +
      `Use the access token that registered it.`,
  );
}

/** Also for a worker that has stopped. */
export function mustOwnWorker(pool: Pool, workerId: string | undefined, { archive, actor }: Context): void {
  if (workerId !== undefined) mustOwn(pool.workers.get(workerId) ?? archive.worker(workerId), actor);
}
