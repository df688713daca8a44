// Many workers in one process, each with a stream of its own. A line of input says how many more to start.
import { createInterface } from 'node:readline';
import { absent, defineEffect, found, Worker } from 'handback/worker';
import { until } from '../../support/until.js';
import { nowMs, times } from '../figures.js';
import { perform, say, settings, wasApplied } from '../workload/step.js';

const effect = defineEffect({
  name: 'bench.call',
  perform: (step) => perform(step),
  lookup: async (step) => ((await wasApplied(step)) ? found(null) : absent()),
});

const options = {
  address: settings.address,
  drainMs: settings.drainMs,
  version: 'new',
  resumes: [],
  handleSignals: false,
  effects: [effect],
  runs: {
    claim: () => nowMs(),
    async calls(run, { steps }) {
      for (const step of steps) await run.effect(step.key, effect, step);
    },
  },
};
const workers = [];

process.once('SIGTERM', async () => {
  const drains = await Promise.allSettled(workers.map((worker) => worker.drain()));
  say('drained', { unconfirmed: drains.filter(({ status }) => status === 'rejected').length });
  process.exit();
});

say('ready');
for await (const line of createInterface({ input: process.stdin })) {
  const added = times(Number(line), () => new Worker(options));
  workers.push(...added);
  for (const worker of added) worker.run().catch((error) => console.error(error.message));
  await until('the workers to register', () => added.every(({ id }) => id), { timeoutMs: 120_000 });
  say('grown', { size: workers.length });
}
