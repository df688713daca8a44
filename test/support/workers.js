import { randomUUID } from 'node:crypto';
import { join } from 'node:path';
import { ROOT, startNode } from './processes.js';

/**
 * Starts a real worker process, and resolves once it has registered, with the process (see `processes.js`) and its
 * first `workerId`. `cleanUp` ends it.
 *
 * @param options.script by default `test/fixtures/worker.js`. It gets the variables below.
 * @param options.provider from `startProvider`. Its URL is PROVIDER_URL.
 * @param options.effect more of the definition of the fixture's effect, as EFFECT_OPTIONS: see `fixtures/send.js`.
 * @param options.env more variables.
 * The rest, such as `pool`, `address` or `drainMs`, is for `new Worker`, as WORKER_OPTIONS.
 */
export async function startWorker(
  controlPlane,
  { script = join(ROOT, 'test/fixtures/worker.js'), provider, effect = {}, env, ...options } = {},
) {
  const { pool = controlPlane.pool, address = controlPlane.address, name = `w-${randomUUID().slice(0, 8)}` } = options;
  const worker = startNode(script, [], {
    name,
    env: {
      WORKER_OPTIONS: JSON.stringify({ ...options, pool, address, name }),
      EFFECT_OPTIONS: JSON.stringify(effect),
      PROVIDER_URL: provider?.url ?? '',
      ...env,
    },
  });
  const registered = async () =>
    (await controlPlane.list(`/workers?name=${encodeURIComponent(name)}`, { pool })).at(-1);
  const { workerId } = await worker.waitFor('the worker to register', registered, { intervalMs: 50 });
  return Object.assign(worker, { workerId });
}
