// Whether a long history costs anything: the same load and restarts on stores of several sizes, in turn.
import { existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { DEFAULT_SETTINGS } from '#engine';
import { startControlPlane } from '../support/control-plane.js';
import { tempDir, waitUntil } from '../support/processes.js';
import { benchmark, count, report, target } from './command.js';
import { nowMs, round } from './figures.js';
import { writeHistory } from './history.js';
import { memoryMiB } from './usage.js';
import * as handback from './workload/handback.js';
import { startProvider } from './workload/provider.js';
import { EFFECTS_PER_RUN, keepInFlight } from './workload/runs.js';
import { noop } from './workload/speed.js';

const NAMESPACE = 'bench';
const RESTART_LIMIT_MS = 3000;
const PATIENCE = { timeoutMs: 3_600_000, intervalMs: 500 };

const counts = (text) => text.split(',').map(count);
const options = benchmark('Throughput, memory, restarts and disk use as the history grows, on the embedded store.')
  .option('--events <counts>', 'the sizes, with commas', counts, [1_000_000, 10_000_000])
  .option('--dir <folder>', 'keeps the stores there, and uses any that it finds; each run adds to them')
  .option('--prepare', 'only makes the stores')
  .option('--rounds <count>', 'of which the mean is shown', count, 2)
  .option('--warmup <seconds>', 'before counting', count, 5)
  .option('--seconds <seconds>', 'of counting', count, 6)
  .option(
    '--unsaved <events>',
    'since the last snapshot, at the kill: by default nearly the most',
    count,
    0.9 * DEFAULT_SETTINGS.snapshotEveryEvents,
  )
  .parse()
  .opts();

const lengthOf = async (plane) => (await plane.api('GET', '/events?last=1')).items[0].revision + 1;
const query = (plane) => plane.api('GET', '/runs?limit=1');

async function prepare(dataDir, events) {
  const marker = `${dataDir}.ready`;
  if (existsSync(marker) && existsSync(dataDir)) return;
  if (existsSync(dataDir)) throw new Error(`${dataDir} is there, and is not a finished store. Remove it.`);
  mkdirSync(dataDir, { recursive: true });
  const startedAt = nowMs();
  const note = (what) => console.error(`${events} events: ${what} after ${Math.round((nowMs() - startedAt) / 1000)} s`);
  await writeHistory({ events, dataDir, namespace: NAMESPACE });
  note('written');
  const plane = await startControlPlane({ store: null, dataDir, namespace: NAMESPACE, ready: false });
  await plane.process.waitFor('the projections', () => query(plane), PATIENCE);
  await plane.waitUntilReady();
  await plane.stop();
  note('projected');
  writeFileSync(marker, '');
}

/** Only after a clean stop, when SQLite's write-ahead files are gone. */
function bytesIn(dataDir) {
  const bytes = { log: 0, projections: 0, snapshots: 0 };
  for (const path of readdirSync(dataDir, { recursive: true })) {
    const [stat, [folder]] = [statSync(join(dataDir, path)), path.split('/')];
    if (stat.isFile()) bytes[folder in bytes ? folder : 'log'] += stat.size;
  }
  return bytes;
}

/** From the start of the process until it has recorded a command and answered a query. */
async function timeStart(plane) {
  const from = nowMs();
  await plane.start();
  const { workerId } = await plane.api('POST', '/workers', { name: 'first command' });
  await query(plane);
  const tookMs = nowMs() - from;
  await plane.api('POST', `/workers/${workerId}/stop`);
  return tookMs;
}

async function measure(dataDir, provider) {
  const bytesBefore = bytesIn(dataDir);
  const started = await handback.start({ provider, dataDir, namespace: NAMESPACE });
  const { plane } = started;
  let [worker, effects] = [undefined, 0];
  const engine = { ...started, run: (run) => started.run(run).finally(() => (effects += EFFECTS_PER_RUN)) };
  const startWorker = async () => (worker = await engine.startWorker({ name: 'bench', providerPort: provider.port }));

  const events = await lengthOf(plane);
  const { effectsPerSecond, peakMiB } = await noop({ ...options, engine, provider, startWorker });
  await worker.stop();
  await plane.stop();
  const cleanRestartMs = await timeStart(plane);
  const idleMiB = memoryMiB(engine.pids());

  // That stop took a snapshot, so every size has as much to read again after the kill.
  const killAt = (await lengthOf(plane)) + options.unsaved;
  await startWorker();
  const load = keepInFlight(
    engine,
    64,
    () => ({ isNoOp: true }),
    () => {},
  );
  await waitUntil('the events', async () => (await lengthOf(plane)) >= killAt, { ...PATIENCE, intervalMs: 50 });
  await load.stop();
  await worker.stop();
  const lengthAtKill = await lengthOf(plane);
  await plane.kill();
  const killedRestartMs = await timeStart(plane);
  if ((await lengthOf(plane)) <= lengthAtKill) throw new Error(`The kill lost some of ${lengthAtKill} events.`);
  await plane.stop();

  const bytes = bytesIn(dataDir);
  const perEffect = (part) => (bytes[part] - bytesBefore[part]) / effects;
  return {
    events,
    effectsPerSecond,
    peakMiB,
    idleMiB,
    cleanRestartMs,
    killedRestartMs,
    logBytesPerEffect: perEffect('log'),
    projectionBytesPerEffect: perEffect('projections'),
    diskMiB: (bytes.log + bytes.projections + bytes.snapshots) / 2 ** 20,
  };
}

const meanOf = (rows) =>
  Object.fromEntries(
    Object.keys(rows[0]).map((key) => [key, Math.round(rows.reduce((sum, row) => sum + row[key], 0) / rows.length)]),
  );

function targetsOf(rows) {
  const ratioOf = (figure) => round(rows.at(-1)[figure] / rows[0][figure]);
  const rate = ratioOf('effectsPerSecond');
  const slowestMs = Math.max(...rows.flatMap((row) => [row.cleanRestartMs, row.killedRestartMs]));
  return [
    target('effectsPerSecond: last size / first', rate, 'at least 0.8', rate >= 0.8),
    ...['peakMiB', 'cleanRestartMs', 'killedRestartMs'].map((figure) =>
      target(`${figure}: last size / first`, ratioOf(figure), 'at most 1.2', ratioOf(figure) <= 1.2),
    ),
    target('the slowest restart, ms', slowestMs, `under ${RESTART_LIMIT_MS}`, slowestMs < RESTART_LIMIT_MS),
  ];
}

await report(options, async () => {
  const folder = options.dir ? resolve(options.dir) : tempDir();
  const stores = options.events.map((events) => ({ events, dataDir: join(folder, `events-${events}`), rows: [] }));
  for (const { dataDir, events } of stores) await prepare(dataDir, events);
  if (options.prepare) return {};
  const provider = await startProvider();
  for (let round = 0; round < options.rounds; round++) {
    for (const { dataDir, rows } of round % 2 ? stores.toReversed() : stores) {
      rows.push(await measure(dataDir, provider));
      console.error(JSON.stringify(meanOf(rows.slice(-1))));
    }
  }
  const growth = stores.map(({ rows }) => meanOf(rows));
  return { growth, targets: targetsOf(growth) };
});
