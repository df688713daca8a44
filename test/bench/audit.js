// Times the audit queries and `handback replay` on a long log: npm run bench:audit -- [--events N] [--queries N]
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { startControlPlane } from '../support/control-plane.js';
import { cleanUp, runHandback, tempDir } from '../support/processes.js';
import { until } from '../support/until.js';
import { machine, median, nowMs, percentile, round } from './figures.js';
import { writeHistory } from './history.js';

const { values } = parseArgs({
  options: { events: { type: 'string', default: '1000000' }, queries: { type: 'string', default: '200' } },
});
const [events, queries] = [Number(values.events), Number(values.queries)];
if (!(events >= 1000 && queries >= 1)) throw new Error('Give --events at least 1000, and --queries at least 1.');

const MAX_P95_MS = 50;
const MIN_EVENTS_PER_SECOND = 100_000;
const WARM_UP = 5;
const PATIENT = { timeoutMs: 3_600_000 };
const REPORT_PEAK = `process.on('exit', () => console.error(JSON.stringify({ peakKiB: process.resourceUsage().maxRSS })))`;

const iso = (ms) => new Date(ms).toISOString();

/** Each gives a path and its query, from an ordinary call and an interrupted one. A page holds up to 100 items. */
const QUERIES = {
  'owner of a run at a time': ({ runId, at }) => ['/ownership', { runId, at: iso(at - 40) }],
  'all owners at a time': ({ at }) => ['/ownership', { at: iso(at - 40) }],
  'claims of a worker': ({ workerId }) => ['/ownership', { workerId }],
  'claims of a worker at a time': ({ workerId, at }) => ['/ownership', { workerId, at: iso(at - 40) }],
  'a worker and its blockers': ({ workerId }) => [`/workers/${workerId}`],
  workers: () => ['/workers'],
  'runs by state': () => ['/runs', { state: 'WAITING' }],
  'effects by state, rare': () => ['/effects', { state: 'UNKNOWN' }],
  'effects by state, common': () => ['/effects', { state: 'SUCCEEDED' }],
  'effects by type': () => ['/effects', { type: 'email.send' }],
  'effects by provider id': ({ providerId }) => ['/effects', { providerId }],
  'effects by worker': ({ workerId }) => ['/effects', { workerId }],
  'effects by time': ({ at }) => ['/effects', { from: iso(at - 60_000), until: iso(at) }],
  'effects by type, worker and time': ({ workerId, at }) => [
    '/effects',
    { type: 'payments.refund', workerId, from: iso(at - 60_000) },
  ],
  attention: () => ['/attention'],
  rejections: () => ['/rejections'],
  'rejections by worker': (_, { workerId }) => ['/rejections', { workerId }],
  'rejections by run': (_, { runId }) => ['/rejections', { runId }],
  'events of a run': ({ runId }) => ['/events', { runId }],
  'events of a worker': ({ workerId }) => ['/events', { workerId }],
  'last events of a worker': ({ workerId }) => ['/events', { workerId, last: 100 }],
  'events from a time': ({ at }) => ['/events', { from: iso(at - 40) }],
  'last events': () => ['/events', { last: 100, waitMs: 0 }],
  drains: () => ['/drains'],
  deploys: () => ['/deploys'],
  'explain a run': (_, { runId }) => ['/explain', { runId }],
  'explain an effect': (_, { key }) => ['/explain', { key }],
  'explain a drain': (_, { workerId }) => ['/explain', { workerId }],
};

async function timeQuery(plane, { samples, interrupted }, queryOf) {
  const timesMs = [];
  // A prime stride visits ids from all over the history, however few the queries.
  const pick = (list, index) => list[(index * 7919) % list.length];
  for (let index = 0; index < WARM_UP + queries; index++) {
    const [path, query] = queryOf(pick(samples, index), pick(interrupted, index));
    const url = `${path}?${new URLSearchParams(query)}`;
    const start = nowMs();
    const answer = await plane.api('GET', url);
    if (index >= WARM_UP) timesMs.push(nowMs() - start);
    if ((answer.items ?? answer.lines)?.length === 0) throw new Error(`${url} found nothing, so it measured nothing.`);
  }
  return { 'p50 ms': median(timesMs), 'p95 ms': percentile(timesMs, 0.95) };
}

/** The whole command, from the start of its process to its exit. */
async function timeCommand(plane, args, atLeast) {
  const env = {
    HANDBACK_URL: plane.url,
    NODE_OPTIONS: `--import=data:text/javascript,${encodeURIComponent(REPORT_PEAK)}`,
  };
  const start = nowMs();
  const { code, stdout, stderr } = await runHandback([...args, '--json'], { env, ...PATIENT });
  const seconds = (nowMs() - start) / 1000;
  const read = code === 0 && JSON.parse(stdout).events;
  if (!(read >= atLeast)) throw new Error(`handback ${args.join(' ')} read ${read} events: ${stderr}`);
  const { peakKiB } = JSON.parse(stderr.trim().split('\n').at(-1));
  return { seconds: round(seconds), 'events/s': Math.round(read / seconds), 'peak MiB': Math.round(peakKiB / 1024) };
}

try {
  const folder = tempDir();
  const [dataDir, file] = [join(folder, 'data'), join(folder, 'pool.jsonl')];
  mkdirSync(dataDir);
  const history = await writeHistory({ events, dataDir });
  console.log(
    `${history.events} events, ${history.runs} runs and ${history.workerIds.length} workers, on ${machine()}`,
  );
  const plane = await startControlPlane({ dataDir, store: null, ready: false });
  await until(
    'the first start to read the log',
    async () => (await plane.request('GET', '/runs?limit=1')).body.items?.length,
    { ...PATIENT, intervalMs: 500 },
  );

  const latencies = {};
  for (const [name, queryOf] of Object.entries(QUERIES)) latencies[name] = await timeQuery(plane, history, queryOf);
  console.table(latencies);

  const commands = {
    export: await timeCommand(plane, ['export', '--file', file], history.events),
    'replay from the server': await timeCommand(plane, ['replay'], history.events),
    'replay from a file': await timeCommand(plane, ['replay', '--file', file], history.events),
    rebuild: await timeCommand(plane, ['rebuild'], history.events),
  };
  console.table(commands);

  const misses = [
    ...Object.keys(latencies).filter((name) => latencies[name]['p95 ms'] >= MAX_P95_MS),
    ...Object.keys(commands).filter(
      (name) => name.startsWith('replay') && commands[name]['events/s'] < MIN_EVENTS_PER_SECOND,
    ),
  ];
  const targets = `under ${MAX_P95_MS} ms at p95, and ${MIN_EVENTS_PER_SECOND} events/s`;
  console.log(misses.length > 0 ? `Short of the targets (${targets}): ${misses.join('; ')}.` : `All ${targets}.`);
  process.exitCode = misses.length > 0 ? 1 : 0;
} finally {
  await cleanUp();
}
