// A claim's cost as the fleet and the backlog grow, and then a drain of the whole fleet.
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'handback/client';
import { startControlPlane } from '../../support/control-plane.js';
import { waitUntil } from '../../support/processes.js';
import { median, nowMs, percentile, round, times } from '../figures.js';
import { cpuMs, memoryMiB } from '../usage.js';
import { EFFECTS_PER_RUN, newRun } from '../workload/runs.js';
import { forAll, mustList, park, PATIENCE } from './backlog.js';
import { DRAIN_MS, startFleet } from './fleet.js';

const FEW_WORKERS = 10;
const DAY_MS = 86_400_000;
const CALL_MS = 3000;

async function claimOnce({ client }) {
  const submittedAt = nowMs();
  const { runId } = await client.submit('claim');
  return (await client.result(runId)) - submittedAt;
}

/**
 * One run at a time, so that a small fleet gains nothing from fuller batches. Each alternates with one on the control,
 * which has few workers and no backlog, and shares the machine's state and the large fleet's load on it.
 */
async function claimFor(scene, seconds) {
  const [waitsMs, controlMs] = [[], []];
  for (const endAt = nowMs() + seconds * 1000; nowMs() < endAt;) {
    waitsMs.push(await claimOnce(scene));
    controlMs.push(await claimOnce(scene.control));
  }
  return { waitsMs, controlMs };
}

/** Otherwise the first setting would be measured on the coldest code, and every later one would look cheap. */
async function warmUp(scene) {
  for (let claimed = 0; claimed < scene.warmup;) claimed += (await claimFor(scene, 1)).waitsMs.length;
}

async function startControl(scene) {
  const plane = await startControlPlane({ store: null });
  await startFleet({ ...scene, plane }, FEW_WORKERS);
  return { client: new Client({ address: plane.address }) };
}

async function measure(scene, setting) {
  const { plane, seconds } = scene;
  const pids = [plane.process.pid];
  const withCpu = async (action) => {
    const [from, before] = [nowMs(), cpuMs(pids)];
    return { result: await action(), usedMs: cpuMs(pids) - before, tookMs: nowMs() - from };
  };
  await claimFor(scene, seconds);
  const idle = await withCpu(() => sleep(seconds * 1000));
  const idleCores = idle.usedMs / idle.tookMs;
  const { result, usedMs, tookMs } = await withCpu(() => claimFor(scene, seconds));
  const { waitsMs, controlMs } = result;
  const scrape = await withCpu(() => fetch(`${plane.url}/metrics`).then((response) => response.text()));
  const row = {
    ...setting,
    claimP50Ms: median(waitsMs),
    controlP50Ms: median(controlMs),
    claimP99Ms: percentile(waitsMs, 0.99),
    // Less the heartbeats, which `idleCores` shows. The difference means little unless the machine has time to spare.
    cpuMsPerRun: round((usedMs - idleCores * tookMs) / waitsMs.length),
    idleCores: round(idleCores),
    serverMiB: memoryMiB(pids),
    metricsMs: Math.round(scrape.tookMs),
  };
  console.error(JSON.stringify(row));
  return row;
}

async function addWaitingRuns(scene) {
  const runs = { sleeps: (run) => run.sleep('a day', DAY_MS), listens: (run) => run.waitForSignal('never') };
  const types = times(scene.waiting, (index) => ['sleeps', 'listens', 'untaken'][index % 3]);
  const untaken = types.filter((type) => type === 'untaken').length;
  await park(scene, { runs }, types.length - untaken, () => forAll(types, (type) => scene.client.submit(type)));
  await mustList(scene, '/runs?state=WAITING', types.length - untaken);
  await mustList(scene, '/runs?state=PENDING', untaken);
}

/** Every worker is in the middle of a call. The runs are handed back, and end on the next fleet. */
async function drainAll({ plane, client, provider }, fleet) {
  const runs = times(fleet.size, () => newRun((step) => ({ delayMs: step === 0 ? CALL_MS : 0 })));
  await forAll(runs, (run) => client.submit('calls', run, { runId: run.id }));
  await waitUntil('the calls', async () => (await provider.counts()).applied >= runs.length, PATIENCE);
  const unconfirmed = await fleet.drain();
  const drains = await plane.list('/drains?version=new&limit=1000');
  const total = (figure) => drains.reduce((sum, drain) => sum + Number(drain[figure]), 0);
  const tookMs = drains
    .filter((drain) => drain.quiesced_at)
    .map((drain) => Date.parse(drain.quiesced_at) - Date.parse(drain.drain_started_at));
  const row = {
    workers: fleet.size,
    quiesced: tookMs.length,
    callMs: CALL_MS,
    deadlineMs: DRAIN_MS,
    slowestMs: Math.max(...tookMs),
    missedDeadlines: total('deadlineReached'),
    unconfirmed,
    handedBack: total('handedBack'),
    becameUnknown: total('unknown_count'),
  };
  return { row, runs };
}

export async function claims(given) {
  const scene = { ...given, control: await startControl(given) };
  const { client, provider, workers, waiting } = scene;
  // Signalled, this run is claimable and of the fleet's type, yet none of the fleet may take it.
  const old = { version: 'old', runs: { claim: (run) => run.waitForSignal('wake') } };
  await park(scene, old, 1, () => client.submit('claim', null, { runId: 'old' }));

  const fleet = await startFleet(scene, FEW_WORKERS);
  await warmUp(scene);
  const rows = [await measure(scene, { workers: FEW_WORKERS, waiting: 0 })];
  await fleet.growTo(workers);
  rows.push(await measure(scene, { workers, waiting: 0 }));
  await client.signal('old', 'wake');
  rows.push(await measure(scene, { workers, waiting: '1 of an old version' }));
  await client.cancel('old');
  await addWaitingRuns(scene);
  rows.push(await measure(scene, { workers, waiting }));

  const drained = await drainAll(scene, fleet);
  await startFleet(scene, FEW_WORKERS);
  await forAll(drained.runs, ({ id }) => client.result(id));
  await provider.mustHaveApplied(drained.runs.length * EFFECTS_PER_RUN);
  await warmUp(scene);
  rows.splice(1, 0, await measure(scene, { workers: FEW_WORKERS, waiting }));
  return { claims: rows, drain: [drained.row] };
}
