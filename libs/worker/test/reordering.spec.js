import { defineEffect } from 'handback/worker';
import { deferred } from '#runtime';
import { claimOf, never, refusal, scriptedWorker, standing } from './scripted.js';

describe('when calls lose their order', () => {
  it('a worker does not let its stop overtake its drain', async () => {
    const drained = deferred();
    let isQuiesced = false;
    const { time, core, ended } = scriptedWorker(
      { drainMs: 0 },
      {
        DrainWorker: () => drained.promise,
        StopWorker: () => (isQuiesced ? standing('STOPPED') : refusal('WORKER_NOT_QUIESCED')),
      },
    );
    await time.advance(10);
    core.drain();
    await time.advance(100);
    isQuiesced = true;
    drained.resolve(standing('QUIESCED'));
    await time.advance(10);
    expect([await ended, core.state]).toEqual(['resolved', 'STOPPED']);
  });

  it('a hand-back goes with the last outcome, and again if it overtakes that', async () => {
    const [performed, recorded] = [deferred(), deferred()];
    const call = defineEffect({ name: 'shop.call', perform: () => performed.promise });
    const job = (run) => run.effect('a', call, 1).then(() => run.effect('b', call, 2));
    const { time, core, sent } = scriptedWorker(
      { runs: { job }, concurrency: 1 },
      {
        ClaimRuns: () => ({ claims: [claimOf('run', 1)] }),
        IntendEffect: () => ({ key: 'k', attempt: 1, state: 'INTENDED', dispatch: true, timeoutMs: 1000 }),
        ReportOutcome: () => recorded.promise,
        HandBack: () => (sent('HandBack').length === 1 ? refusal('CALL_IN_FLIGHT') : {}),
      },
    );
    await time.advance(10);
    core.drain();
    performed.resolve();
    await time.advance(10);
    expect(sent('HandBack')).toHaveLength(1);
    recorded.resolve({ state: 'SUCCEEDED', superseded: false });
    await time.advance(10);
    expect([sent('HandBack').length, sent('IntendEffect').length]).toEqual([2, 1]);
  });

  it("a run's checkpoints say which is the newer", async () => {
    const job = (run) => run.checkpoint('a').then(() => run.checkpoint('b').then(never));
    const { time, sent } = scriptedWorker(
      { runs: { job }, concurrency: 1 },
      { ClaimRuns: () => ({ claims: [claimOf('run', 1)] }), SaveCheckpoint: () => ({}) },
    );
    await time.advance(10);
    expect(sent('SaveCheckpoint').map(({ data, sequence }) => data + sequence)).toEqual(['a1', 'b2']);
  });
});
