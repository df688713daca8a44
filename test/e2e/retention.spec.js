import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { writeHistory } from '../bench/history.js';
import { startControlPlane } from '../support/control-plane.js';
import { runHandback, tempDir, waitUntil } from '../support/processes.js';

const HOUR_MS = 3_600_000;

it('removes the finished runs of an old log, and can still explain, export and settle the open ones', async () => {
  const location = { dataDir: tempDir(), store: process.env.HANDBACK_TEST_ESDB, namespace: `test-${randomUUID()}` };
  const { samples, interrupted } = await writeHistory({
    ...location,
    events: 3000,
    deployEvery: 1000,
    ageMs: 3 * HOUR_MS,
  });
  const [finished, open] = [samples[0], interrupted[0]];
  const plane = await startControlPlane({ ...location, config: { retentionMs: HOUR_MS } });
  const statusOf = async ({ runId }) => (await plane.request('GET', `/runs/${runId}`)).status;
  await waitUntil('the finished run to go', async () => (await statusOf(finished)) === 404);
  const story = await plane.api('GET', `/explain?key=${open.key}`);
  expect(story.summary).toMatch(/may or may not have happened.*worker agent-0/);

  await plane.kill();
  for (const cache of ['projections', 'snapshots'])
    rmSync(join(plane.dataDir, cache), { recursive: true, force: true });
  await plane.start();
  expect([await statusOf(finished), await statusOf(open)]).toEqual([404, 200]);
  expect((await plane.api('GET', `/explain?key=${open.key}`)).lines).toEqual(story.lines);
  await plane.api('POST', `/effects/${open.key}/resolve`, { attempt: 1, verdict: 'succeeded', reason: 'Seen' });
  expect(await plane.api('GET', `/runs/${open.runId}`)).toMatchObject({ state: 'PENDING' });

  const { stdout: exported } = await runHandback(['export', '--url', plane.url]);
  expect(exported.split('\n').length).toBeLessThan(1000);
  const replayed = await runHandback(['replay', '--file', '-'], { input: exported });
  expect(replayed).toMatchObject({ code: 0, stderr: expect.stringContaining('Retention has removed') });
});
