import type { wire } from '#protocol';
import type { Api, Listing } from './api.js';
import { CliError } from './exit.js';
import { plural } from './text.js';

/** In the order that a worker passes through them, so that one which moves on between two queries is not missed. */
const LIVE_STATES = ['ACCEPTING', 'DRAINING', 'QUIESCED'];

/** Newest first. */
export async function liveWorkers(
  api: Api,
  filter: { name?: string; version?: string },
  limit = Infinity,
): Promise<Listing<wire.Worker>> {
  const byId = new Map<string, wire.Worker>();
  for (const state of LIVE_STATES) {
    const { items } = await api.list('ListWorkers', { ...filter, state }, limit + 1);
    for (const worker of items) byId.set(worker.workerId, worker);
  }
  const items = [...byId.values()].sort((a, b) => Date.parse(b.registeredAt) - Date.parse(a.registeredAt));
  return { items: items.slice(0, limit), more: items.length > limit };
}

/** The worker with this id, or else the one live worker with this name. */
export async function findWorker(api: Api, idOrName: string): Promise<wire.Worker> {
  try {
    return await api.call('GetWorker', { workerId: idOrName });
  } catch (error) {
    if ((error as CliError).code !== 'WORKER_NOT_FOUND') throw error;
  }
  const { items } = await liveWorkers(api, { name: idOrName });
  if (items.length === 1) return items[0]!;
  if (items.length === 0) {
    const advice = 'See "handback workers --all", and check --pool.';
    throw new CliError(
      'WORKER_NOT_FOUND',
      `No worker has the id "${idOrName}", and no live one has that name. ${advice}`,
    );
  }
  const ids = items.map(({ workerId }) => workerId).join(', ');
  throw new CliError(
    'AMBIGUOUS_WORKER',
    `${plural(items.length, 'live worker')} are named "${idOrName}". Give ids: ${ids}.`,
  );
}

export const stateOf = ({ state, lost }: wire.Worker): string => (lost ? `${state} (lost)` : state);

/** The five fields of a drain, under the names that they have in the log. */
export const drainFields = (drain: wire.Drain | wire.Deploy) => ({
  drain_started_at: drain.drain_started_at,
  drain_deadline_at: drain.drain_deadline_at,
  quiesced_at: drain.quiesced_at ?? '-',
  unknown_count: drain.unknown_count,
  stale_claim_rejections: drain.stale_claim_rejections,
});
