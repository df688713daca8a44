import { once } from 'node:events';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { shareControlPlane } from '../e2e/stage.js';
import { ROOT, startProgram } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { saying, startModel } from './model.js';

const test = shareControlPlane();
const TICKET = { orderId: 'A-17', cents: 2400 };
const CLEAN = { code: 0, signal: null };

/** The counting provider, behind the routes of the quickstart's. */
async function asPayments(provider) {
  async function forward(request, response) {
    const { method, url, headers } = request;
    const post = method === 'POST' && {
      body: await buffer(request),
      headers: { 'idempotency-key': headers['idempotency-key'] },
    };
    const answer = await fetch(provider.url + url.replace('/refunds', '/effects'), { method, ...post });
    const body = await answer.json();
    response.writeHead(answer.status).end(JSON.stringify(body.items ?? body));
  }
  const server = createServer((request, response) => forward(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${server.address().port}`;
}

const withPython = (title, play) =>
  test(title, async (stage) => {
    const started = [];
    const env = {
      HANDBACK_URL: stage.controlPlane.url,
      HANDBACK_POOL: stage.pool,
      PAYMENTS_URL: await asPayments(stage.provider),
      MODEL: '',
    };
    // -S leaves out every installed package.
    const args = ['-S', '-B', join(ROOT, 'examples/python-worker/worker.py')];
    const start = (more) => started[started.push(startProgram('python3', args, { env: { ...env, ...more } })) - 1];
    /** A worker whose run's refund has been applied, and not answered. */
    async function startMidCall(more) {
      const call = stage.provider.holdAfterApplying();
      const worker = start(more);
      const runId = await stage.submit('support', TICKET, { runId: 'tickets/1 ü' });
      const { key } = await call.reached();
      const { workerId } = await stage.client.status(runId);
      return { worker, runId, key, call, path: `/workers/${workerId}` };
    }
    await play({ stage, start, startMidCall }).finally(() => Promise.all(started.map((it) => it.kill())));
  });

describeWith('python3', 'the Python worker', () => {
  withPython(
    'heartbeats through a drain that outlasts its lease, records the outcome, and hands the run back',
    async ({ stage, start, startMidCall }) => {
      const { worker, runId, call, path } = await startMidCall({ LEASE_MS: '2000' });
      worker.signal('SIGTERM');
      await stage.waitFor(path, 'DRAINING');
      await sleep(3000);
      call.release();
      expect(await worker.waitForExit()).toEqual(CLEAN);
      expect(await stage.get(path)).toMatchObject({
        state: 'STOPPED',
        lost: false,
        drain: { unknown_count: 0, handedBack: 1 },
      });

      start();
      expect(await stage.result(runId)).toMatch('"id": "id-1"');
      expect(stage.provider.requests).toHaveLength(1);
    },
  );

  withPython(
    'leaves a call UNKNOWN at the deadline, and its successor looks it up',
    async ({ stage, start, startMidCall }) => {
      const { worker, runId, key } = await startMidCall({ DRAIN_MS: '1000' });
      await worker.stop();
      await stage.waitFor(`/effects/${key}`, 'UNKNOWN');
      start();
      expect(await stage.result(runId)).toMatch('"id": "id-1"');
      expect(stage.provider.lookups).toMatchObject([{ key }]);
      expect(stage.provider.requests).toHaveLength(1);
    },
  );

  withPython('wakes from a freeze to find itself lost, and registers again', async ({ stage, startMidCall }) => {
    const { worker, runId, call, path } = await startMidCall({ LEASE_MS: '2000' });
    worker.freeze();
    await stage.waitFor(path, ({ lost }) => lost);
    call.release();
    worker.thaw();
    expect(await stage.result(runId)).toMatch('"id": "id-1"');
    expect(stage.provider.requests).toHaveLength(1);
  });

  withPython(
    'idles when an operator drains it, and fails its exit when it cannot reach the control plane',
    async ({ stage, startMidCall }) => {
      const proxy = await startTcpProxy(stage.controlPlane.httpPort);
      const { worker, call, path } = await startMidCall({
        HANDBACK_URL: `http://127.0.0.1:${proxy.port}`,
        DRAIN_MS: '200',
      });
      await stage.post(`${path}/drain`, { deadlineMs: 60_000 });
      call.release();
      await stage.waitFor(path, 'QUIESCED');
      await proxy.close();
      await worker.waitForLine('does not answer');
      expect(await worker.stop()).toEqual({ code: 1, signal: null });
      expect(worker.stderr).toMatch('The drain was not confirmed');
    },
  );

  withPython(
    'takes its model from the environment, and shows it a refusal but not a lost answer',
    async ({ stage, start }) => {
      const model = await startModel(
        saying({
          calls: [
            ['refund', { cents: -1 }],
            ['refund', TICKET],
          ],
        }),
      );
      stage.provider.refuse(422);
      stage.provider.resetAfterApplying();
      start({ MODEL: 'stand-in', OPENAI_API_KEY: 'none', OPENAI_BASE_URL: model.url });
      expect(await stage.run('support', TICKET)).toBe('Done.');
      expect(model.results()).toEqual(['Refused with 422', '"id": "id-1"'].map(expect.stringMatching));
      expect(model.turns()).toEqual([1, 2]);
      expect(stage.provider.applied).toHaveLength(1);
    },
  );
});
