import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Webhook } from 'standardwebhooks';
import { parse } from 'yaml';
import { startControlPlane } from '../support/control-plane.js';
import { ROOT, waitUntil } from '../support/processes.js';
import { startReceiver } from './receiver.js';

const SECRET = `whsec_${randomBytes(32).toString('base64')}`;
let receiver, plane;

beforeAll(async () => {
  receiver = await startReceiver();
  const webhook = { url: '${HOOK_URL}', secret: '${HOOK_SECRET}', afterMs: 0, intervalMs: 40, timeoutMs: 1500 };
  const env = { HOOK_URL: `${receiver.url.replace('//', '//ops:pa%40ss@')}/hook?key=k3y`, HOOK_SECRET: `${SECRET}\n` };
  plane = await startControlPlane({ config: { webhook }, env });
});

const post = (path, body = {}) => plane.api('POST', path, body);
const scrape = async () => (await (await fetch(`${plane.url}/metrics`)).text()).split('\n');
const valueOf = (lines, series) => Number(lines.find((line) => line.startsWith(`${series} `))?.split(' ')[1]);
const verified = ({ body, headers }) => new Webhook(SECRET).verify(body, headers);
const delivered = (from = 0) => receiver.requests.slice(from).filter(({ status }) => status === 200);
const itemsIn = (requests) => requests.flatMap((request) => verified(request).data.items);
const MISSED = 'handback_last_drain_trouble_timestamp_seconds{pool="default",trouble="deadline-missed"}';

it('tells the webhook of an effect that needs a person, trying again until it is heard', async () => {
  receiver.answers.push(500, 307, 'hang');
  const { workerId } = await post('/workers', { name: 'w', runTypes: ['job'], leaseMs: 60_000 });
  await post('/runs', { type: 'job', runId: 'run-1', input: 'card-4242' });
  const [{ token, traceparent }] = (await post(`/workers/${workerId}/claims`)).claims;
  const intent = { token, name: 'pay', type: 'bank.pay', input: 'card-4242', manualCheck: 'Ask the bank.' };
  const { key } = await post('/runs/run-1/effects', intent);
  await post(`/workers/${workerId}/drain`, { deadlineMs: 0 });

  const [request] = await waitUntil('a delivery', () => delivered().length > 0 && delivered());
  const item = { id: expect.stringMatching(/^att_/), reason: 'no-lookup', runId: 'run-1', key, attempt: 1 };
  expect(verified(request)).toEqual({
    type: 'attention.needed',
    timestamp: expect.any(String),
    data: {
      pool: 'default',
      remaining: 0,
      items: [{ ...item, detail: expect.any(String), since: expect.any(String), manualCheck: 'Ask the bank.' }],
    },
  });
  const tries = receiver.requests.map(({ path, headers, body }) => [path, headers['webhook-id'], String(body)]);
  expect(tries).toEqual(Array(4).fill(['/hook?key=k3y', request.headers['webhook-id'], String(request.body)]));
  expect(receiver.requests[2].atMs - receiver.requests[1].atMs).toBeGreaterThan(150);
  expect(request.headers.authorization).toBe(`Basic ${btoa('ops:pa@ss')}`);
  expect(plane.logs.flatMap(({ failure }) => failure ?? [])).toEqual(['HTTP 500', 'HTTP 307', 'TIMEOUT']);
  expect(plane.process.stdout + plane.process.stderr).not.toMatch(/k3y|pa%40ss|pa@ss|whsec/);
  // Nothing has asked for traces.
  expect(traceparent).toBeUndefined();
});

it('counts what waits, and serves every series that an alert rule names', async () => {
  for (const runId of ['a', 'b', 'c']) await post('/runs', { type: 'orphan', runId });
  const lines = await scrape();
  expect(lines).toEqual(
    expect.arrayContaining([
      'handback_ready 1',
      'handback_pool_writable{pool="default"} 1',
      'handback_runs{pool="default",state="PENDING"} 3',
      'handback_runs{pool="default",state="WAITING"} 1',
      'handback_attention_items{pool="default",reason="no-worker"} 3',
      'handback_drain_duration_seconds_count{pool="default"} 1',
      'handback_webhook_requests_total{result="failed"} 3',
    ]),
  );

  const { groups } = parse(readFileSync(join(ROOT, 'deploy/prometheus/alerts.yaml'), 'utf8'));
  const selectors = groups.flatMap(({ rules }) =>
    rules.flatMap(({ expr }) => [...expr.matchAll(/(handback_\w+)(?:\{(\w+)=~?"(.+?)"\})?/g)]),
  );
  const wanted = selectors.flatMap(([, name, label, values]) =>
    label ? values.split('|').map((value) => `^${name}\\{.*\\b${label}="${value}"`) : `^${name}[{ ]`,
  );
  expect(wanted.length).toBeGreaterThan(10);
  expect(wanted.filter((pattern) => !lines.some((line) => new RegExp(pattern).test(line)))).toEqual([]);
});

it('after a kill, still shows the missed deadline, and sends what is open under the same ids', async () => {
  await waitUntil('the stranded runs to be told', () => itemsIn(delivered()).length === 2);
  const before = itemsIn(delivered()).map(({ id }) => id);
  const [drain] = await plane.list('/drains');
  expect(valueOf(await scrape(), MISSED)).toBe(Date.parse(drain.drain_deadline_at) / 1000);
  await plane.kill();
  const from = receiver.requests.length;
  await plane.start();

  await waitUntil('a delivery', () => delivered(from).length > 0);
  expect(itemsIn(delivered(from))).toMatchObject([{ id: before[0] }, { id: before[1], reason: 'no-worker', runs: 3 }]);
  expect(await waitUntil('the gauge', async () => valueOf(await scrape(), MISSED))).toBe(
    Date.parse(drain.drain_deadline_at) / 1000,
  );
});
