import { fileURLToPath } from 'node:url';
import { shareControlPlane } from '../e2e/stage.js';
import { booked, EVERY_BOOKING, EVERY_TURN, TURNS, twentyTurns } from './booking.js';
import { FRAMEWORKS } from './frameworks.js';
import { startModel } from './model.js';

const test = shareControlPlane();
const script = fileURLToPath(new URL('worker.js', import.meta.url).href);
const LONG_MS = 600_000;

const ALL_BOUNDARIES = EVERY_TURN.flatMap((turn) => [
  { name: `agent/${turn}`, at: 'recorded' },
  ...(twentyTurns({ turn }).calls ?? []).flatMap(([tool], index) =>
    (tool === 'book' ? ['intended', 'performed', 'recorded'] : ['recorded']).map((at) => ({
      name: `agent/${turn}/${index + 1}`,
      at,
    })),
  ),
]);
const SAMPLE = [
  'agent/1 recorded',
  'agent/2/1 intended',
  'agent/5/3 performed',
  'agent/11/1 recorded',
  `agent/${TURNS} recorded`,
];
/** HANDBACK_TEST_SWEEP=1 takes every boundary. Give jest a longer --testTimeout with it. */
const boundaries = ALL_BOUNDARIES.filter(
  ({ name, at }) => process.env.HANDBACK_TEST_SWEEP || SAMPLE.includes(`${name} ${at}`),
);

// One run waits at each boundary, and then their worker gets the signal.
describe.each(Object.keys(FRAMEWORKS))('%s', (name) => {
  test(`an agent of 20 turns ends the same after SIGTERM or SIGKILL at ${boundaries.length} boundaries`, async (stage) => {
    const model = await startModel(twentyTurns);
    const options = { script, concurrency: 200, leaseMs: 60_000, drainMs: LONG_MS, effect: { timeoutMs: LONG_MS } };
    const start = (env) => stage.startWorker({ ...options, env: { FRAMEWORK: name, MODEL_URL: model.url, ...env } });
    const runIds = [];
    const resultOf = (runId) => stage.client.result(runId, { signal: AbortSignal.timeout(LONG_MS) });

    async function holdAtEveryBoundary(signal) {
      const worker = await start({ HOLDS: signal });
      for (const [index, boundary] of boundaries.entries()) {
        const input = { boundary, signal, stream: index % 2 === 1 };
        runIds.push(await stage.submit('agent', input, { runId: `${signal}-${index}` }));
      }
      const allHeld = () =>
        worker.lines.filter((line) => line.startsWith(`held ${signal}`)).length === boundaries.length;
      await worker.waitFor('every run to reach its boundary', allHeld, { timeoutMs: LONG_MS });
      return worker;
    }

    const drained = await holdAtEveryBoundary('SIGTERM');
    expect(await drained.stop('SIGTERM')).toEqual({ code: 0, signal: null });
    expect(await stage.list('/effects?state=UNKNOWN')).toEqual([]);

    const killed = await holdAtEveryBoundary('SIGKILL');
    await Promise.all(runIds.slice(0, boundaries.length).map(resultOf));
    await killed.kill();

    await start();
    for (const stream of [false, true])
      await resultOf(await stage.submit('agent', { stream }, { runId: `undisturbed-${stream}` }));
    for (const [index, runId] of runIds.entries()) {
      expect(await resultOf(runId)).toBe('All are booked.');
      const stream = (index % boundaries.length) % 2 === 1;
      expect([runId, model.transcript(runId)]).toEqual([runId, model.transcript(`undisturbed-${stream}`)]);
      expect([runId, model.turns(runId), booked(stage.provider, runId)]).toEqual([runId, EVERY_TURN, EVERY_BOOKING]);
    }
  });
});
