import { Agent, request } from 'node:http';
import { json } from 'node:stream/consumers';
import { defineEffect, Worker } from 'handback/worker';

const [via, url] = process.argv.slice(2);
const agent = new Agent({ keepAlive: true });

const PERFORM = {
  nothing: () => null,
  http: (input, { key, signal }) =>
    new Promise((resolve, reject) => {
      request(url, { method: 'POST', agent, signal, headers: { 'idempotency-key': key } }, resolve)
        .on('error', reject)
        .end(JSON.stringify(input));
    }).then(json),
  gateway: async (input, { fetch }) => (await fetch('/', { method: 'POST', body: JSON.stringify(input) })).json(),
};

const call = defineEffect({
  name: 'bench.call',
  perform: PERFORM[via],
  gateway: via === 'gateway' ? 'bench' : undefined,
});

await new Worker({
  concurrency: 64,
  runs: {
    async bench(run, { effects }) {
      for (let index = 0; index < effects; index++) await run.effect(`call-${index}`, call, { runId: run.id, index });
    },
  },
}).run();
