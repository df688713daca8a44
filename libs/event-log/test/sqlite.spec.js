import { execFileSync } from 'node:child_process';
import { RevisionConflict } from '#event-log';
import { describeWith } from '../../../test/support/programs.js';
import { until } from '../../../test/support/until.js';
import { event, inAnotherProcess, open, readAll, startWriter, tempDir } from './helpers.js';

describe('the SQLite log', () => {
  it('holds every acknowledged append, whole, after its writer is killed', async () => {
    const dataDir = tempDir();
    const writer = startWriter(dataDir);
    await until('some appends', () => writer.acknowledged() >= 200);
    await writer.kill();
    const numbers = (await readAll(await open({ dataDir }), 'pool-a')).map((line) => JSON.parse(line).n);
    expect(numbers.length).toBeGreaterThanOrEqual(writer.acknowledged());
    expect(numbers.length % 10).toBe(0);
    expect(numbers).toEqual([...numbers.keys()]);
  });

  it('does not take other text under the same id for a repeat', async () => {
    const log = await open({});
    const line = event({ amount: 1 });
    await log.append('s', 0, [line]);
    await expect(log.append('s', 0, [line.replace('"amount":1', '"amount":2')])).rejects.toThrow(RevisionConflict);
  });
});

describeWith('prlimit', 'the SQLite log, with a limit on file size', () => {
  it('says that it is full, can still be read, and takes the same append once there is room', async () => {
    const dataDir = tempDir();
    const writer = inAnotherProcess(
      `const log = await lib.openEventLog({ dataDir: ${JSON.stringify(dataDir)} });
       const line = (n) => JSON.stringify({ id: crypto.randomUUID(), type: 'Noted', n, pad: 'x'.repeat(50_000) });
       let n = 0, next, error;
       while (!error) await log.append('s', n, (next = [line(n)])).then(() => n++, (thrown) => (error = thrown));
       console.log(JSON.stringify({ code: error.code, acknowledged: n, length: await log.length('s') }));
       await new Promise((resolve) => process.stdin.once('data', resolve));
       await log.append('s', n, next);
       console.log('written');`,
      { prefix: ['prlimit', '--fsize=500000:unlimited'] },
    );
    const { code, acknowledged, length } = JSON.parse(await writer.next());
    expect([code, length]).toEqual(['STORE_FULL', acknowledged]);
    expect(acknowledged).toBeGreaterThan(0);

    execFileSync('prlimit', [`--pid=${writer.child.pid}`, '--fsize=unlimited']);
    writer.child.stdin.write('\n');
    expect(await writer.next()).toBe('written');
    await writer.kill();
    const numbers = (await readAll(await open({ dataDir }), 's')).map((line) => JSON.parse(line).n);
    expect(numbers).toEqual([...Array(acknowledged + 1).keys()]);
  });
});
