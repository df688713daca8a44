import { shareControlPlane, testAlone } from '../e2e/stage.js';

const test = shareControlPlane();

async function all(reports) {
  const values = [];
  for await (const { value } of reports) values.push(value);
  return values;
}

const runs = {
  async report(run) {
    await run.progress('working');
    await run.step('look', () => run.progress('inside a step'));
    await run.progress('working');
    await run.waitForSignal('go', { details: { question: 'Go on?' } });
    await run.progress('working');
    void run.progress('not awaited');
  },
  async many(run, { count, size }) {
    for (let index = 0; index < count; index++) void run.progress([index, 'x'.repeat(size)]);
  },
  ask: (run) => run.waitForSignal('go'),
};
const REPORTED = ['working', 'inside a step', 'working', 'working', 'not awaited'];

testAlone(
  'gives a follower each report once, through a replay and a restart of the control plane',
  {},
  async (stage) => {
    await stage.embedWorker({ runs });
    const runId = await stage.submit('report');
    const followed = all(stage.client.progress(runId));
    await stage.waitFor(`/runs/${runId}`, 'WAITING');
    await stage.controlPlane.restart();
    expect(await stage.list('/waits')).toEqual([{ runId, name: 'go', details: { question: 'Go on?' } }]);
    await stage.client.signal(runId, 'go');

    expect(await followed).toEqual(REPORTED);
    expect(await stage.list('/waits')).toEqual([]);

    // The writer no longer has the run in memory.
    await stage.controlPlane.stop();
    await stage.controlPlane.start();
    expect(await all(stage.client.progress(runId, { after: 2 }))).toEqual(REPORTED.slice(2));
    expect(await all(stage.client.progress(runId, { after: 99 }))).toEqual([]);
  },
);

test('pages through many reports, and keeps large ones', async (stage) => {
  await stage.embedWorker({ runs });
  const many = await all(stage.client.progress(await stage.submit('many', { count: 1200, size: 1 })));
  expect(many.map(([index]) => index)).toEqual([...Array(1200).keys()]);
  const [[, large]] = await all(stage.client.progress(await stage.submit('many', { count: 1, size: 100_000 })));
  expect(large).toHaveLength(100_000);
});

test('refuses a report under a claim that has ended, and a follower of no run', async (stage) => {
  const runId = await stage.submit('report');
  await expect(stage.post(`/runs/${runId}/progress`, { token: 7, id: 'a', value: 1 })).rejects.toMatchObject({
    code: 'STALE_TOKEN',
  });
  await expect(all(stage.client.progress('nobody'))).rejects.toMatchObject({ code: 'RUN_NOT_FOUND' });
});

test('pages through the waits of a pool, and leaves out those of a cancelled run', async (stage) => {
  await stage.embedWorker({ runs });
  for (const runId of ['a', 'b', 'c']) {
    await stage.submit('ask', {}, { runId });
    await stage.waitFor(`/runs/${runId}`, 'WAITING');
  }
  await stage.client.cancel('b');
  expect((await stage.list('/waits?limit=1')).map(({ runId }) => runId)).toEqual(['a', 'c']);
  expect(await stage.client.approvals()).toEqual([]);
});
