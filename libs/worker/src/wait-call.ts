import type { wire } from '#protocol';
import { sleep } from '#runtime';
import { SignalTimeout } from './errors.js';
import { Parked, PARKED, type Execution } from './execution.js';

/** A pause shorter than this is spent on the worker: it costs less than a hand-back and a replay. */
export const SHORT_PAUSE_MS = 1000;

export function replayWait({ kind, name, ended, value }: wire.Wait): unknown {
  if (kind === 'signal' && ended === 'elapsed')
    throw new SignalTimeout('SIGNAL_TIMEOUT', `No signal "${name}" came in time.`);
  return value;
}

export async function callWait(
  execution: Execution,
  name: wire.WaitName,
  timeoutMs: number | undefined,
  details?: unknown,
): Promise<unknown> {
  const { link, runtime, draining } = execution.host;
  if (execution.isOver) return PARKED;
  const ask = () => link.call('BeginWait', { ...execution.under, ...name, timeoutMs, details });
  const settle = (wait: wire.Wait): unknown =>
    wait.ended ? replayWait(wait) : new Parked({ wait: name }, () => ask().then(settle));
  const wait = await ask();
  if (wait.ended || name.kind !== 'sleep' || timeoutMs! > SHORT_PAUSE_MS) return settle(wait);
  await sleep(runtime, timeoutMs!, draining);
  return execution.mayStartWork ? settle(await ask()) : PARKED;
}
