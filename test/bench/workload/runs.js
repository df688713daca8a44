import { randomUUID } from 'node:crypto';
import { nowMs, times } from '../figures.js';

export const EFFECTS_PER_RUN = 3;

/** A store may hold the runs of an earlier benchmark. */
const PREFIX = randomUUID().slice(0, 6);
let made = 0;

/** `describe(position, number)` gives a step's fields: see `perform` in step.js. */
export function newRun(describe) {
  const number = made++;
  const id = `${PREFIX}-${number}`;
  return { id, steps: times(EFFECTS_PER_RUN, (step) => ({ key: `${id}/${step}`, ...describe(step, number) })) };
}

export const runIdOf = (key) => key.split('/')[0];

/** Keeps that many runs going until `stop`, which resolves once they have ended. `onEnd` gets each as it does. */
export function keepInFlight(engine, inFlight, describe, onEnd) {
  let isOpen = true;
  const lanes = times(inFlight, async () => {
    while (isOpen) {
      const [run, startedAt] = [newRun(describe), nowMs()];
      const outcome = await engine.run(run);
      onEnd({ run, outcome, startedAt, endedAt: nowMs() });
    }
  });
  return {
    async stop() {
      isOpen = false;
      await Promise.all(lanes);
    },
  };
}
