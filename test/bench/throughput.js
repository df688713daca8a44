// Effects per second through the SDKs: a real control plane and one worker process, and this process as the client.
// It runs on the embedded store, or on the EventStoreDB in HANDBACK_TEST_ESDB.
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Client } from 'handback/client';
import { startControlPlane } from '../support/control-plane.js';
import { cleanUp, startNode } from '../support/processes.js';
import { machine, percentile } from './figures.js';

const EFFECTS_PER_RUN = 3;
const CASES = {
  noop: { title: 'no-op effects, 64 runs in flight', inFlight: 64, via: 'nothing' },
  http: { title: 'HTTP effects, 64 runs in flight', inFlight: 64, via: 'http' },
  gateway: { title: 'HTTP effects through the gateway, 64 runs in flight', inFlight: 64, via: 'gateway' },
  single: { title: 'no-op effects, 1 run in flight', inFlight: 1, via: 'nothing' },
};

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { warmup: { type: 'string', default: '8' }, seconds: { type: 'string', default: '10' } },
});

async function measure({ title, inFlight, via }) {
  const provider = startNode(new URL('counting-provider.js', import.meta.url));
  const { url } = await provider.waitForLog('listening');
  const controlPlane = await startControlPlane({ config: { providers: { bench: { baseUrl: url } } } });
  const worker = startNode(new URL('throughput-worker.js', import.meta.url), [via, url], {
    env: { HANDBACK_ADDRESS: controlPlane.address },
  });
  const client = new Client({ address: controlPlane.address });

  let [submitted, isOpen, latencies] = [0, true, []];
  const lanes = Array.from({ length: inFlight }, async () => {
    while (isOpen) {
      const from = performance.now();
      const { runId } = await client.submit('bench', { effects: EFFECTS_PER_RUN }, { runId: `run-${submitted++}` });
      await client.result(runId);
      latencies.push(performance.now() - from);
    }
  });
  await sleep(values.warmup * 1000);
  latencies = [];
  const from = performance.now();
  await sleep(values.seconds * 1000);
  // A query waits for the projections, so time that they would need to catch up counts against the rate.
  const runs = [...latencies];
  await controlPlane.api('GET', '/runs?limit=1');
  const seconds = (performance.now() - from) / 1000;
  isOpen = false;
  await Promise.all(lanes);
  await worker.stop();

  const counted = await (await fetch(`${url}/count`)).json();
  const expected = via === 'nothing' ? 0 : submitted * EFFECTS_PER_RUN;
  if (counted.requests !== expected || counted.keys !== expected) {
    throw new Error(`Expected ${expected} effects at the provider, and it counted ${JSON.stringify(counted)}.`);
  }
  await cleanUp();
  const rate = Math.round((runs.length * EFFECTS_PER_RUN) / seconds);
  console.log(
    `${title}: ${rate} effects/s; a run takes ${percentile(runs, 0.5)} ms at p50, ${percentile(runs, 0.99)} ms at p99`,
  );
}

const names = positionals.length > 0 ? positionals : Object.keys(CASES);
if (!names.every((name) => name in CASES)) throw new Error(`Choose from: ${Object.keys(CASES).join(', ')}.`);
console.log(`${machine()}, ${process.env.HANDBACK_TEST_ESDB ? 'EventStoreDB' : 'SQLite'}`);
for (const name of names) await measure(CASES[name]);
