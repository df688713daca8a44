import { fileURLToPath } from 'node:url';
import { shareControlPlane } from '../e2e/stage.js';
import { startNode, waitUntil } from '../support/processes.js';

const test = shareControlPlane();
const script = fileURLToPath(new URL('run-worker.js', import.meta.url).href);

test('quarantines a run that kills every worker, finishes the others, and runs it once it is released', async (stage) => {
  const others = [];
  for (let index = 0; index < 3; index++) {
    others.push(await stage.submit('sendAndWait'));
    await stage.client.signal(others[index], 'go', index);
  }
  const poison = await stage.submit('poison');

  // `startWorker` would wait for a registration, and these workers may be dead by then.
  const WORKER_OPTIONS = JSON.stringify({ address: stage.controlPlane.address, pool: stage.pool, leaseMs: 1500 });
  let worker;
  function supervise() {
    if (!worker?.running) worker = startNode(script, [], { env: { WORKER_OPTIONS, PROVIDER_URL: stage.provider.url } });
    return stage.client.status(poison).then(({ state }) => state === 'QUARANTINED');
  }
  await waitUntil('the quarantine', supervise, { timeoutMs: 100_000, intervalMs: 100 });
  await supervise();

  expect(await Promise.all(others.map((runId) => stage.result(runId)))).toEqual([0, 1, 2]);
  expect(stage.provider.applied.map(({ input }) => input.runId).sort()).toEqual(others.toSorted());
  expect(await stage.list('/attention')).toMatchObject([{ runId: poison, reason: 'quarantined' }]);

  await worker.stop();
  await stage.startWorker({ script, env: { IS_MENDED: '1' } });
  await stage.post(`/runs/${poison}/release`, { reason: 'Mended.' });
  expect(await stage.result(poison)).toBe('mended');
});

test('lists the runs that incompatible code strands, and spends no attempt of theirs by the rollback', async (stage) => {
  const old = await stage.startWorker({ script, version: '1' });
  const runId = await stage.submit('sendAndWait', {}, { maxAttempts: 1 });
  await stage.waitFor(`/runs/${runId}`, 'WAITING');
  await old.stop();
  const incompatible = await stage.startWorker({ script, version: '2', resumes: [] });
  await stage.client.signal(runId, 'go', 'done');
  expect(await stage.waitForAttention('no-worker-for-version')).toMatchObject({
    runId,
    detail: expect.stringMatching('Version 1'),
  });

  await incompatible.stop();
  await stage.startWorker({ script, version: '1', resumes: [] });
  expect(await stage.result(runId)).toBe('done');
  expect(await stage.client.status(runId)).toMatchObject({ failures: 0, crashes: 0 });
  expect(stage.provider.requests).toHaveLength(1);
});
