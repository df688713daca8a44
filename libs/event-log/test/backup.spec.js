import { copyFileSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { backupLog, copyBackup, finishRestore } from '#event-log';
import { until } from '../../../test/support/until.js';
import { codeOf, errorOf, events, open, readAll, startWriter, tamper, tempDir } from './helpers.js';

const lines = events(100);
let dataDir, file, log;

beforeEach(async () => {
  dataDir = tempDir();
  file = join(tempDir(), 'backup.db');
  log = await open({ dataDir });
  for (const from of [0, 25, 50, 75]) await log.append('pool-a', from, lines.slice(from, from + 25));
});

describe('a backup', () => {
  it('is one instant of a log that another process is writing to', async () => {
    const busy = tempDir();
    const writer = startWriter(busy);
    await until('some appends', () => writer.acknowledged() >= 500);
    const before = writer.acknowledged();
    const totals = backupLog({ dataDir: busy }, file);
    await until('the writer to go on', () => writer.acknowledged() > totals.events / 2 + 10);

    const restored = { dataDir: tempDir() };
    expect(copyBackup(file, restored)).toEqual(totals);
    const copy = await open({ ...restored, restoring: true });
    const [a, b] = [await copy.length('pool-a'), await copy.length('pool-b')];
    expect(b).toBeGreaterThanOrEqual(before);
    expect([0, 10]).toContain(a - b);
    expect(totals).toEqual({ streams: 2, events: a + b });
    await writer.kill();
    expect(await readAll(copy, 'pool-a')).toEqual(await readAll(await open({ dataDir: busy }), 'pool-a', 0, a));
  });

  it('is one private file that cannot be served from, even to restore', async () => {
    backupLog({ dataDir }, file);
    expect(await errorOf(() => open({ store: file }))).toMatchObject({
      code: 'STORE_IS_BACKUP',
      message: expect.stringContaining('handback restore'),
    });
    expect(await codeOf(() => open({ store: file, restoring: true }))).toBe('STORE_IS_BACKUP');
    expect(readdirSync(dirname(file))).toEqual(['backup.db']);
    expect(statSync(file).mode & 0o777).toBe(0o600);
  });

  it('overwrites nothing', async () => {
    writeFileSync(file, 'mine');
    expect(await codeOf(() => backupLog({ dataDir }, file))).toBe('BACKUP_EXISTS');
    expect(readFileSync(file, 'utf8')).toBe('mine');
  });

  it('names what is wrong with where it is from or to', async () => {
    expect(await codeOf(() => backupLog({ dataDir: tempDir() }, file))).toBe('STORE_NOT_FOUND');
    expect(await codeOf(() => backupLog({ dataDir, store: 'esdb://127.0.0.1' }, file))).toBe('STORE_NOT_EMBEDDED');
    expect(await codeOf(() => backupLog({ dataDir }, join(file, 'no-such-folder', 'b.db')))).toBe('STORE_UNUSABLE');
  });

  it.each([
    ['a gap', 'DELETE FROM appends WHERE first_revision = 25'],
    ['a broken event', 'UPDATE appends SET lines = substr(lines, 2) WHERE first_revision = 25'],
  ])('is not made of a log with %s', async (_, sql) => {
    tamper(join(dataDir, 'events.db'), sql);
    expect(await codeOf(() => backupLog({ dataDir }, file))).toBe('STORE_DAMAGED');
    expect(readdirSync(dirname(file))).toEqual([]);
  });
});

describe('a restore', () => {
  let target;
  beforeEach(() => {
    backupLog({ dataDir }, file);
    target = { dataDir: join(tempDir(), 'new') };
  });

  it('cannot be served from until it is finished', async () => {
    expect(copyBackup(file, target)).toEqual({ streams: 1, events: 100 });
    expect(await codeOf(() => open(target))).toBe('STORE_IS_BACKUP');
    const copy = await open({ ...target, restoring: true });
    const more = events(1);
    await copy.append('pool-a', 100, more);
    await finishRestore(copy);
    await copy.close();
    expect(await readAll(await open(target), 'pool-a')).toEqual([...lines, ...more]);
  });

  it('starts over if it was not finished', async () => {
    copyBackup(file, target);
    const copy = await open({ ...target, restoring: true });
    await copy.append('pool-a', 100, events(1));
    await copy.close();
    copyBackup(file, target);
    expect(await readAll(await open({ ...target, restoring: true }), 'pool-a')).toEqual(lines);
  });

  it('overwrites no store, running or not, nor the write-ahead log of one', async () => {
    const orphan = tempDir();
    copyFileSync(join(dataDir, 'events.db-wal'), join(orphan, 'events.db-wal'));
    expect(await codeOf(() => copyBackup(file, { dataDir: orphan }))).toBe('STORE_EXISTS');
    expect(await codeOf(() => copyBackup(file, { dataDir }))).toBe('STORE_IN_USE');
    await log.close();
    expect(await codeOf(() => copyBackup(file, { dataDir }))).toBe('STORE_EXISTS');
  });

  it('takes a plain copy of a stopped store too', async () => {
    await log.close();
    copyFileSync(join(dataDir, 'events.db'), file);
    expect(copyBackup(file, target).events).toBe(100);
    expect(await codeOf(() => open(target))).toBe('STORE_IS_BACKUP');
  });

  // Everywhere, since the unused part of a page can hold a stale copy.
  const changeOneDigit = () =>
    writeFileSync(file, readFileSync(file, 'latin1').replaceAll('"n":60', '"n":70'), 'latin1');
  it.each([
    ['with one digit changed', changeOneDigit, 'STORE_DAMAGED'],
    ['that was cut short', () => truncateSync(file, statSync(file).size - 4096), 'STORE_DAMAGED'],
    ['that is empty', () => truncateSync(file), 'STORE_NOT_A_LOG'],
    ['that is something else', () => writeFileSync(file, 'text '.repeat(200)), 'STORE_NOT_A_LOG'],
  ])('refuses a backup %s, and leaves no store', async (_, spoil, code) => {
    spoil();
    expect(await errorOf(() => copyBackup(file, target))).toMatchObject({
      code,
      message: expect.stringContaining(file),
    });
    expect(readdirSync(target.dataDir)).toEqual(['events.db-lock']);
  });
});
