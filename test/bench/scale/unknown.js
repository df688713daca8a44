// A backlog of UNKNOWN effects meets a whole fleet that can look them up, under the default limits.
import { defineEffect } from 'handback/worker';
import { nowMs, round, times } from '../figures.js';
import { cpuMs } from '../usage.js';
import { call } from '../workload/http.js';
import { forAll, mustList, park } from './backlog.js';
import { startFleet } from './fleet.js';

function busiestSecond(lookups) {
  let [first, most] = [0, 0];
  for (const [index, { at }] of lookups.entries()) {
    while (lookups[first].at <= at - 1000) first++;
    most = Math.max(most, index - first + 1);
  }
  return most;
}

export async function unknown(scene) {
  const { plane, client, provider, workers } = scene;
  const effect = defineEffect({
    name: 'bench.call',
    async perform(step) {
      await call(provider.port, '/effects', step);
      throw new Error('The answer was lost.');
    },
    lookup: () => Promise.reject(new Error('Only the fleet is asked.')),
  });
  const options = {
    version: 'new',
    runs: { calls: (run, { steps: [step] }) => run.effect(step.key, effect, step) },
    // It would warn that nobody runs the lookup, which is how the backlog builds up.
    logger: { warn() {} },
  };
  const runIds = times(scene.unknown, (index) => `doubt-${index}`);
  const submit = (runId) => client.submit('calls', { steps: [{ key: runId }] }, { runId });
  await park(scene, options, runIds.length, () => forAll(runIds, submit));
  await mustList(scene, '/effects?state=UNKNOWN', runIds.length);

  const [from, cpuBefore] = [nowMs(), cpuMs([plane.process.pid])];
  await startFleet(scene, workers);
  await forAll(runIds, (runId) => client.result(runId));
  const [tookMs, usedMs] = [nowMs() - from, cpuMs([plane.process.pid]) - cpuBefore];
  await provider.mustHaveApplied(runIds.length);
  const { lookups } = await provider.history();
  const row = {
    effects: runIds.length,
    workers,
    lookups: lookups.length,
    peakAtOnce: lookups.reduce((most, { open }) => Math.max(most, open), 0),
    peakPerSecond: busiestSecond(lookups),
    settledInSeconds: round(tookMs / 1000, 1),
    serverCpuSeconds: round(usedMs / 1000, 1),
  };
  return { unknown: [row] };
}
