import { once } from 'node:events';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { Client } from 'handback/client';
import { openEventLog } from '#event-log';
import { startControlPlane } from '../../../test/support/control-plane.js';
import { startHandback, tempDir } from '../../../test/support/processes.js';
import { verifyStore } from '../../../test/support/verify.js';
import { failure, usePool } from './helpers.js';

/** More than a page. */
const RUNS = 2510;
const AWKWARD = 'é\u2028\u001b[2J';

let controlPlane, pool, exported, lines;
beforeAll(async () => {
  controlPlane = await startControlPlane();
  pool = usePool(controlPlane, 'audited');
  await pool.intend(await pool.claim(await pool.register('worker'), 'run', AWKWARD));
  const client = new Client({ address: controlPlane.address, pool: 'audited' });
  await Promise.all(Array.from({ length: RUNS }, () => client.submit('other')));
  exported = (await pool.cli(['export'])).stdout;
  lines = exported.trimEnd().split('\n');
});

function fileOf(content) {
  const file = join(tempDir(), 'events.jsonl');
  writeFileSync(file, content);
  return file;
}

const verifyFile = (content, ...flags) => pool.cli(['verify', '--file', fileOf(content), ...flags]);
const doctored = () => lines.map((line) => line.replace(/("EffectIntended".*"token":)1/, '$17'));

describe('handback export', () => {
  it('writes every event with its revision, as inert text', async () => {
    expect(lines.map((line) => JSON.parse(line))).toEqual(await controlPlane.list('/events', { pool: 'audited' }));
    expect(JSON.parse(lines.at(-1)).revision).toBe(RUNS + 5);
    expect(exported).not.toContain('\u2028');
  });

  it('writes a new file, and overwrites none', async () => {
    const file = join(tempDir(), 'out.jsonl');
    expect(await pool.json(['export', '--file', file])).toEqual({ file, pool: 'audited', events: lines.length });
    expect(await pool.cli(['export', '--file', file])).toEqual(failure(1, 'FILE_EXISTS'));
    expect(readFileSync(file, 'utf8')).toBe(exported);
  });

  it('leaves no file when it fails', async () => {
    const folder = tempDir();
    expect(await pool.cli(['export', '--pool', 'typo', '--file', join(folder, 'x')])).toEqual(failure(1, 'NO_EVENTS'));
    expect(await pool.cli(['export', '--file', join(folder, 'no', 'x')])).toEqual(failure(1, 'FILE_UNWRITABLE'));
    const noToken = ['--access-token-file', join(folder, 'token'), '--file', join(folder, 'x')];
    expect(await pool.cli(['export', ...noToken])).toEqual(failure(1, 'INVALID_OPTION', 'access token file'));
    expect(readdirSync(folder)).toEqual([]);
  });

  it.each(['SIGINT', 'SIGTERM'])('leaves no file on %s, and dies of it', async (signal) => {
    const folder = tempDir();
    const silent = createServer().listen(0, '127.0.0.1').unref();
    await once(silent, 'listening');
    const url = `http://127.0.0.1:${silent.address().port}`;
    const exporting = startHandback(['export', '--url', url, '--file', join(folder, 'x')]);
    await once(silent, 'request');
    expect(readdirSync(folder)).toEqual([expect.stringMatching(/\.partial$/)]);
    exporting.child.kill(signal);
    expect([await exporting.waitForExit(), readdirSync(folder)]).toEqual([{ code: null, signal }, []]);
    silent.close();
  });
});

describe('handback verify', () => {
  it('passes a live pool, and says what a log cannot show', async () => {
    const { code, stdout } = await pool.cli(['verify']);
    expect(code).toBe(0);
    expect(stdout).toMatch(/^These promises hold over the 2,516 events of pool audited:[^]*cannot show/);
  });

  it('reads a BOM, CRLF, blank lines and a raw line separator cleanly', async () => {
    const input = `\ufeff${lines.join('\r\n \r\n').replace('\\u2028', '\u2028')}`;
    expect(await pool.json(['verify', '--file', '-'], { input })).toMatchObject({ ok: true, events: lines.length });
  });

  it('names the first event that breaks a promise', async () => {
    const text = await verifyFile(doctored().join('\n'));
    expect(text.code).toBe(1);
    expect(text.stdout).toMatch(/^Revision 5 \(EffectIntended\) breaks the promise "fence"\. Token 7 acted on run/);
    const json = await verifyFile(lines.toSpliced(9, 1).join('\n'), '--json');
    expect(json.code).toBe(1);
    expect(JSON.parse(json.stdout)).toMatchObject({ ok: false, broken: { promise: 'whole-log', revision: 10 } });
  });

  it.each([
    ['a line cut short', () => `${lines[0]}\n\n${lines[1].slice(0, 30)}`, 'INVALID_EXPORT', 'Line 3 .* not JSON'],
    ['other JSON', () => `${lines[0]}\n{"id": 1}`, 'INVALID_EXPORT', 'Line 2 .* "revision"'],
    ['UTF-16', () => Buffer.from(`\ufeff${lines[0]}`, 'utf16le'), 'INVALID_EXPORT', 'UTF-16'],
    ['nothing', () => '\n', 'NO_EVENTS', ''],
  ])('refuses a file with %s', async (_what, content, code, pattern) => {
    expect(await verifyFile(content())).toEqual(failure(1, code, pattern));
  });

  it('does not pass a pool or a file that is not there', async () => {
    expect(await pool.cli(['verify', '--pool', 'typo'])).toEqual(failure(1, 'NO_EVENTS'));
    expect(await pool.cli(['verify', '--file', join(tempDir(), 'x')])).toEqual(failure(1, 'FILE_UNREADABLE'));
  });
});

describe('the check that ends every test file', () => {
  it('reads the store of a control plane, and fails on a broken promise in any pool', async () => {
    await controlPlane.kill();
    await verifyStore(controlPlane);
    const dataDir = tempDir();
    const log = await openEventLog({ dataDir });
    await log.append('pools', 0, [JSON.stringify({ id: crypto.randomUUID(), type: 'PoolListed', pool: 'bad' })]);
    await log.append('pool-bad', 0, doctored().slice(0, 6));
    await log.close();
    await expect(verifyStore({ dataDir })).rejects.toThrow('Pool bad: Revision 5');
    writeFileSync(join(dataDir, 'events.db'), 'ruined'.repeat(1000));
    await expect(verifyStore({ dataDir })).rejects.toMatchObject({ code: 'STORE_NOT_A_LOG' });
  });
});
