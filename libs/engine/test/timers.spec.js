import { beginWait, drainWorker, handBack, intendEffect, submitRun } from '#domain';
import { Caller } from '#engine';
import { Installation, newIntent, newRun, STREAM } from './installation.js';

let site, time, replica;
beforeEach(async () => {
  site = new Installation();
  time = site.time;
  replica = await site.startWriter();
});

const timeUntil = (type) => time.until(() => site.events(type).length > 0);
const expectAbout = (ms, expectedMs) => expect(Math.abs(ms - expectedMs)).toBeLessThanOrEqual(200);

describe('a lease', () => {
  it('lasts while heartbeats come, which are not logged, and ends a term after the last', async () => {
    const workerId = await replica.register({ leaseMs: 2000 });
    await replica.claimNew(workerId, 'run');
    const { length } = site.events();
    const stop = replica.keepAlive(workerId, 500);
    await time.advance(10_000);
    expect(site.events()).toHaveLength(length);
    stop();
    expectAbout(await timeUntil('WorkerLost'), 2000);
    expect(site.events('ClaimEnded')).toMatchObject([{ runId: 'run', reason: 'worker-lost' }]);
  });

  it('ignores the wall clock', async () => {
    await replica.register({ leaseMs: 2000 });
    time.epochMs += 3_600_000;
    expectAbout(await timeUntil('WorkerLost'), 2000);
  });

  it('ends early if the stream closes and the worker stays away, but not if it comes back', async () => {
    const [gone, back] = [await replica.register(), await replica.register()];
    const stream = new Caller('test', true);
    for (const workerId of [gone, back]) await site.finish(replica.writer.heartbeat(workerId, stream));
    stream.hangUp();
    await site.finish(replica.writer.heartbeat(back, new Caller('test', true)));
    expectAbout(await timeUntil('WorkerLost'), site.settings.disconnectGraceMs);
    await time.advance(5000);
    expect(site.events('WorkerLost')).toMatchObject([{ workerId: gone, reason: 'disconnected' }]);
  });

  it('outlasts an outage of the store, as does the time for an outcome', async () => {
    const workerId = await replica.register({ leaseMs: 1000 });
    await replica.ask(intendEffect, newIntent(await replica.claimNew(workerId, 'run'), { timeoutMs: 5000 }));
    const stop = replica.keepAlive(workerId, 300);
    const outage = replica.log.goUnreachable();
    await time.until(() => replica.writer.outage);
    stop();
    await time.advance(60_000);
    outage.release();
    await time.advance(2500);
    expect(site.events().at(-1).type).toBe('EffectIntended');
    await timeUntil('WorkerLost');
  });

  it.each([1500, 20_000])('outlasts an append that hangs for %i ms, and with it the heartbeat', async (hangMs) => {
    const workerId = await replica.register({ leaseMs: 1000 });
    const stop = replica.keepAlive(workerId, 300);
    const held = replica.log.holdAppend({ match: STREAM });
    replica.send(submitRun, newRun('run'));
    await time.advance(hangMs);
    held.release();
    await time.advance(10_000);
    expect(site.events('WorkerLost')).toEqual([]);
    stop();
    expect(await timeUntil('WorkerLost')).toBeLessThanOrEqual(1100);
  });

  it('starts afresh after a stall of the writer', async () => {
    await replica.register({ leaseMs: 2000 });
    replica.freeze();
    await time.advance(30_000);
    replica.thaw();
    expect(await timeUntil('WorkerLost')).toBeGreaterThan(2000);
  });

  it('still ends on a machine that is late for every tick', async () => {
    await replica.register({ leaseMs: 2000 });
    for (let round = 0; round < 40; round++) {
      replica.freeze();
      await time.advance(300);
      replica.thaw();
      await time.advance();
    }
    expect(site.events('WorkerLost')).toHaveLength(1);
  });
});

describe('a new writer', () => {
  let workerId, claim;
  beforeEach(async () => {
    workerId = await replica.register({ leaseMs: 20_000 });
    claim = await replica.claimNew(workerId, 'run');
  });

  async function restartAfter(downMs) {
    await replica.stop();
    await time.advance(downMs);
    replica = await site.startWriter();
  }

  async function sleepFor(timeoutMs) {
    await replica.ask(beginWait, { ...claim, kind: 'sleep', name: 'nap', timeoutMs });
    await replica.ask(handBack, { ...claim, waitingFor: [{ kind: 'sleep', name: 'nap' }] });
  }

  it('gives each worker a fresh term', async () => {
    await restartAfter(60_000);
    expect(await timeUntil('WorkerLost')).toBeGreaterThan(20_000);
  });

  it('enforces a drain deadline at the time first set', async () => {
    await replica.ask(drainWorker, { workerId, deadlineMs: 8000 });
    await restartAfter(3000);
    expectAbout(await timeUntil('WorkerQuiesced'), 5000);
  });

  it.each([
    [3000, 5000],
    [9000, 0],
  ])('ends a sleep of 8 s on time, when it starts after %i ms', async (downMs, leftMs) => {
    await sleepFor(8000);
    await restartAfter(downMs);
    expectAbout(await timeUntil('WaitElapsed'), leftMs);
  });

  it('ends a sleep later if the wall clock is set back', async () => {
    await sleepFor(2000);
    await restartAfter(0);
    time.epochMs -= 3000;
    expectAbout(await timeUntil('WaitElapsed'), 5000);
  });

  it('ends a back-off', async () => {
    await replica.ask(handBack, { ...claim, resumeAfterMs: 4000 });
    await restartAfter(1000);
    expectAbout(await timeUntil('RunResumed'), 3000);
  });

  it('times out an attempt, counting its age from the takeover', async () => {
    const { key } = await replica.ask(intendEffect, newIntent(claim, { timeoutMs: 5000 }));
    await restartAfter(60_000);
    expect(replica.writer.attemptAgeMs(key)).toBeLessThan(200);
    expect(await timeUntil('EffectUnknown')).toBeGreaterThanOrEqual(5000);
    expect(site.events('EffectUnknown')).toMatchObject([{ key, reason: 'timeout' }]);
  });
});
