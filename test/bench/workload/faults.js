// Scenarios that kill, replace and freeze workers. Each takes what `trial.js` sets up, and counts at the provider.
import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../../support/processes.js';
import { nowMs, times } from '../figures.js';
import { keepInFlight, newRun, runIdOf } from './runs.js';

export const GRACE_MS = 2000;
const IN_FLIGHT = 16;
const CALL_MS = 200;
const SLOW_CALL_MS = 5000;
/** Time for a worker that has woken to go on to its next step, if its engine lets it. */
const AFTERMATH_MS = 1500;

/** Spreads evenly over [0, 1) as `index` grows, and is the same on every engine. */
const spread = (index) => (index * Math.SQRT2) % 1;

async function countAt(provider, ended) {
  const { applied, distinct, interrupted } = await provider.counts();
  const keys = new Set((await provider.history()).effects.map(({ key }) => key));
  const missingIn = (outcome) =>
    ended.filter((it) => it.outcome === outcome).flatMap(({ run }) => run.steps.filter(({ key }) => !keys.has(key)));
  return {
    runs: ended.length,
    interrupted,
    duplicates: applied - distinct,
    missing: missingIn('completed').length,
    runsForAPerson: ended.filter(({ outcome }) => outcome === 'listed').length,
    effectsHeldBack: missingIn('listed').length,
  };
}

/** Calls `replace` that many times, each once the worker is at work. */
async function replaceUnderLoad({ engine, provider, startWorker }, count, describe, replace) {
  let worker = await startWorker();
  const ended = [];
  // Runs that began together would stay in step, and a fault would find them all at the same point.
  const loads = [];
  while (loads.push(keepInFlight(engine, 1, describe, (it) => ended.push(it))) < IN_FLIGHT)
    await sleep(CALL_MS / IN_FLIGHT);
  const isAtWork = async () => (await provider.history()).effects.some((it) => it.worker === worker.name);
  for (let fault = 0; fault < count; fault++) {
    await waitUntil(`${worker.name} to make a call`, isAtWork, { intervalMs: 100 });
    await sleep(CALL_MS * (2 + 2 * spread(fault)));
    worker = await replace(worker);
  }
  await Promise.all(loads.map((load) => load.stop()));
  return ended;
}

export async function kills(trial) {
  const restart = (worker) => worker.kill().then(() => trial.startWorker({ slot: worker.slot }));
  const ended = await replaceUnderLoad(trial, trial.kills, () => ({ delayMs: CALL_MS }), restart);
  return countAt(trial.provider, ended);
}

/** A run's pause lasts from its worker's SIGTERM until it makes a call from another worker, or ends. */
export async function rolling(trial) {
  const signalledAt = new Map();
  const deploy = async (worker) => {
    const replacement = await trial.startWorker();
    signalledAt.set(worker.name, nowMs());
    worker.signal('SIGTERM');
    await Promise.race([worker.exited, sleep(GRACE_MS)]);
    await worker.kill();
    await trial.engine.afterExit?.(worker);
    return replacement;
  };
  const describe = (step, number) => ({ delayMs: spread(number * 3 + step) < 0.1 ? SLOW_CALL_MS : CALL_MS });
  const ended = await replaceUnderLoad(trial, trial.deploys, describe, deploy);

  const ends = ended.map(({ run, endedAt }) => ({ key: run.id, at: endedAt }));
  const workerOf = new Map();
  let longestPauseMs = 0;
  for (const { key, worker, at } of [...(await trial.provider.history()).effects, ...ends]) {
    const left = workerOf.get(runIdOf(key));
    if (left !== worker && signalledAt.has(left)) longestPauseMs = Math.max(longestPauseMs, at - signalledAt.get(left));
    workerOf.set(runIdOf(key), worker);
  }
  return { longestPauseMs: Math.round(longestPauseMs), ...(await countAt(trial.provider, ended)) };
}

/** The worker stops just before the second call of each run, and wakes once its replacement has done what it can. */
export async function frozen({ engine, provider, startWorker }) {
  const worker = await startWorker({ freezesAtCalls: IN_FLIGHT });
  const runs = times(IN_FLIGHT, () => newRun((step) => ({ delayMs: CALL_MS, mayFreeze: step === 1 })));
  const ending = Promise.all(runs.map(async (run) => ({ run, outcome: await engine.run(run) })));
  await worker.waitForLog('freezing');
  await startWorker({ slot: worker.slot });
  const ended = await ending;
  worker.thaw();
  const haveTried = () => worker.logs.filter(({ msg }) => msg === 'woke and tried').length === IN_FLIGHT;
  await worker.waitFor('the frozen calls', haveTried);
  await sleep(AFTERMATH_MS);
  return { ...(await countAt(provider, ended)), interrupted: IN_FLIGHT };
}
