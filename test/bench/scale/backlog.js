import { Worker } from 'handback/worker';
import { waitUntil } from '../../support/processes.js';
import { times } from '../figures.js';

const AT_ONCE = 256;
export const PATIENCE = { timeoutMs: 600_000, intervalMs: 200 };

/** Calls `action` for each item, a few hundred at a time. */
export async function forAll(items, action) {
  const remaining = items.values();
  const lanes = times(AT_ONCE, async () => {
    for (const item of remaining) await action(item);
  });
  await Promise.all(lanes);
}

/** Has a worker in this process take the runs that `submit` makes, until it has handed back that many. Then it leaves. */
export async function park({ plane }, { runs, ...options }, count, submit) {
  const parked = new Set();
  const counted = (handler) => (run, input) => {
    run.signal.addEventListener('abort', () => parked.add(run.id));
    return handler(run, input);
  };
  const worker = new Worker({
    address: plane.address,
    concurrency: AT_ONCE,
    handleSignals: false,
    runs: Object.fromEntries(Object.entries(runs).map(([type, handler]) => [type, counted(handler)])),
    ...options,
  });
  void worker.run();
  await submit();
  await waitUntil('the runs to be handed back', () => parked.size === count, PATIENCE);
  await worker.drain();
}

export async function mustList({ plane }, path, expected) {
  const { length } = await plane.list(`${path}&limit=1000`);
  if (length !== expected) throw new Error(`${path} should list ${expected}, not ${length}.`);
}
