import { jest } from '@jest/globals';
import { startEsdb } from '../../support/esdb.js';
import { cleanUp, waitUntil } from '../../support/processes.js';
import { describeWithOwnEsdb } from '../../support/programs.js';
import { startTcpProxy } from '../../support/tcp-proxy.js';
import { startBalancer } from './balancer.js';
import { expectNoHarmFrom } from './load.js';
import { byRole, readinessOf, startPair } from './replicas.js';

jest.setTimeout(240_000);

let server;
function withServer(options) {
  beforeAll(async () => (server = await startEsdb(options)));
  beforeEach(() => {
    server.thaw();
    return server.ready();
  });
  afterEach(cleanUp);
  afterAll(() => server?.stop());
}

const count = (events, wanted) => events.filter(({ type }) => type === wanted).length;

async function restartEach(replicas, load) {
  for (const replica of replicas) {
    expect(await replica.stop()).toMatchObject({ code: 0 });
    await load.progress();
    await replica.start();
    await load.progress();
  }
}

describeWithOwnEsdb('two control planes under load lose, repeat and revoke nothing through', () => {
  withServer();

  it('a rolling restart', async () => {
    const replicas = await startPair({ store: server.url });
    const events = await expectNoHarmFrom(replicas, (load) => restartEach(replicas, load));
    expect(count(events, 'WriterReleased')).toBeGreaterThanOrEqual(2);
    expect(count(events, 'WriterAnnounced')).toBe(count(events, 'WriterReleased') + 1);
  });

  it('SIGKILL of the writer, and then of the one that took over', async () => {
    const replicas = await startPair({ store: server.url });
    const [writer, standby] = replicas;
    const events = await expectNoHarmFrom(replicas, async (load) => {
      await writer.kill();
      await load.progress();
      await writer.start();
      await standby.kill();
    });
    expect(count(events, 'WriterAnnounced')).toBeGreaterThanOrEqual(3);
  });

  it('SIGSTOP of the writer until it is deposed, then SIGCONT', async () => {
    const replicas = await startPair({ store: server.url });
    const [writer, standby] = replicas;
    await expectNoHarmFrom(replicas, async (load) => {
      writer.freeze();
      await byRole([standby]);
      await load.progress();
      writer.thaw();
      await writer.process.waitForLog('another replica writes this pool now');
      await waitUntil('the older replica to get its pool back', async () => (await byRole(replicas))[0] === writer);
    });
  });

  it('a restart of the server', async () => {
    await expectNoHarmFrom(await startPair({ store: server.url }), () => server.restart());
  });

  it('connections that are cut after an append was sent', async () => {
    const proxy = await startTcpProxy(server.port);
    try {
      const replicas = await startPair({ store: `esdb://127.0.0.1:${proxy.port}?tls=false` });
      const events = await expectNoHarmFrom(replicas, async (load) => {
        for (const type of ['RunSubmitted', 'RunClaimed', 'EffectIntended', 'EffectSucceeded', 'RunCompleted']) {
          await proxy.cutAfterRequest({ containing: type });
          await load.progress();
        }
      });
      expect(count(events, 'WriterAnnounced')).toBe(1);
      for (const replica of replicas) replica.store = server.url;
    } finally {
      await proxy.close();
    }
  });

  it('an outage of the store, in which they are not ready, say "try again" and dispatch nothing', async () => {
    const replicas = await startPair({ store: server.url });
    await expectNoHarmFrom(replicas, async ({ provider }) => {
      server.freeze();
      for (const replica of replicas) {
        await waitUntil('/readyz to fail', async () => (await readinessOf(replica)).status === 503);
      }
      const dispatched = provider.requests.length;
      // Longer than a lease, and the time that a worker gets to reconnect.
      const endsAt = performance.now() + 14_000;
      while (performance.now() < endsAt) {
        for (const replica of replicas) {
          const answer = await replica.request('POST', '/runs', { type: 'unclaimed', runId: 'makes-the-pool' });
          expect(answer).toMatchObject({ status: 503, body: { code: 'STORE_UNAVAILABLE', retryable: true } });
          expect(await readinessOf(replica)).toMatchObject({
            status: 503,
            reason: expect.stringMatching(/EventStoreDB/),
          });
        }
        await new Promise((resolve) => setTimeout(resolve, 250));
      }
      expect(provider.requests).toHaveLength(dispatched);
      server.thaw();
    });
  });

  it('a rolling restart and a SIGKILL behind a round-robin TCP balancer', async () => {
    const replicas = await startPair({ store: server.url });
    const balancer = await startBalancer(replicas.map(({ grpcPort }) => grpcPort));
    const fault = async (load) => {
      expect(balancer.dealt).not.toContain(0);
      await restartEach(replicas, load);
      await (await byRole(replicas))[0].kill();
    };
    await expectNoHarmFrom(replicas, fault, [balancer.address]).finally(balancer.close);
  });
});

describeWithOwnEsdb('on three nodes, two control planes under load lose, repeat and revoke nothing through', () => {
  withServer({ size: 3 });

  it('the death of the leader', async () => {
    await expectNoHarmFrom(await startPair({ store: server.url }), async () => (await server.leader()).kill());
  });

  it('the freezing of the leader, and its return', async () => {
    await expectNoHarmFrom(await startPair({ store: server.url }), async (load) => {
      const leader = await server.leader();
      leader.freeze();
      await load.progress();
      leader.thaw();
      await server.ready();
    });
  });
});
