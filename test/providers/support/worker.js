// The worker that `stories.js` starts. PROVIDER_EFFECTS lists `{ factory, options, client }`.
import * as providers from 'handback/providers';
import { Worker } from 'handback/worker';

const effects = [];
for (const { factory, options, client } of JSON.parse(process.env.PROVIDER_EFFECTS)) {
  const send = client && (await import('./official-clients.js'))[client](options);
  effects.push(providers[factory]({ ...options, ...(send && { send }) }));
}

const runs = { perform: (run, { index, input }) => run.effect('call', effects[index], input) };
await new Worker({ ...JSON.parse(process.env.WORKER_OPTIONS), effects, runs }).run();
