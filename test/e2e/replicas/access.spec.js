import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import https from 'node:https';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { promisify } from 'node:util';
import { credentials, loadPackageDefinition, Metadata } from '@grpc/grpc-js';
import { loadSync } from '@grpc/proto-loader';
import { Client } from 'handback/client';
import { Worker } from 'handback/worker';
import { deferred } from '#runtime';
import { accessTokenOf, actorsOf, bearer, newCertificate } from '../../support/actors.js';
import { anyEsdb } from '../../support/esdb.js';
import { cleanUp, ROOT } from '../../support/processes.js';
import { describeWithEsdb } from '../../support/programs.js';
import { byRole, startPair } from './replicas.js';

const actors = actorsOf({
  shop: [['submitter']],
  workers: [['worker']],
  alice: [['operator']],
  auditor: [['reader']],
  outsider: [['submitter'], ['elsewhere']],
});

describeWithEsdb('two control planes on EventStoreDB, with access tokens and TLS', () => {
  const closers = [];
  let server, certificate, ca, Handback;

  beforeAll(async () => {
    const includeDirs = [join(ROOT, 'libs/protocol/proto')];
    ({ Handback } = loadPackageDefinition(loadSync('handback/v1/handback.proto', { includeDirs })).handback.v1);
    certificate = newCertificate();
    ca = readFileSync(certificate.tlsCa);
    server = await anyEsdb();
  });
  afterEach(async () => {
    for (const close of closers) await close();
    await cleanUp();
  });
  afterAll(() => server?.stop());

  /** Node's own `fetch` cannot be given an authority. */
  const fetchAs =
    (name) =>
    async (url, { method, headers, body, signal } = {}) => {
      const request = https.request(url, {
        ca,
        method,
        signal,
        headers: { ...headers, ...bearer(name) },
        agent: false,
      });
      const [response] = await once(request.end(body), 'response');
      return new Response(await text(response), { status: response.statusCode });
    };
  const via = (address, name) => ({ address, accessToken: accessTokenOf(name), tls: { ca } });

  /** Each submits a run as `name`, and resolves with the refusal's code if there is one. */
  const transports = {
    async http({ url }, name, run) {
      const response = await fetchAs(name)(`${url}/v1/pools/default/runs`, {
        method: 'POST',
        body: JSON.stringify(run),
      });
      return (await response.json()).code;
    },
    unary({ address }, name, run) {
      const client = new Handback(address, credentials.createSsl(ca));
      const submitted = promisify(client.SubmitRun).call(client, run, Metadata.fromHttp2Headers(bearer(name)));
      return codeOf(submitted, (error) => error.metadata.get('handback-code')[0] ?? error).finally(() =>
        client.close(),
      );
    },
    sdk({ address }, name, { type, runId }) {
      const client = new Client(via(address, name));
      return codeOf(client.submit(type, undefined, { runId }), ({ code }) => code).finally(() => client.close());
    },
  };
  const codeOf = (call, read) => call.then(() => undefined, read);

  async function expectEachCallerAsItself(replica, phase) {
    const refusals = { auditor: 'FORBIDDEN', outsider: 'FORBIDDEN', stranger: 'UNAUTHENTICATED' };
    const expected = [];
    for (const [transport, submit] of Object.entries(transports)) {
      for (const name of ['shop', 'alice', ...Object.keys(refusals)]) {
        const runId = `${phase}-${transport}-${name}`;
        expect([runId, await submit(replica, name, { type: 'unclaimed', runId })]).toEqual([runId, refusals[name]]);
        if (!refusals[name]) expected.push({ type: 'RunSubmitted', runId, actor: name });
      }
    }
    const events = await replica.list('/events');
    expect(events.filter(({ runId }) => runId?.startsWith(`${phase}-`))).toMatchObject(expected);
  }

  it("enforce and record each caller's own role and name through a standby, and through a failover", async () => {
    const { tlsCert, tlsKey, tlsCa } = certificate;
    const args = ['--tls-cert', tlsCert, '--tls-key', tlsKey, '--tls-ca', tlsCa, '--log-level', 'trace'];
    const [first, second] = await startPair({ store: server.url, config: { actors }, args, fetch: fetchAs('alice') });
    await expectEachCallerAsItself(second, 'forwarded');

    const [begun, released] = [deferred(), deferred()];
    const runs = { held: () => (begun.resolve(), released.promise) };
    const worker = new Worker({ ...via(second.address, 'workers'), runs, handleSignals: false, logger: { warn() {} } });
    const client = new Client(via(second.address, 'shop'));
    closers.push(
      released.resolve,
      () => worker.drain(),
      () => client.close(),
    );
    const running = worker.run();
    await client.submit('held', 'SECRET', { runId: 'held' });
    await Promise.race([begun.promise, running]);

    await first.kill();
    await expectEachCallerAsItself(second, 'takeover');
    await first.start();
    expect(await byRole([first, second])).toEqual([second, first]);
    await expectEachCallerAsItself(first, 'reversed');
    released.resolve('done');
    expect(await client.result('held')).toBe('done');

    const { items } = await (await fetchAs('auditor')(`${first.url}/v1/pools/default/events?runId=held`)).json();
    expect(items).toMatchObject([
      { type: 'RunSubmitted', actor: 'shop' },
      { type: 'RunClaimed', actor: 'workers' },
      { type: 'RunCompleted', actor: 'workers' },
    ]);
    expect(items[0].input).toEqual({ bytes: 8 });
    const logged = JSON.stringify([first.logs, second.logs]);
    for (const name of [...Object.keys(actors), 'stranger']) expect(logged).not.toContain(accessTokenOf(name));
  });
});
