import { absent, defineEffect, found, Worker } from 'handback/worker';
import { until } from '../../support/until.js';
import { perform, say, settings, wasApplied } from './step.js';

const { address, name, drainMs, lookup, gateway, hasFaults } = settings;

const postWith = (fetch) => async (body) => {
  const response = await fetch('/effects', { method: 'POST', body: JSON.stringify(body) });
  if (!response.ok) throw new Error(`The provider answered ${response.status}.`);
  return response.json();
};

const effect = defineEffect({
  name: 'bench.call',
  perform: (step) => perform(step),
  ...(gateway && { gateway: 'bench', perform: (step, { fetch }) => perform(step, postWith(fetch)) }),
  ...(lookup && { lookup: async (step) => ((await wasApplied(step)) ? found(null) : absent()) }),
  // A lookup on the other engines takes "absent" for proof. This makes the same assumption, which a fence does not need.
  ...(lookup && !gateway && { settleMs: 100 }),
  ...(hasFaults && { timeoutMs: 6000 }),
});

const worker = new Worker({
  address,
  name,
  drainMs,
  concurrency: 64,
  ...(hasFaults && { leaseMs: 2000 }),
  effects: [effect],
  runs: {
    async bench(run, { steps }) {
      for (const step of steps) await run.effect(step.key, effect, step);
    },
  },
});
const stopped = worker.run();
await until('the worker to register', () => worker.id);
say('ready');
await stopped;
process.exit();
