import { cancelRun, completeRun, handBack, recordStep, submitRun } from '#domain';
import { Caller } from '#engine';
import { Installation, newRun, STREAM, watch } from './installation.js';

let site, time, replica, workerId, claim;
async function start(settings) {
  site = new Installation(settings);
  time = site.time;
  replica = await site.startWriter();
  workerId = await replica.register({ leaseMs: 600_000 });
  claim = await replica.claimNew(workerId, 'run');
}

describe('rejections of a stale token', () => {
  beforeEach(async () => {
    await start();
    await replica.ask(handBack, claim);
  });

  const counts = () => site.events('StaleTokenRejected').map(({ count }) => count);
  const total = () => counts().reduce((sum, count) => sum + count, 0);

  it('are recorded at once the first time, and then counted', async () => {
    await expect(replica.ask(completeRun, claim)).rejects.toMatchObject({ code: 'STALE_TOKEN' });
    expect(counts()).toEqual([1]);
    for (let n = 1; n < 300; n++) {
      replica.send(completeRun, claim);
      await time.advance(100);
    }
    await time.advance(11_000);
    expect(total()).toBe(300);
    expect(counts().length).toBeLessThanOrEqual(5);
  });

  it('share one count if the tokens were never issued', async () => {
    for (let token = 1000; token < 1200; token++) replica.send(completeRun, { ...claim, token });
    await time.advance(11_000);
    expect(counts()).toEqual([1, 199]);
  });

  it.each([
    ['a query', () => site.finish(replica.writer.projections())],
    ['a hand-over', () => replica.stop()],
  ])('are all in the log before %s', async (_what, act) => {
    for (let n = 0; n < 10; n++) replica.send(completeRun, claim);
    await act();
    expect(total()).toBe(10);
  });
});

describe('overload', () => {
  const OVERLOADED = { code: 'OVERLOADED' };

  it('refuses new runs at the limit of unfinished ones, until one ends', async () => {
    await start({ maxLiveRuns: 2 });
    await replica.submit('second');
    await expect(replica.submit('third')).rejects.toMatchObject(OVERLOADED);
    await replica.ask(cancelRun, { runId: 'second' });
    await replica.submit('third');
    expect(site.runIds).toEqual(['run', 'second', 'third']);
  });

  it('refuses new runs when memory is short, and lets the others finish', async () => {
    await start();
    replica.isShortOfMemory = true;
    await expect(replica.submit('new')).rejects.toMatchObject(OVERLOADED);
    await replica.ask(recordStep, { ...claim, name: 'step' });
    await replica.ask(completeRun, claim);
    expect(site.events('RunCompleted')).toHaveLength(1);
  });

  it('bounds the queue behind a slow store, and sheds submissions before work in progress', async () => {
    await start();
    const held = replica.log.holdAppend({ match: STREAM });
    const input = { json: 'x'.repeat(16_000), bytes: 16_002 };
    const submissions = Array.from({ length: 1200 }, (_, n) => replica.send(submitRun, newRun(`run-${n}`, { input })));
    const others = [
      replica.send(recordStep, { ...claim, name: 'step' }),
      watch(replica.writer.heartbeat(workerId, new Caller('test'))),
      replica.send(completeRun, claim),
    ];
    await time.advance();
    const refused = submissions.filter(({ code }) => code === 'OVERLOADED').length;
    expect((submissions.length - refused) * input.bytes).toBeLessThan(16 * 2 ** 20);

    held.release();
    await time.advance();
    expect(others.map(({ state }) => state)).toEqual(['answered', 'answered', 'answered']);
    expect(site.runIds).toHaveLength(1 + submissions.length - refused);
    await replica.submit('afterwards');
  });

  it('refuses a pool past the limit', async () => {
    await start({ maxPools: 1 });
    await expect(site.finish(replica.engine.route('other', true))).rejects.toMatchObject({ code: 'TOO_MANY_POOLS' });
  });
});
