import { createServer } from 'node:http';
import Database from 'better-sqlite3';
import { Guard, sqliteRecords } from 'handback/guard';
import { startControlPlane } from '../support/control-plane.js';
import { runHandback, waitUntil } from '../support/processes.js';
import { startReceiver } from '../telemetry/receiver.js';
import { playWorker } from './attempts.js';
import { listen } from './frameworks.js';

let plane, receiver, tool, yesMan, wirings, wiring;
let handled = 0;
const requests = [];
const held = [];
let stoppedWorker;

beforeAll(async () => {
  tool = await listen(
    createServer((request, response) => {
      requests.push(request);
      wirings[wiring](request, response, () => response.end(String(++handled)));
    }),
  );
  yesMan = await listen(createServer((_, response) => response.end('{"leftMs":1000}')));
  const billing = {
    baseUrl: new URL(tool.url).origin,
    guard: '/refunds',
    headers: { authorization: 'Bearer tool-secret' },
  };
  receiver = await startReceiver();
  const webhook = { url: receiver.url, secret: btoa('s'.repeat(32)), intervalMs: 50 };
  plane = await startControlPlane({ config: { providers: { billing }, webhook } });
  const guardFor = (url) => new Guard({ url, records: sqliteRecords(new Database(':memory:')) }).express;
  wirings = {
    right: guardFor(plane.url),
    wrongCheck: guardFor(yesMan.url),
    noGuard: (_, response) => response.end('ok'),
    down: (request) => request.socket.destroy(),
    hung() {},
    held: (_, response) => held.push(response),
  };
});
beforeEach(() => {
  wiring = 'right';
  requests.length = 0;
});
afterAll(() => [tool, yesMan].forEach((it) => it.close()));

const drain = ({ workerId }, ...flags) =>
  runHandback(['drain', workerId, '--wait', '--deadline', '0s', '--url', plane.url, ...flags]);
const recordOf = async ({ workerId }) => (await plane.list('/drains')).find((it) => it.workerId === workerId);
const checked = (worker) =>
  waitUntil('the probes', async () => {
    const record = await recordOf(worker);
    return record.probes[0].result !== 'pending' && record;
  });

const toldOf = ({ runId }) =>
  receiver.requests.flatMap(({ body }) => JSON.parse(body).data.items).filter((item) => item.runId === runId);
const listedOf = async ({ runId }) =>
  (await plane.list('/attention')).filter((item) => item.runId === runId && item.reason === 'fence-accepted');

/** A worker that holds one claim, whose effect is over. */
async function workerWithClaim() {
  const worker = await playWorker(plane);
  const attempt = await worker.begin();
  await attempt.report('succeeded');
  return { ...worker, ...attempt };
}

it('records that the guard and the gateway refuse the old token, and counts no rejection', async () => {
  const worker = await workerWithClaim();
  const { code, stdout } = await drain(worker);
  expect([code, stdout]).toEqual([
    0,
    expect.stringMatching(/billing refused 1 old token\.\s+gateway refused 1 old token/),
  ]);
  const refused = { result: 'refused', tokens: [worker.token] };
  expect(await recordOf(worker)).toMatchObject({
    stale_claim_rejections: 0,
    probes: [
      { tool: 'billing', ...refused },
      { tool: 'gateway', ...refused },
    ],
  });
  expect(requests).toMatchObject([
    { method: 'GET', headers: { 'idempotency-key': worker.key, authorization: 'Bearer tool-secret' } },
  ]);
  expect(handled).toBe(0);

  const real = await plane.request('POST', `/effects/${worker.key}/admit`, { token: worker.token, attempt: 1 });
  expect([real.body.code, (await recordOf(worker)).stale_claim_rejections]).toEqual(['STALE_TOKEN', 1]);
});

it.each(['wrongCheck', 'noGuard'])('raises the alarm for a miswired tool: %s', async (name) => {
  wiring = name;
  const worker = await workerWithClaim();
  const { code, stdout } = await drain(worker);
  expect([code, stdout, handled]).toEqual([7, expect.stringContaining('billing ACCEPTED an old token'), 0]);
  await plane.process.waitForLog(
    (it) => it.workerId === worker.workerId && it.msg === 'a fenced tool accepted an old token',
  );
  expect(await plane.list('/attention')).toContainEqual(
    expect.objectContaining({ reason: 'fence-accepted', runId: worker.runId }),
  );
  expect(await (await fetch(`${plane.url}/metrics`)).text()).toContain(
    'handback_fence_probes_total{tool="billing",result="accepted"}',
  );
});

it('lists an accepted token and tells the webhook, though its worker had stopped by then', async () => {
  wiring = 'held';
  stoppedWorker = await workerWithClaim();
  await plane.api('POST', `/workers/${stoppedWorker.workerId}/drain`, { deadlineMs: 0 });
  await plane.api('POST', `/workers/${stoppedWorker.workerId}/stop`);
  (await waitUntil('the probe to arrive', () => held.pop())).end('ok');
  await waitUntil('the webhook', () => toldOf(stoppedWorker).length);
  expect(toldOf(stoppedWorker)).toMatchObject([
    { reason: 'fence-accepted', detail: expect.stringContaining('billing') },
  ]);
  expect(await listedOf(stoppedWorker)).toMatchObject([
    { reason: 'fence-accepted', detail: expect.stringContaining('billing. The worker has stopped.') },
  ]);
  const { stdout } = await runHandback(['unknown', '--url', plane.url]);
  expect(stdout).toContain(`fence-accepted: run ${stoppedWorker.runId}`);
  expect(stdout).not.toMatch(/guard is wired there.\n +to cancel/);
});

it('says that a tool could not be reached', async () => {
  wiring = 'down';
  const { code, stdout } = await drain(await workerWithClaim(), '--json');
  expect(code).toBe(6);
  expect(JSON.parse(stdout).items[0].probes).toMatchObject([{ result: 'unreachable' }, { result: 'refused' }]);
});

it('presents the last 16 tokens of a drain, or the latest of an idle worker, or none', async () => {
  const [busy, idle, unused] = [await playWorker(plane), await workerWithClaim(), await playWorker(plane)];
  const tokens = [];
  while (tokens.length < 18) tokens.push((await busy.claim()).token);
  await plane.api('POST', `/runs/${idle.runId}/complete`, { token: idle.token });
  for (const { workerId } of [busy, idle, unused])
    await plane.api('POST', `/workers/${workerId}/drain`, { deadlineMs: 0 });
  expect((await checked(busy)).probes[0]).toMatchObject({ result: 'refused', tokens: tokens.slice(2) });
  expect((await checked(idle)).probes[0]).toMatchObject({ result: 'refused', tokens: [idle.token] });
  expect((await recordOf(unused)).probes).toEqual([]);
});

it('probes after a restart what it had not recorded, and nothing else, and tells the webhook again', async () => {
  wiring = 'hung';
  const worker = await workerWithClaim();
  await plane.api('POST', `/workers/${worker.workerId}/drain`, { deadlineMs: 0 });
  await plane.api('POST', `/workers/${worker.workerId}/stop`);
  await waitUntil('the probe to arrive', () => requests.length);
  expect((await recordOf(worker)).probes).toMatchObject([{ result: 'pending' }, { result: 'pending' }]);
  await plane.kill();
  wiring = 'right';
  await plane.start();
  expect(await listedOf(stoppedWorker)).toHaveLength(1);
  expect((await checked(worker)).probes).toMatchObject([{ result: 'refused' }, { result: 'refused' }]);
  expect(new Set(requests.map(({ headers }) => headers['idempotency-key']))).toEqual(new Set([worker.key]));
  const [before, after] = await waitUntil(
    'the webhook',
    () => toldOf(stoppedWorker).length > 1 && toldOf(stoppedWorker),
  );
  expect(after).toEqual(before);
});
