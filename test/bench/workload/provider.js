import { startNode } from '../../support/processes.js';
import { call } from './http.js';

/** Starts a script with `settings` as its argument, and resolves once it has logged `ready`, with any `port` of that. */
export async function startScript(url, settings, options) {
  const child = startNode(url, [JSON.stringify(settings)], options);
  const { port } = await child.waitForLog('ready', { timeoutMs: 180_000 });
  return Object.assign(child, { port });
}

export async function startProvider(settings = {}) {
  const { port } = await startScript(new URL('provider-server.js', import.meta.url), settings);
  const counts = () => call(port, '/counts').then(JSON.parse);
  return {
    port,
    counts,
    history: () => call(port, '/history').then(JSON.parse),
    async mustHaveApplied(expected) {
      const { applied, distinct } = await counts();
      if (applied === expected && distinct === expected) return;
      throw new Error(`The provider should have applied ${expected} effects, not ${applied} with ${distinct} keys.`);
    },
  };
}
