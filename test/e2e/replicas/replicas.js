import { startControlPlane } from '../../support/control-plane.js';
import { waitUntil } from '../../support/processes.js';

/** Resolves with the body of `/readyz`, and its `status`. */
export async function readinessOf({ url, fetch = globalThis.fetch }) {
  const response = await fetch(`${url}/readyz`, { signal: AbortSignal.timeout(5000) });
  return { status: response.status, ...(await response.json()) };
}

const roleOf = async (replica) => (await readinessOf(replica)).pools.find(({ pool }) => pool === 'default');

/** Waits until one of the replicas writes the default pool and the others know it, and resolves with that one first. */
export function byRole(replicas) {
  const look = async () => {
    const roles = await Promise.all(replicas.map(roleOf));
    const writer = replicas[roles.findIndex((it) => it?.role === 'writer')];
    const others = replicas.filter((replica) => replica !== writer);
    return writer && roles.filter((it) => it?.writerAddress).length === others.length && [writer, ...others];
  };
  return waitUntil('the replicas to agree on a writer', look, { timeoutMs: 60_000, intervalMs: 50 });
}

/** Two real control planes on one store, with the default pool made. Resolves with `[writer, standby]`. */
export async function startPair(options) {
  const first = await startControlPlane(options);
  const second = await startControlPlane({ ...options, namespace: first.namespace });
  await first.api('POST', '/runs', { type: 'unclaimed', runId: 'makes-the-pool' });
  return byRole([first, second]);
}
