import { randomBytes } from 'node:crypto';
import { EventStoreDBClient } from '@eventstore/db-client';
import { Client } from 'handback/client';
import { MAX_PAYLOAD_BYTES } from '#protocol';
import { startControlPlane } from '../../support/control-plane.js';
import { anyEsdb, startEsdb } from '../../support/esdb.js';
import { cleanUp, waitUntil } from '../../support/processes.js';
import { describeWithEsdb, describeWithOwnEsdb } from '../../support/programs.js';
import { expectNoHarmFrom } from './load.js';
import { readinessOf, startPair } from './replicas.js';

let server;
afterEach(cleanUp);

describeWithEsdb('control planes on EventStoreDB', () => {
  beforeAll(async () => (server = await anyEsdb()));
  afterAll(() => server?.stop());

  async function readOfficially(stream) {
    const client = EventStoreDBClient.connectionString(server.url);
    const events = [];
    try {
      for await (const { event } of client.readStream(stream)) events.push(event);
    } finally {
      await client.dispose();
    }
    return events;
  }

  it('take 8 MiB through one replica and give it back through the other, with no payload in the event', async () => {
    const [writer, standby] = await startPair({ store: server.url });
    const [viaHttp, viaSdk] = [1, 2].map(() => randomBytes(MAX_PAYLOAD_BYTES / 2 - 1).toString('hex'));
    const [throughWriter, throughStandby] = [writer, standby].map(({ address }) => new Client({ address }));
    await standby.api('POST', '/runs', { type: 'large', runId: 'http', input: viaHttp });
    await throughWriter.submit('large', viaSdk, { runId: 'sdk' });
    // A failed `toBe` would print both strings.
    expect((await throughWriter.status('http')).input === viaHttp).toBe(true);
    expect((await standby.api('GET', '/runs/sdk')).input === viaSdk).toBe(true);
    await writer.kill();
    expect((await throughStandby.status('sdk')).input === viaSdk).toBe(true);

    const events = await readOfficially(`${writer.namespace}-pool-default`);
    const inputs = events.flatMap(({ data }) => (data.runType === 'large' ? [data.input] : []));
    expect(inputs).toEqual(Array(2).fill({ blob: expect.any(String), bytes: MAX_PAYLOAD_BYTES }));
  });

  it("write events that the server's own client reads, with type, correlation and causation", async () => {
    const plane = await startControlPlane({ store: server.url });
    const { workerId } = await plane.api('POST', '/workers', { name: 'worker', runTypes: ['job'] });
    await plane.api('POST', '/runs', { type: 'job', runId: 'run-1', input: { amount: 5 } });
    await plane.api('POST', `/workers/${workerId}/claims`, {});
    await plane.api('POST', '/runs/run-1/cancel', {});

    const events = await readOfficially(`${plane.namespace}-pool-default`);
    const byType = Object.fromEntries(events.map((event) => [event.type, event]));
    const { WorkerRegistered, RunSubmitted, ClaimEnded, RunCancelled } = byType;
    for (const { id, type, isJson, data, metadata } of events) {
      expect({ isJson, data, metadata }).toMatchObject({ isJson: true, data: { id, type }, metadata: { type } });
    }
    expect(RunSubmitted.data.input.json).toEqual({ amount: 5 });
    expect(WorkerRegistered.metadata.$correlationId).toBe(workerId);
    expect(RunSubmitted.metadata).toMatchObject({ $correlationId: 'run-1', $causationId: RunSubmitted.id });
    expect(RunCancelled.metadata).toMatchObject({ $correlationId: 'run-1', $causationId: ClaimEnded.id });
  });

  it('rebuild an empty disk from the store, showing progress, and are not ready before', async () => {
    const RUNS = 30_000;
    const first = await startControlPlane({ store: server.url });
    const client = new Client({ address: first.address });
    for (let from = 0; from < RUNS; from += 1000) {
      await Promise.all(Array.from({ length: 1000 }, (_, n) => client.submit('job', n, { runId: `run-${from + n}` })));
    }
    await client.cancel('run-0');
    await first.kill();

    const fresh = await startControlPlane({ store: server.url, namespace: first.namespace, ready: false });
    const seen = [];
    await waitUntil('the replica to be ready', async () => seen[seen.push(await readinessOf(fresh)) - 1].ready, {
      timeoutMs: 90_000,
    });
    const loading = seen.filter(({ pools }) => pools[0]?.role === 'loading');
    expect(new Set(loading.map(({ status }) => status))).toEqual(new Set([503]));
    expect(loading.some(({ pools: [{ done, total }] }) => done > 0 && done < total && total > RUNS)).toBe(true);
    expect(await fresh.api('GET', '/runs/run-0')).toMatchObject({ state: 'CANCELLED' });
    expect(await fresh.api('GET', `/runs/run-${RUNS - 1}`)).toMatchObject({ state: 'PENDING', input: 999 });
  });
});

describeWithOwnEsdb('control planes on EventStoreDB with TLS and credentials', () => {
  beforeAll(async () => (server = await startEsdb({ tls: true })));
  afterAll(() => server?.stop());

  async function expectNoSecret(replica, password) {
    const shown = [replica.process.stdout, replica.process.stderr];
    for (const path of ['/readyz', '/metrics', '/v1/pools/default/runs']) {
      shown.push(await (await fetch(replica.url + path)).text());
    }
    expect(shown.join('\n')).toContain(`127.0.0.1:${server.port}`);
    for (const secret of [password, btoa(`admin:${password}`)]) expect(shown.join('\n')).not.toContain(secret);
  }

  it('work through a restart of the server, and log no password', async () => {
    const replicas = await startPair({ store: server.url, args: ['--log-level', 'trace'] });
    await expectNoHarmFrom(replicas, () => server.restart());
    for (const replica of replicas) await expectNoSecret(replica, 'changeit');
  });

  it('name a wrong password as the cause, without showing it', async () => {
    const plane = await startControlPlane({ store: server.url.replace('changeit', 'mistyped'), ready: false });
    plane.store = server.url;
    await waitUntil('the cause to be shown', async () => /denied access/.test((await readinessOf(plane)).reason));
    const answer = await plane.request('POST', '/runs', { type: 'job' });
    expect(answer).toMatchObject({ status: 503, body: { code: 'STORE_ACCESS_DENIED' } });
    await expectNoSecret(plane, 'mistyped');
  });
});
