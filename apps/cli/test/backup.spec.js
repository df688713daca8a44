import { join } from 'node:path';
import { startControlPlane } from '../../../test/support/control-plane.js';
import { runHandback, tempDir, waitUntil } from '../../../test/support/processes.js';
import { failure, usePool } from './helpers.js';

const LARGE = 'x'.repeat(2 * 2 ** 20);

it('backs up under load, and restores with old tokens fenced and unfinished runs held', async () => {
  const original = await startControlPlane({ store: null });
  const before = usePool(original, 'default');
  const workerId = await before.register('w');
  const open = await before.claim(workerId, 'open', LARGE);
  const { key } = await before.intend(open);

  const busy = usePool(original, 'busy');
  const acknowledged = [];
  let isLoaded = true;
  const submitMore = async () => {
    while (isLoaded) acknowledged.push((await busy.api('POST', '/runs', { type: 'job' })).runId);
  };
  const load = Promise.all([submitMore(), submitMore()]);
  await waitUntil('some load', () => acknowledged.length > 20);
  const mustSurvive = [...acknowledged];
  const file = join(tempDir(), 'backup.db');
  const backup = await runHandback(['backup', file, '--data-dir', original.dataDir]);
  isLoaded = false;
  await load;
  expect([backup.code, backup.stdout]).toEqual([0, expect.stringContaining(`handback restore ${file}`)]);
  expect(acknowledged.length).toBeGreaterThan(mustSurvive.length);

  let late;
  for (const runId of ['late-1', 'late-2', 'late-3']) late = await before.claim(workerId, runId);
  await original.stop();

  const dataDir = tempDir();
  const [overBackup, overStore, restore] = await Promise.all([
    runHandback(['backup', file, '--data-dir', original.dataDir]),
    runHandback(['restore', file, '--data-dir', original.dataDir]),
    runHandback(['restore', file, '--data-dir', dataDir]),
  ]);
  expect([overBackup.code, overBackup.stderr]).toEqual([1, expect.stringContaining('handback: BACKUP_EXISTS: ')]);
  expect([overStore.code, overStore.stderr]).toEqual([1, expect.stringContaining('handback: STORE_EXISTS: ')]);
  expect([restore.code, restore.stdout]).toEqual([0, expect.stringContaining('Pool default: 1 unfinished run held')]);

  const restored = await startControlPlane({ store: null, dataDir });
  const after = usePool(restored, 'default');
  const survivors = await restored.list('/runs?state=PARKED&limit=1000', { pool: 'busy' });
  expect(survivors.map(({ runId }) => runId)).toEqual(expect.arrayContaining(mustSurvive));
  for (const { token } of [open, late]) {
    await expect(after.api('POST', '/runs/open/checkpoint', { token })).rejects.toMatchObject({ code: 'STALE_TOKEN' });
  }
  const claims = `/workers/${await after.register('new')}/claims`;
  expect((await after.api('POST', claims, {})).claims).toEqual([]);
  const { stdout } = await after.cli(['unknown']);
  expect(stdout).toContain(`handback resolve ${key}`);
  expect(stdout).toContain('handback release open');

  await after.json([
    'resolve',
    key,
    '--verdict',
    'succeeded',
    '--result',
    'null',
    '--reason',
    'It is in the dashboard',
  ]);
  expect(await after.api('GET', `/effects/${key}`)).toMatchObject({ state: 'SUCCEEDED', result: null });
  expect(await after.json(['release', 'open', '--reason', 'Checked'])).toEqual({ runId: 'open', state: 'PENDING' });
  const [resumed] = (await after.api('POST', claims, {})).claims;
  expect(resumed.token).toBeGreaterThan(late.token);
  expect(resumed.input === LARGE).toBe(true);
});

it('says so when there is no store to back up, or the target is not EventStoreDB', async () => {
  const cwd = tempDir();
  const [backup, migrate] = await Promise.all([
    runHandback(['backup', 'b.db'], { cwd }),
    runHandback(['migrate', '--to', 'other.db'], { cwd }),
  ]);
  expect([backup.code, backup.stderr]).toEqual([1, expect.stringContaining('handback: STORE_NOT_FOUND: ')]);
  expect(migrate).toEqual(failure(2, 'USAGE', 'esdb://'));
});
