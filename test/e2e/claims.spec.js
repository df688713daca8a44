import { defineSend } from '../fixtures/send.js';
import { shareControlPlane } from './stage.js';

const test = shareControlPlane();

describe('claims', () => {
  test('that race a drain on other connections never commit after it, and are all held to account', async (stage) => {
    const granted = [];
    for (let round = 0; round < 30; round++) {
      const { workerId } = await stage.post('/workers', { name: 'racer', runTypes: ['job'], leaseMs: 600_000 });
      await Promise.all([1, 2, 3, 4].map(() => stage.submit('job')));
      const claim = () =>
        stage.post(`/workers/${workerId}/claims`).catch((error) => {
          expect(error.code).toBe('WORKER_NOT_ACCEPTING');
          return { claims: [] };
        });
      const drain = () =>
        stage.post(`/workers/${workerId}/drain`, { deadlineMs: 600_000 }).then(() => ({ claims: [] }));
      const racers = [claim, claim, claim, claim].toSpliced(round % 5, 0, drain);
      const claims = (await Promise.all(racers.map((race) => race()))).flatMap((answer) => answer.claims);

      const standing = await stage.post(`/workers/${workerId}/heartbeat`);
      expect(standing.state).toBe(claims.length > 0 ? 'DRAINING' : 'QUIESCED');
      expect(standing.claims.map(({ token }) => token).sort()).toEqual(claims.map(({ token }) => token).sort());
      for (const { runId, token } of claims) await stage.post(`/runs/${runId}/hand-back`, { token });
      const types = await stage.eventTypes({ workerId });
      expect(types.lastIndexOf('RunClaimed')).toBeLessThan(types.indexOf('DrainStarted'));
      expect(types.at(-1)).toBe('WorkerQuiesced');
      granted.push(...claims);
    }
    // Each side won some of the races.
    expect(granted.length).toBeGreaterThan(0);
    expect(granted.length).toBeLessThan(30 * 4);
    expect(new Set(granted.map(({ token }) => token)).size).toBe(granted.length);
  });

  test('that reach the SDK as it begins to drain are run or handed back', async (stage) => {
    const send = defineSend(stage.provider.url);
    const options = { drainMs: 60_000, effects: [send], runs: { send: (run) => run.effect('send', send, run.id) } };
    const runIds = [];
    for (let round = 0; round < 10; round++) {
      const worker = await stage.embedWorker(options);
      const submitted = [1, 2, 3].map(() => stage.submit('send'));
      if (round % 2) await submitted[0];
      await worker.drain();
      runIds.push(...(await Promise.all(submitted)));
    }
    const drains = await stage.list('/drains');
    expect(drains).toMatchObject(Array(10).fill({ state: 'STOPPED', deadlineReached: false, unknown_count: 0 }));

    await stage.embedWorker(options);
    await Promise.all(runIds.map((runId) => stage.result(runId)));
    expect(stage.provider.applied.map(({ input }) => input).sort()).toEqual(runIds.sort());
  });

  test('of one run with one attempt live through ten deploys, and no failure is counted', async (stage) => {
    const { provider } = stage;
    const holds = Array.from({ length: 10 }, (_, index) =>
      provider.holdAfterApplying({ match: ({ input }) => input.index === index }),
    );
    let old = await stage.startWorker({ version: 'v0' });
    const runId = await stage.submit('sendMany', { count: 11 }, { maxAttempts: 1 });
    for (const [index, hold] of holds.entries()) {
      await hold.reached();
      const next = stage.startWorker({ version: `v${index + 1}` });
      old.signal('SIGTERM');
      await stage.waitFor(`/workers/${old.workerId}`, 'DRAINING');
      hold.release();
      expect(await old.waitForExit()).toMatchObject({ code: 0 });
      old = await next;
    }

    expect(await stage.result(runId)).toHaveLength(11);
    expect(await stage.get(`/runs/${runId}`)).toMatchObject({ failures: 0, crashes: 0, version: 'v0' });
    expect(provider.applied.map(({ input }) => input.index)).toEqual([...Array(11).keys()]);
    const tokens = (await stage.list(`/ownership?runId=${runId}`)).map(({ token }) => token);
    expect(new Set(tokens).size).toBe(11);
    expect(tokens).toEqual(tokens.toSorted((a, b) => a - b));
  });

  test('under a very long lease pass to the replacement as soon as they are handed back', async (stage) => {
    const old = await stage.startWorker({ leaseMs: 3_600_000 });
    const first = stage.provider.holdAfterApplying();
    const runId = await stage.submit('sendMany', { count: 2 });
    await first.reached();
    const next = await stage.startWorker();

    old.signal('SIGTERM');
    await stage.waitFor(`/workers/${old.workerId}`, 'DRAINING');
    first.release();

    expect(await stage.result(runId)).toEqual(['id-1', 'id-2']);
    expect(await stage.list(`/ownership?runId=${runId}`)).toMatchObject([
      { workerId: old.workerId, ended: 'handed-back' },
      { workerId: next.workerId, ended: 'completed' },
    ]);
  });
});
