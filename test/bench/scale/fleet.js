import { times } from '../figures.js';
import { startScript } from '../workload/provider.js';

export const DRAIN_MS = 5000;

/** Real workers, spread over a few processes. */
export async function startFleet({ plane, provider, processes }, size) {
  const settings = { address: plane.address, providerPort: provider.port, drainMs: DRAIN_MS };
  const url = new URL('fleet-process.js', import.meta.url);
  const members = await Promise.all(times(processes, async () => ({ host: await startScript(url, settings), has: 0 })));
  const fleet = {
    async growTo(total) {
      const growing = members.map((member, index) => {
        const share = Math.floor((total + index) / processes);
        member.host.child.stdin.write(`${share - member.has}\n`);
        member.has = share;
        return member.host.waitForLog(({ msg, size }) => msg === 'grown' && size === share, { timeoutMs: 120_000 });
      });
      await Promise.all(growing);
      fleet.size = total;
    },
    /** Drains every worker at once. Resolves with how many of them had no confirmation by their deadline. */
    async drain() {
      const ends = await Promise.all(members.map(({ host }) => host.stop().then(() => host.waitForLog('drained'))));
      return ends.reduce((sum, { unconfirmed }) => sum + unconfirmed, 0);
    },
  };
  await fleet.growTo(size);
  return fleet;
}
