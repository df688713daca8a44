import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { Client } from '#client';
import { freePort, startControlPlane } from '../../../test/support/control-plane.js';
import { HANDBACK, runHandback, startHandback, startProgram, tempDir } from '../../../test/support/processes.js';
import { failure, usePool } from './helpers.js';

let controlPlane;
let pools = 0;
beforeAll(async () => void (controlPlane = await startControlPlane()));
const newPool = () => usePool(controlPlane, `pool-${++pools}`);

/** Runs a line that the command printed, as a person would paste it. */
async function paste(line) {
  const env = { NODE: process.execPath, MAIN: HANDBACK };
  const shell = startProgram('sh', ['-c', `handback() { "$NODE" "$MAIN" "$@"; }; ${line}`], { env });
  return { ...(await shell.waitForExit()), stdout: shell.stdout, stderr: shell.stderr };
}

describe('submit', () => {
  it('takes its input from a flag, a file as Notepad saves it, or standard input', async () => {
    const { api, cli, json } = newPool();
    const file = join(tempDir(), 'ticket.json');
    writeFileSync(file, '\ufeff{\r\n  "name": "Zoë"\r\n}\r\n\r\n');
    const [flag, saved] = await Promise.all([
      cli(['submit', 'job', '--input', '{"name":"Zoë"}']),
      json(['submit', 'job', '--input-file', file]),
      json(['submit', 'job', '--input-file', '-', '--run-id', 'a/b ?c'], { input: '{"name":"Zoë"}' }),
    ]);
    for (const runId of [flag.stdout.trim(), saved.runId, 'a/b ?c']) {
      expect((await api('GET', `/runs/${encodeURIComponent(runId)}`)).input).toEqual({ name: 'Zoë' });
    }
  });

  it('names what is wrong with an input, and submits nothing', async () => {
    const { api, cli } = newPool();
    const file = join(tempDir(), 'utf16.json');
    writeFileSync(file, '\ufeff{}', 'utf16le');
    const results = await Promise.all([
      cli(['submit', 'job', '--input', '{name:\n1}']),
      cli(['submit', 'job', '--input-file', file]),
      cli(['submit', 'job', '--input-file', `${file}.missing`]),
      cli(['submit', 'job', '--input-file', '-'], { input: JSON.stringify('x'.repeat(9 * 2 ** 20)) }),
    ]);
    expect(results).toEqual([
      failure(2, 'INVALID_JSON', '--input is not JSON'),
      failure(2, 'INVALID_JSON', 'Save it as UTF-8'),
      failure(1, 'FILE_UNREADABLE', 'ENOENT'),
      failure(1, 'PAYLOAD_TOO_LARGE'),
    ]);
    expect((await api('GET', '/runs')).items).toEqual([]);
  });

  it('waits for the output through a restart of the control plane', async () => {
    const { api, env, register } = newPool();
    const waiting = startHandback(['submit', 'job', '--run-id', 'r', '--wait'], { env });
    await waiting.waitForLine('Waiting for run r');
    await controlPlane.restart();
    const [{ token }] = (await api('POST', `/workers/${await register('w')}/claims`, {})).claims;
    await api('POST', '/runs/r/complete', { token, output: { ok: '\x9b' } });
    expect((await waiting.waitForExit()).code).toBe(0);
    expect(waiting.stdout).toBe('{\n  "ok": "\\u009b"\n}\n');
  });

  it('exits with 5 when the run that it waits for is cancelled', async () => {
    const { env, cli } = newPool();
    const waiting = startHandback(['submit', 'job', '--run-id', 'r', '--wait'], { env });
    await waiting.waitForLine('Waiting for run r');
    expect((await cli(['cancel', 'r', '--reason', 'not wanted'])).stdout).toBe('Run r is CANCELLED.\n');
    expect((await waiting.waitForExit()).code).toBe(5);
    expect(waiting.lines.at(-1)).toMatch(/^handback: RUN_CANCELLED: .*not wanted/);
  });
});

describe('runs', () => {
  it('pages up to its limit, filters by state, and is quiet when its reader leaves', async () => {
    const { api, env, cli, json } = newPool();
    const client = new Client({ address: controlPlane.address, pool: env.HANDBACK_POOL });
    await Promise.all(Array.from({ length: 1050 }, () => client.submit('job')));
    client.close();
    await api('POST', '/runs', { type: 'job', runId: 'last' });
    await api('POST', '/runs/last/cancel', {});
    const unread = startHandback(['runs', '--limit', '2000'], { env });
    unread.child.stdout.destroy();
    const [most, all, cancelled] = await Promise.all([
      cli(['runs', '--limit', '1050']),
      json(['runs', '--limit', '1051']),
      cli(['runs', '--state', 'cancelled']),
    ]);
    expect(most.stdout.trim().split('\n')).toHaveLength(1 + 1050);
    const [, next] = /Raise --limit, or go on with --after (\S+)/.exec(most.stderr);
    expect(await json(['runs', '--after', next])).toEqual({ items: [all.items.at(-1)], more: false });
    expect([new Set(all.items.map(({ runId }) => runId)).size, all.more]).toEqual([1051, false]);
    expect(cancelled.stdout).toMatch(/^RUN +TYPE +STATE .*\nlast +job +CANCELLED .*\n$/);
    expect([await unread.waitForExit(), unread.stderr]).toEqual([{ code: 0, signal: null }, '']);
  });

  it("shows a run with its effects, and lets none of a user's text steer the terminal", async () => {
    const { api, cli, register, claim, intend } = newPool();
    const run = await claim(await register('w'), 'r', '\x9b31m\u202e');
    const { key } = await intend(run);
    await api('POST', `/effects/${key}/outcome`, {
      token: run.token,
      attempt: 1,
      status: 'succeeded',
      providerId: 're_1',
    });
    await api('POST', '/runs/r/fail', { token: run.token, error: '\x1b[2Jgone\nfake line' });
    const [shown, listed, missing] = await Promise.all([cli(['runs', 'r']), cli(['runs']), cli(['runs', 'no/such'])]);
    expect(shown.stdout).toMatch(new RegExp(`refund +payments.refund +SUCCEEDED +1 +re_1 +${key}`));
    expect(shown.stdout).toContain('"\\u009b31m\\u202e"');
    for (const { stdout } of [shown, listed]) expect(stdout).toContain('\\u001b[2Jgone\\u000afake line');
    expect(missing).toEqual(failure(1, 'RUN_NOT_FOUND'));
  });

  it('signals a run', async () => {
    const { api, cli, register, claim } = newPool();
    const { token } = await claim(await register('w'), 'r');
    expect((await cli(['signal', 'r', 'approval', '--value', '{"by":"ann"}'])).code).toBe(0);
    const wait = await api('POST', '/runs/r/waits', { token, kind: 'signal', name: 'approval' });
    expect(wait).toMatchObject({ ended: 'signalled', value: { by: 'ann' } });
  });
});

describe('workers', () => {
  it('goes on from a cursor across states, even once the worker at the cursor has stopped', async () => {
    const { api, cli, json, register } = newPool();
    const ids = [await register('a'), await register('b'), await register('c')];
    const drain = (workerId) => api('POST', `/workers/${workerId}/drain`, { deadlineMs: 0 });
    const idsOf = (...pages) => pages.flatMap(({ items }) => items.map(({ workerId }) => workerId)).sort();
    await drain(ids[0]);
    const [live, all] = await Promise.all([json(['workers', '--limit', 1]), json(['workers', '--all', '--limit', 1])]);
    await drain(live.items[0].workerId);
    await api('POST', `/workers/${live.items[0].workerId}/stop`);
    const [restOfLive, restOfAll, mixedUp] = await Promise.all([
      json(['workers', '--after', live.next]),
      json(['workers', '--all', '--after', all.next]),
      cli(['workers', '--after', all.next]),
    ]);
    expect([idsOf(live, restOfLive), idsOf(all, restOfAll)]).toEqual([ids.toSorted(), ids.toSorted()]);
    expect(mixedUp).toEqual(failure(2, 'USAGE', '--all'));
  });

  it('shows the four conditions and what blocks them, and stopped workers only with --all', async () => {
    const { api, cli, json, register, claim, intend } = newPool();
    await api('POST', `/workers/${await register('gone')}/stop`, {});
    await register('idle');
    await intend(await claim(await register('busy', { version: 'v1' }), 'r'), { name: 'mail', kind: 'delivery' });
    const [live, all, one] = await Promise.all([
      cli(['workers']),
      json(['workers', '--all']),
      cli(['workers', 'busy']),
    ]);
    expect(live.stdout).toMatch(/busy +v1 +ACCEPTING +\S+ +1 blocking +safe +safe +1 blocking\n/);
    expect(live.stdout).toMatch(/idle +- +ACCEPTING +\S+ +safe +safe +safe +safe\n/);
    for (const { stdout } of [live, one]) expect(stdout).toMatch(/outbound delivery +call mail of run r, for /);
    expect(live.stdout).not.toContain('gone');
    expect(all.items.map(({ name }) => name)).toEqual(['busy', 'idle', 'gone']);
  });
});

describe('drain', () => {
  it('waits for a hand-back, prints the five fields and exits with 0', async () => {
    const { api, env, register, claim } = newPool();
    await api('POST', `/workers/${await register('billing')}/stop`, {});
    const { token } = await claim(await register('billing'), 'r');
    const drain = startHandback(['drain', 'billing', '--deadline', '10m', '--wait'], { env });
    await drain.waitForLine('billing still owns 1 run');
    await api('POST', '/runs/r/hand-back', { token });
    expect((await drain.waitForExit()).code).toBe(0);
    const shown = Object.fromEntries([...drain.stdout.matchAll(/^ {2}(\w+) +(.*)/gm)].map((match) => match.slice(1)));
    expect(shown).toEqual({
      drain_started_at: expect.any(String),
      drain_deadline_at: new Date(Date.parse(shown.drain_started_at) + 600_000).toISOString(),
      quiesced_at: expect.stringMatching(/Z$/),
      unknown_count: '0',
      stale_claim_rejections: '0',
    });
  });

  it('exits with 3 when a call outlasts the deadline', async () => {
    const { cli, register, claim, intend } = newPool();
    const [idle, busy] = [await register('idle'), await register('busy')];
    await intend(await claim(busy, 'r'));
    const { code, stdout } = await cli(['drain', idle, busy, '--deadline', '200ms', '--wait', '--json']);
    expect(code).toBe(3);
    expect(JSON.parse(stdout).items).toMatchObject([{ unknown_count: 0 }, { unknown_count: 1, deadlineReached: true }]);
  });

  it('exits with 4 when the worker is lost', async () => {
    const { cli, register, claim } = newPool();
    const workerId = await register('silent', { leaseMs: 2500 });
    await claim(workerId, 'r');
    const { code, stdout } = await cli(['drain', workerId, '--deadline', '10m', '--wait']);
    expect([code, stdout]).toEqual([4, expect.stringContaining('STOPPED (lost)')]);
  });

  it('drains nobody if one name is unknown or ambiguous, or the deadline has no unit', async () => {
    const { api, cli, register } = newPool();
    await Promise.all(['one', 'twin', 'twin'].map((name) => register(name)));
    const results = await Promise.all(
      [['twin'], ['tiwn'], ['--deadline', '30']].map((it) => cli(['drain', 'one', ...it])),
    );
    expect(results).toEqual([
      failure(1, 'AMBIGUOUS_WORKER', 'w_.*w_'),
      failure(1, 'WORKER_NOT_FOUND'),
      failure(2, 'USAGE', 'with its unit'),
    ]);
    expect((await api('GET', '/drains')).items).toEqual([]);
  });
});

describe('unknown', () => {
  const lose = (api, { token }, { key, attempt }) =>
    api('POST', `/effects/${key}/outcome`, { token, attempt, status: 'unknown', error: 'socket hang up' });

  it('lists an effect with a command that resolves it, and then the conflict with one that dismisses it', async () => {
    const { api, cli, json, register, claim, intend } = newPool();
    const run = await claim(await register('w'), 'r');
    const intent = await intend(run, { manualCheck: 'Open the dashboard.\nSearch for the key.' });
    await lose(api, run, intent);
    await api('POST', '/runs', { type: 'orphan', runId: "-it's odd" });

    const { stdout } = await cli(['unknown']);
    expect(stdout).toMatch(/age +\d.*\n +reason +\w+/);
    expect(stdout).toMatch(/error +socket hang up\n.*evidence +attempt 1: worker says unknown/s);
    expect(stdout).toMatch(/manual check +Open the dashboard.\n +Search for the key.\n/);
    expect(stdout).toMatch(/Also waiting for a person:\n\nno-worker: run -it's odd\n/);
    const [, giveUp] = stdout.match(/to give up +(.*)/);
    expect(await paste(giveUp)).toEqual(failure(2, 'USAGE', '--reason'));
    expect((await paste(giveUp.replace("''", "'Not there'"))).stdout).toBe(`Effect ${intent.key} is FAILED.\n`);
    expect((await paste(stdout.match(/to cancel +(.*)/)[1])).stdout).toBe("Run -it's odd is CANCELLED.\n");
    const { evidence } = await api('GET', `/effects/${intent.key}`);
    expect(evidence.at(-1)).toMatchObject({ operator: userInfo().username, note: 'Not there' });

    await api('POST', `/effects/${intent.key}/outcome`, { token: run.token, attempt: 1, status: 'succeeded' });
    const [, dismiss] = (await cli(['unknown'])).stdout.match(/to dismiss +(.*)/);
    expect((await paste(dismiss.replace("''", 'Reversed'))).code).toBe(0);
    const none = { items: [], more: false };
    expect(await json(['unknown'])).toEqual({ unknown: none, attention: none });
  });

  it('does not let a repeated retry vouch for an attempt that nobody checked', async () => {
    const { api, cli, json, register, claim, intend } = newPool();
    const run = await claim(await register('w'), 'r');
    const { key } = await intend(run);
    await lose(api, run, { key, attempt: 1 });
    const retry = ['resolve', key, '--verdict', 'retry', '--reason', 'Not there'];
    expect(await json(retry)).toEqual({ key, attempt: 1, state: 'RETRYABLE' });
    await lose(api, run, await intend(run));
    expect(await cli(retry)).toEqual(failure(2, 'USAGE', 'attempt 2.*--attempt'));

    const receipt = ['--result', '{"id":7}', '--provider-id', 're_7', '--operator', 'ann'];
    const succeeded = ['resolve', key, '--verdict', 'succeeded', '--attempt', '2', '--reason', 'There'];
    expect(await cli(succeeded)).toEqual(failure(2, 'USAGE', '--result.*or null'));
    await json([...succeeded, ...receipt]);
    const effect = await api('GET', `/effects/${key}`);
    expect(effect).toMatchObject({ state: 'SUCCEEDED', result: { id: 7 }, providerId: 're_7' });
    expect(effect.evidence.at(-1).operator).toBe('ann');
  });
});

describe('a mistake', () => {
  it('is one line, with a code and the next step', async () => {
    const stranger = createServer((_, response) => response.writeHead(404).end('<h1>Not here</h1>'));
    await once(stranger.listen(0, '127.0.0.1'), 'listening');
    const results = await Promise.all([
      runHandback(['workers', '--url', `127.0.0.1:${await freePort()}`]),
      runHandback(['workers', '--url', `http://127.0.0.1:${stranger.address().port}`]),
      runHandback(['workers', '--url', controlPlane.address]),
      runHandback(['wrokers']),
    ]).finally(() => stranger.close());
    expect(results).toEqual([
      failure(1, 'UNREACHABLE', 'handback serve'),
      failure(1, 'NOT_A_CONTROL_PLANE', 'HTTP 404'),
      failure(1, 'NOT_A_CONTROL_PLANE', 'not its gRPC address'),
      failure(2, 'USAGE', 'Did you mean workers'),
    ]);
  });
});
