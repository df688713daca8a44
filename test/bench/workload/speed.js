// Scenarios with no faults. Each takes what `trial.js` sets up.
import { setTimeout as sleep } from 'node:timers/promises';
import { median, nowMs, percentile, round } from '../figures.js';
import { cpuMs, memoryMiB } from '../usage.js';
import { EFFECTS_PER_RUN, keepInFlight, runIdOf } from './runs.js';

const IN_FLIGHT = 64;

async function underLoad({ engine, provider, startWorker, warmup, seconds }, inFlight, step) {
  const worker = await startWorker();
  const pids = [...engine.pids(), worker.pid];
  let [completed, durationsMs, lastRun, peakMiB] = [0, [], undefined, 0];
  const load = keepInFlight(
    engine,
    inFlight,
    () => step,
    ({ run, startedAt, endedAt }) => {
      completed++;
      durationsMs.push(endedAt - startedAt);
      lastRun = run;
    },
  );
  await sleep(warmup * 1000);

  durationsMs = [];
  const [from, cpuBefore] = [nowMs(), cpuMs(pids)];
  for (let second = 0; second < seconds; second++) {
    await sleep(1000);
    peakMiB = Math.max(peakMiB, memoryMiB(pids));
  }
  const [runsMs, until, cpuUsedMs] = [[...durationsMs], nowMs(), cpuMs(pids) - cpuBefore];
  await engine.catchUp?.(lastRun);
  const catchUpMs = nowMs() - until;
  await load.stop();

  await provider.mustHaveApplied(step.isNoOp ? 0 : completed * EFFECTS_PER_RUN);
  worker.signal('SIGUSR2');
  const { performed } = await worker.waitForLog('performed');
  if (performed !== completed * EFFECTS_PER_RUN) throw new Error(`${completed} runs performed ${performed} effects.`);

  const effects = runsMs.length * EFFECTS_PER_RUN;
  const figures = {
    // Work that the projections have put off counts against the rate.
    effectsPerSecond: Math.round((effects * 1000) / (until - from + catchUpMs)),
    runP50Ms: median(runsMs),
    runP99Ms: percentile(runsMs, 0.99),
    cpuMsPerEffect: round(cpuUsedMs / effects, 3),
    peakMiB,
    ...(engine.catchUp && { catchUpMs: Math.round(catchUpMs) }),
  };
  return { figures, from, until };
}

export const noop = async (trial) => (await underLoad(trial, IN_FLIGHT, { isNoOp: true })).figures;
export const http = async (trial) => (await underLoad(trial, IN_FLIGHT, {})).figures;

/** One run at a time. Step to step is the time between two of its effects, as the provider sees them. */
export async function step(trial) {
  const { figures, from, until } = await underLoad(trial, 1, {});
  const effects = (await trial.provider.history()).effects.filter(({ at }) => at >= from && at < until);
  const gapsMs = effects
    .slice(1)
    .flatMap(({ key, at }, index) => (runIdOf(key) === runIdOf(effects[index].key) ? [at - effects[index].at] : []));
  return { ...figures, stepP50Ms: median(gapsMs), stepP99Ms: percentile(gapsMs, 0.99) };
}
