import { join } from 'node:path';
import { backupLog, BlobStore, History, LogUnavailable, migrateLog } from '#event-log';
import { anyEsdb } from '../../../test/support/esdb.js';
import { FaultyLog } from '../../../test/support/faulty-log.js';
import { MemoryLog } from '../../../test/support/memory-log.js';
import { describeWithEsdb } from '../../../test/support/programs.js';
import { codeOf, errorOf, events, newNamespace, open, readAll, tempDir } from './helpers.js';

const HISTORY = {
  'pool-a': events(600),
  'pool-b': events(3, { pad: 'x'.repeat(150_000) }),
  pools: events(2),
};
const APPENDS = 5;
let source;

beforeEach(async () => {
  source = { dataDir: tempDir() };
  const log = await open(source);
  for (const [stream, lines] of Object.entries({ ...HISTORY, replicas: events(1) })) {
    const size = Math.ceil(lines.length / 3);
    for (let from = 0; from < lines.length; from += size)
      await log.append(stream, from, lines.slice(from, from + size));
  }
  await log.close();
});

async function expectHistory(target) {
  for (const [stream, lines] of Object.entries(HISTORY)) expect(await readAll(target, stream)).toEqual(lines);
  expect(await target.length('replicas')).toBe(0);
}

const canServe = () =>
  open(source).then(
    (log) => log.close().then(() => true),
    (error) => (error.code === 'STORE_MOVED' ? false : Promise.reject(error)),
  );

describe('migrating to the in-memory log', () => migration(() => new MemoryLog()));

describeWithEsdb('migrating to EventStoreDB', () => {
  let server;
  beforeAll(async () => (server = await anyEsdb()));
  afterAll(() => server?.stop());
  migration(() => open({ store: server.url, namespace: newNamespace() }));
});

function migration(openTarget) {
  let target;
  beforeEach(async () => (target = new FaultyLog(await openTarget())));

  it('keeps the revisions of a log that retention has cut', async () => {
    const log = await open(source);
    const history = new History(log, 'a');
    await history.forgetBelow(await history.cut(undefined, 450, [[7, HISTORY['pool-a'][7]]]));
    await log.close();
    await migrateLog(source, target);
    const found = [];
    for await (const page of new History(target, 'a').read(0)) found.push(...page.events);
    expect(found).toEqual([`{"kept":7,${HISTORY['pool-a'][7].slice(1)}`, ...HISTORY['pool-a'].slice(450)]);
    expect(await target.length('pool-a')).toBe(600);
  });

  it('copies history and blobs, the catalog last, and bars the source', async () => {
    const log = await open(source);
    const text = 'payload '.repeat(50_000);
    const id = await new BlobStore(log).put('a', text);
    await log.close();

    const progress = [];
    const totals = await migrateLog(source, target, (step) => progress.push(step), 'esdb://new');
    expect(totals).toEqual({ streams: 4, events: 607 });
    expect(progress.at(-1)).toEqual({ stream: 'pools', verifiedEvents: 607, totalEvents: 607 });
    await expectHistory(target);
    expect(await new BlobStore(target).get('a', id)).toBe(text);
    expect(await errorOf(() => open(source))).toMatchObject({
      code: 'STORE_MOVED',
      message: expect.stringContaining('migrated to esdb://new'),
    });
  });

  const points = ['failBeforeWrite', 'failAfterWrite'].flatMap((fault) =>
    Array.from({ length: APPENDS }, (_, index) => [fault, index + 1]),
  );
  it.each(points)('resumes after %s on append %i, and never leaves two live copies', async (fault, number) => {
    let seen = 0;
    target[fault]({ match: () => ++seen === number });
    await expect(migrateLog(source, target)).rejects.toThrow(LogUnavailable);
    expect(await canServe()).toBe(number < APPENDS);
    expect((await target.length('pools')) > 0).toBe(number === APPENDS && fault === 'failAfterWrite');
    await migrateLog(source, target);
    await expectHistory(target);
    expect(await canServe()).toBe(false);
  });

  it.each([
    ['another catalog', 'pools', () => events(1)],
    ['another pool of the same name', 'pool-b', () => events(1)],
    ['the same ids with other text', 'pool-a', () => [HISTORY['pool-a'][0].replace('Noted', 'Other')]],
    ['more than the source', 'pools', () => [...HISTORY.pools, ...events(1)]],
  ])('writes nothing to a target that holds %s', async (_, stream, lines) => {
    await target.append(stream, 0, lines());
    target.failBeforeWrite();
    expect(await codeOf(() => migrateLog(source, target))).toBe('TARGET_HAS_OTHER_HISTORY');
    expect(await canServe()).toBe(true);
  });
}

describe('a migration', () => {
  let target;
  beforeEach(() => (target = new FaultyLog(new MemoryLog())));

  it('brings along what the source gained since it was interrupted', async () => {
    target.failBeforeWrite({ match: 'pool-b' });
    await expect(migrateLog(source, target)).rejects.toThrow(LogUnavailable);
    const log = await open(source);
    const more = events(2);
    await log.append('pool-a', 600, more);
    await log.close();
    await migrateLog(source, target);
    expect(await readAll(target, 'pool-a')).toEqual([...HISTORY['pool-a'], ...more]);
  });

  it.each([
    [
      'changes',
      (append) => (stream, from, lines) =>
        append(
          stream,
          from,
          lines.map((line) => `${line} `),
        ),
    ],
    ['drops', () => async () => {}],
  ])('notices a target that %s what it acknowledges', async (_, spoil) => {
    target.append = spoil(target.append.bind(target));
    expect(await codeOf(() => migrateLog(source, target))).toBe('TARGET_HAS_OTHER_HISTORY');
    expect(await canServe()).toBe(true);
  });

  it('leaves the source in service if a control plane starts on the target meanwhile', async () => {
    const held = target.holdAppend();
    const code = codeOf(() => migrateLog(source, target));
    await held.reached;
    await target.append('pools', 0, events(1));
    held.release();
    expect([await code, await canServe()]).toEqual(['TARGET_HAS_OTHER_HISTORY', true]);
  });

  it('can be repeated once the target is in use, but not to a second target', async () => {
    const totals = await migrateLog(source, target);
    await target.append('pool-a', 600, events(1));
    expect(await migrateLog(source, target)).toEqual(totals);
    const second = new MemoryLog();
    expect(await codeOf(() => migrateLog(source, second))).toBe('STORE_MOVED');
    expect(second.streamNames()).toEqual([]);
  });

  it('leaves a source that can be backed up, and does not take a backup for a source', async () => {
    await migrateLog(source, target);
    const store = join(tempDir(), 'backup.db');
    expect(backupLog(source, store).events).toBe(606);
    expect(await codeOf(() => migrateLog({ ...source, store }, new MemoryLog()))).toBe('STORE_IS_BACKUP');
  });

  it('refuses a source that is missing, or in use', async () => {
    expect(await codeOf(() => migrateLog({ dataDir: tempDir() }, target))).toBe('STORE_NOT_FOUND');
    await open(source);
    expect(await codeOf(() => migrateLog(source, target))).toBe('STORE_IN_USE');
  });
});
