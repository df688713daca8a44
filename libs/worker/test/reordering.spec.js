import { deferred } from '#runtime';
import { refusal, scriptedWorker, standing } from './scripted.js';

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
});
