import { defineEffect } from 'handback/worker';
import { deferred } from '#runtime';
import { claimOf, never, scriptedWorker } from './scripted.js';

const INTENT = { key: 'k', attempt: 1, state: 'INTENDED', dispatch: true, timeoutMs: 1000 };
const firstPollGets =
  (claim) =>
  ({ requestId }) =>
    requestId === '1' ? { claims: [claim] } : never();

describe('polls', () => {
  function polling(concurrency) {
    const [polls, ends] = [[], []];
    const open = (list, fields) => list[list.push({ ...fields, ...deferred() }) - 1].promise;
    const { time } = scriptedWorker(
      { concurrency, runs: { job: () => open(ends) } },
      { ClaimRuns: ({ max }) => open(polls, { max }), CompleteRun: () => ({}) },
    );
    let tokens = 0;
    const grant = (count) => {
      polls.shift().resolve({ claims: Array.from({ length: count }, () => claimOf(`run-${++tokens}`, tokens)) });
      return time.advance(10);
    };
    return { time, ends, grant, asked: () => polls.map(({ max }) => max) };
  }

  it('are open four at a time, and never ask for more runs than there is room for', async () => {
    const { time, ends, grant, asked } = polling(9);
    await time.advance(10);
    expect(asked()).toEqual([3, 2, 2, 2]);
    await grant(1);
    expect(asked()).toEqual([2, 2, 2, 2]);
    for (const left of [[2, 2, 2], [2, 2], [2], []]) {
      await grant(2);
      expect(asked()).toEqual(left);
    }
    for (const end of ends) end.resolve();
    await time.advance(10);
    expect(asked()).toEqual([3, 2, 2, 2]);
  });

  it('take turns at a single slot', async () => {
    const { time, grant, asked } = polling(1);
    await time.advance(10);
    await grant(0);
    expect(asked()).toEqual([1]);
    await grant(1);
    expect(asked()).toEqual([]);
  });
});

it.each([
  [
    'an effect what was recorded as a step',
    { steps: [{ name: 'pay', result: 'paid' }] },
    (run) => run.effect('pay', defineEffect({ name: 'shop.call', perform: () => 'again' }), 1),
  ],
  [
    'a step what was recorded as an effect',
    { effects: [{ name: 'pay', state: 'SUCCEEDED', result: 'paid' }] },
    (run) => run.step('pay', () => 'again'),
  ],
])('gives %s of that name, by an earlier version', async (_what, journal, job) => {
  const { time, sent } = scriptedWorker(
    { runs: { job } },
    {
      ClaimRuns: firstPollGets({ ...claimOf('run', 1), ...journal }),
      IntendEffect: () => INTENT,
      RecordStep: () => ({}),
    },
  );
  await time.advance(10);
  expect(sent('CompleteRun')).toMatchObject([{ output: 'paid' }]);
});

it("keeps the signal and fetch in a copy of perform's context, and nothing of its own", async () => {
  let copy;
  const call = defineEffect({ name: 'shop.call', perform: (_input, context) => void (copy = { ...context }) });
  const { time } = scriptedWorker(
    { runs: { job: (run) => run.effect('pay', call, 1) } },
    { ClaimRuns: firstPollGets(claimOf('run', 1)), IntendEffect: () => INTENT },
  );
  await time.advance(10);
  const [signal, fetch] = [expect.any(AbortSignal), expect.any(Function)];
  expect(copy).toEqual({ key: 'k', attempt: 1, runId: 'run', token: 1, signal, fetch });
});
