// How long commands pause when a pool changes its writer, and what the writer holds in memory when things go badly.
// Usage: npm run bench:failover -- [--trials 5] [--outage-seconds 60] [--payloads 64]
import { randomBytes, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { parseArgs } from 'node:util';
import { Client } from 'handback/client';
import { MAX_PAYLOAD_BYTES } from '#protocol';
import { byRole, startPair } from '../e2e/replicas/replicas.js';
import { startControlPlane } from '../support/control-plane.js';
import { startEsdb } from '../support/esdb.js';
import { cleanUp } from '../support/processes.js';
import { machine, percentile } from './figures.js';

const COMMAND_GAP_MS = 5;
const SETTLE_MS = 1500;
const SAMPLE_MS = 250;
/** Less than what passes through, so a writer that kept it would die. */
const HEAP_LIMIT_MIB = 256;
const OUTAGE_CALLERS = { sdk: 1000, http: 16 };

const FAULTS = [
  { name: 'None', act: () => {} },
  { name: 'Graceful hand-over', act: (writer) => writer.stop(), limitMs: 1000 },
  { name: 'SIGKILL of the writer', act: (writer) => writer.kill(), limitMs: 5000 },
];

const { values: options } = parseArgs({
  options: {
    trials: { type: 'string', default: '5' },
    'outage-seconds': { type: 'string', default: '60' },
    payloads: { type: 'string', default: '64' },
  },
});
for (const [name, value] of Object.entries(options)) if (!/^[1-9]\d*$/.test(value)) fail(`--${name} takes a count.`);
if (!process.env.HANDBACK_TEST_ESDB_BIN) fail("Set HANDBACK_TEST_ESDB_BIN to EventStoreDB's executable.");

const server = await startEsdb();
try {
  console.log(`${machine()}, one EventStoreDB node on the same machine.`);
  await measurePauses(Number(options.trials));
  await cleanUp();
  printHeader('Load', 'Before', 'Peak, first half', 'Peak, second half', 'Peak heap');
  await measureOutage(Number(options['outage-seconds']));
  await measurePayloads(Number(options.payloads));
  console.log(`\nResident memory of the writer, with its heap limited to ${HEAP_LIMIT_MIB} MiB.`);
} finally {
  await cleanUp();
  await server.stop();
}

async function measurePauses(trials) {
  const replicas = await startPair({ store: server.url });
  printHeader('Event', 'Caller', 'Median pause', 'Longest pause', 'Limit');
  for (const { name, act, limitMs } of FAULTS) {
    const results = [];
    for (let trial = 0; trial < trials; trial++) results.push(await pausesThrough(act, await byRole(replicas)));
    for (const caller of Object.keys(results[0])) {
      const pauses = results.map((result) => result[caller]);
      const longestMs = Math.max(...pauses);
      const limit = limitMs ? `${ms(limitMs)}${longestMs < limitMs ? '' : ', MISSED'}` : '';
      printRow(name, caller, ms(percentile(pauses, 0.5)), ms(longestMs), limit);
      if (longestMs >= limitMs) process.exitCode = 1;
    }
  }
  console.log(`\nA trial's pause is the longest wait for one command of a steady stream. ${trials} trials each.`);
}

/** A command that fails ends the benchmark. */
async function pausesThrough(act, [writer, standby]) {
  const client = new Client({ address: [writer.address, standby.address] });
  const callers = {
    'SDK, with both addresses': () => client.submit('job', {}),
    'HTTP, to the standby': () => standby.api('POST', '/runs', { type: 'job' }),
  };
  for (const send of Object.values(callers)) await send();
  let isOn = true;
  const streams = Object.entries(callers).map(async ([caller, send]) => {
    let longestMs = 0;
    while (isOn) {
      const sentAt = performance.now();
      await send();
      longestMs = Math.max(longestMs, performance.now() - sentAt);
      await sleep(COMMAND_GAP_MS);
    }
    return [caller, longestMs];
  });
  const fault = async () => {
    // The random part moves the fault about between two beats.
    await sleep(SETTLE_MS + Math.random() * 500);
    await act(writer);
    await sleep(SETTLE_MS);
    isOn = false;
  };
  const [pauses] = await Promise.all([Promise.all(streams), fault()]);
  client.close();
  if (!writer.process.running) await writer.start();
  return Object.fromEntries(pauses);
}

async function measureOutage(seconds) {
  const input = 'x'.repeat(8000);
  await printMemory(
    `Store frozen for ${seconds} s, ${OUTAGE_CALLERS.sdk + OUTAGE_CALLERS.http} callers`,
    async (writer) => {
      const client = new Client({ address: writer.address, timeoutMs: 1000 });
      const senders = [
        ...Array(OUTAGE_CALLERS.sdk).fill(() => client.submit('job', input)),
        ...Array(OUTAGE_CALLERS.http).fill(() => writer.api('POST', '/runs', { type: 'job', input })),
      ];
      server.freeze();
      const endsAt = performance.now() + seconds * 1000;
      const keepSending = async (send) => {
        while (performance.now() < endsAt) await send().catch(() => sleep(50));
      };
      await Promise.all(senders.map(keepSending));
      client.close();
      server.thaw();
      await writer.waitUntilReady();
    },
  );
}

async function measurePayloads(count) {
  await printMemory(`${count} runs with inputs of 8 MiB, written and read`, async (writer) => {
    const client = new Client({ address: writer.address });
    for (let sent = 0; sent < count; sent++) {
      const input = randomBytes(MAX_PAYLOAD_BYTES / 2 - 1).toString('hex');
      const { runId } = await client.submit('job', input);
      if ((await client.status(runId)).input !== input) throw new Error(`The input of ${runId} came back changed.`);
    }
    client.close();
  });
}

async function printMemory(name, load) {
  const env = { NODE_OPTIONS: `--max-old-space-size=${HEAP_LIMIT_MIB}` };
  const writer = await startControlPlane({ store: server.url, env });
  await writer.api('POST', '/runs', { type: 'job', runId: randomUUID() });
  const before = await memoryOf(writer);
  const samples = [];
  let isOn = true;
  const sample = async () => {
    do samples.push(await sleep(SAMPLE_MS).then(() => memoryOf(writer)));
    while (isOn || samples.length < 2);
  };
  await Promise.all([sample(), load(writer).finally(() => (isOn = false))]);
  await writer.kill();
  const middle = (samples[0].at + samples.at(-1).at) / 2;
  const peak = (some, field) => mib(Math.max(...some.map((it) => it[field])));
  const halves = [samples.filter(({ at }) => at <= middle), samples.filter(({ at }) => at > middle)];
  printRow(name, mib(before.resident), ...halves.map((half) => peak(half, 'resident')), peak(samples, 'heap'));
}

async function memoryOf({ url }) {
  const metrics = await (await fetch(`${url}/metrics`)).text();
  const read = (name) => Number(new RegExp(`^${name} (\\d+)`, 'm').exec(metrics)[1]);
  const [resident, heap] = ['process_resident_memory_bytes', 'nodejs_heap_size_used_bytes'].map(read);
  return { at: performance.now(), resident, heap };
}

function printHeader(...titles) {
  console.log();
  printRow(...titles);
  printRow(...titles.map(() => '---'));
}

function printRow(...cells) {
  console.log(`| ${cells.join(' | ')} |`);
}

function ms(value) {
  return `${Math.round(value).toLocaleString('en')} ms`;
}

function mib(bytes) {
  return `${Math.round(bytes / 2 ** 20)} MiB`;
}

function fail(message) {
  console.error(message);
  process.exit(2);
}
