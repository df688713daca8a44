import { deferred } from '#runtime';
import { defineEffect } from '#worker';
import { claimOf, never, scriptedWorker, standing } from './scripted.js';

const TIMEOUT_MS = 60_000;

/** A run that makes the effects `a` and `b`, stopped where its first intent waits for the answer that `allow` gives. */
async function atTheIntent({ perform, ...answers } = {}) {
  const performed = [];
  const intent = deferred();
  const effect = defineEffect({ name: 'pay', perform: (name) => (performed.push(name), perform?.()) });
  const job = async (run) => [await run.effect('a', effect, 'a'), await run.effect('b', effect, 'b')];
  const plane = { heartbeat: () => standing('ACCEPTING', [{ runId: 'run', token: 1 }]) };
  let polls = 0;
  const worker = scriptedWorker(
    { runs: { job }, concurrency: 1 },
    {
      Heartbeat: () => plane.heartbeat(),
      ClaimRuns: () => (++polls === 1 ? { claims: [claimOf('run', 1)] } : never()),
      IntendEffect: () => intent.promise,
      ...answers,
    },
  );
  await worker.time.advance(10);
  async function allow(fields) {
    intent.resolve({ key: 'k', attempt: 1, state: 'INTENDED', dispatch: true, timeoutMs: TIMEOUT_MS, ...fields });
    await worker.time.advance(10);
    return { performed, reported: worker.sent('ReportOutcome').map(({ status }) => status) };
  }
  return { ...worker, plane, performed, allow };
}

const UNSENT = { performed: [], reported: ['unsent'] };

describe('between its intent and perform, the SDK', () => {
  it('sends nothing without leave to dispatch', async () => {
    const { allow } = await atTheIntent();
    expect(await allow({ dispatch: false, state: 'UNKNOWN' })).toEqual({ performed: [], reported: [] });
  });

  it('holds the call back if a drain has begun', async () => {
    const { core, allow } = await atTheIntent();
    core.drain();
    expect(await allow()).toEqual(UNSENT);
  });

  it('holds the call back if half of its time is gone', async () => {
    const { time, allow } = await atTheIntent();
    await time.advance(TIMEOUT_MS / 2);
    expect(await allow()).toEqual(UNSENT);
  });

  it('holds the call back if the effect has expired', async () => {
    const { runtime, allow } = await atTheIntent();
    expect(await allow({ expiresAt: new Date(runtime.now()).toISOString() })).toEqual(UNSENT);
  });

  it('asks whether it still has the claim if its lease has lapsed', async () => {
    const { time, runtime, plane, allow } = await atTheIntent();
    runtime.frozen = true;
    await time.advance(5000);
    plane.heartbeat = () => standing('ACCEPTING', []);
    expect(await allow()).toEqual(UNSENT);
  });

  it('waits until the result before it is durable', async () => {
    const recorded = deferred();
    const { time, allow, performed } = await atTheIntent({ ReportOutcome: () => recorded.promise });
    expect((await allow()).performed).toEqual(['a']);
    recorded.resolve({ state: 'SUCCEEDED', superseded: false });
    await time.advance(10);
    expect(performed).toEqual(['a', 'b']);
  });
});

it('reports an error of perform that proves nothing as unknown', async () => {
  const { allow } = await atTheIntent({ perform: () => Promise.reject(new Error('The connection was reset.')) });
  expect(await allow()).toEqual({ performed: ['a'], reported: ['unknown'] });
});
