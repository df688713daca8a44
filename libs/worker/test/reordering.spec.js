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
