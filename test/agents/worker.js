// A worker process for `startWorker`, with one framework's agent. FRAMEWORK and MODEL_URL say which and where.
import { Worker } from 'handback/worker';
import { until } from '../support/until.js';
import { bookingTools } from './booking.js';
import { FRAMEWORKS } from './frameworks.js';

const { FRAMEWORK, MODEL_URL, PROVIDER_URL, WORKER_OPTIONS, EFFECT_OPTIONS, HOLDS } = process.env;
const framework = await FRAMEWORKS[FRAMEWORK]();
const booking = bookingTools(framework, PROVIDER_URL, JSON.parse(EFFECT_OPTIONS));

/** Stops the run at this boundary, says so, and waits there for the process to be signalled. */
function holdAt(run, { name, at }) {
  async function reach(itsName, itsMoment) {
    if (itsName !== name || itsMoment !== at) return;
    console.log(`held ${run.id}`);
    await until('a signal', () => worker.state !== 'ACCEPTING', { timeoutMs: 600_000, intervalMs: 100 });
  }
  const thenReach = (itsName, itsMoment) => async (result) => (await reach(itsName, itsMoment), result);
  const [step, effect] = [run.step.bind(run), run.effect.bind(run)];
  run.step = (it, ...rest) => step(it, ...rest).then(thenReach(it, 'recorded'));
  run.effect = (it, definition, input) => {
    const perform = (...args) =>
      reach(it, 'intended')
        .then(() => definition.perform(...args))
        .then(thenReach(it, 'performed'));
    return effect(it, { ...definition, perform }, input).then(thenReach(it, 'recorded'));
  };
}

const worker = new Worker({
  ...JSON.parse(WORKER_OPTIONS),
  effects: framework.effectsOf(booking.policies),
  runs: {
    agent(run, { boundary, signal, stream }) {
      if (boundary && signal === HOLDS) holdAt(run, boundary);
      return framework.agent(run, { url: MODEL_URL, ...booking, stream });
    },
  },
});
await worker.run();
