import { inspect } from 'node:util';
import { EventStoreDBClient } from '@eventstore/db-client';
import { LogUnavailable } from '#event-log';
import { startEsdb } from '../../../test/support/esdb.js';
import { describeWithOwnEsdb } from '../../../test/support/programs.js';
import { startTcpProxy } from '../../../test/support/tcp-proxy.js';
import { until } from '../../../test/support/until.js';
import {
  afterTest,
  appendSurely,
  codeOf,
  errorOf,
  event,
  events,
  follower,
  inAnotherProcess,
  newNamespace,
  open,
  readAll,
} from './helpers.js';

let server, namespace;
beforeEach(() => (namespace = newNamespace()));

function withServer(options) {
  beforeAll(async () => (server = await startEsdb(options)));
  beforeEach(async () => {
    server.thaw();
    await server.ready();
  });
  afterAll(() => server?.stop());
}

const connect = (store = server.url) => open({ store, namespace });

function officialClient() {
  const client = EventStoreDBClient.connectionString(server.url);
  afterTest(() => client.dispose());
  return client;
}

/** Appends without pause through `fault`, then checks the stream, and what a follower saw, against what was sent. */
async function expectNoLossThrough(fault) {
  const log = await connect();
  const following = follower(await connect(), 's');
  const sent = [];
  let writing = true;
  const writer = (async () => {
    while (writing) {
      const batch = events(5);
      await appendSurely(log, 's', sent.length, batch);
      sent.push(...batch);
    }
  })();
  const moreAppends = (goal = sent.length + 50) =>
    Promise.race([writer, until('appends to succeed', () => sent.length >= goal, { timeoutMs: 90_000 })]);
  try {
    await moreAppends();
    await fault(log);
    await moreAppends();
  } finally {
    writing = false;
  }
  await writer;
  await following.has(sent.length);
  expect(await readAll(log, 's')).toEqual(sent);
  expect(following.lines).toEqual(sent);
}

describeWithOwnEsdb('one EventStoreDB node', () => {
  withServer();

  async function throughProxy() {
    const proxy = await startTcpProxy(server.port);
    afterTest(() => proxy.close());
    return { proxy, log: await connect(`esdb://127.0.0.1:${proxy.port}?tls=false&defaultDeadline=1000`) };
  }

  it("shows each line to the server's own client as a JSON event, with correlation and causation", async () => {
    const lines = [
      event({ type: 'RunClaimed', runId: 'run-1', workerId: 'w-1', causationId: 'cause' }),
      event({ type: 'WorkerStopped', workerId: 'w-1' }),
      event({ type: 'WriterStarted' }),
    ];
    await (await connect()).append('pool-a', 0, lines);
    const stored = (await officialClient().readStream(`${namespace}-pool-a`).toArray()).map(({ event }) => event);
    const data = lines.map((line) => JSON.parse(line));
    expect(stored).toMatchObject(data.map((data) => ({ id: data.id, type: data.type, isJson: true, data })));
    expect(stored.map(({ metadata }) => metadata)).toEqual([
      { type: 'RunClaimed', $correlationId: 'run-1', $causationId: 'cause' },
      { type: 'WorkerStopped', $correlationId: 'w-1', $causationId: data[1].id },
      { type: 'WriterStarted', $correlationId: 'pool-a', $causationId: data[2].id },
    ]);
  });

  it('keeps namespaces apart, and uses "handback" by default', async () => {
    await (await open({ store: server.url })).append('s', 0, events(2));
    expect(await (await connect()).length('s')).toBe(0);
    expect(await officialClient().readStream('handback-s').toArray()).toHaveLength(2);
  });

  it('needs few turns of the event loop for a full append', async () => {
    const log = await connect();
    await log.append('s', 0, events(1));
    // Each turn takes 10 ms, so at one event a turn this would miss its deadline.
    const busy = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10));
    await log.append('s', 1, events(512)).finally(() => clearInterval(busy));
    expect(await log.length('s')).toBe(513);
  });

  it('reports a deleted stream and an id that is no UUID, and goes on working', async () => {
    const log = await connect();
    await officialClient().tombstoneStream(`${namespace}-gone`);
    await expect(log.append('gone', 0, events(1))).rejects.toThrow('has deleted the stream');
    await expect(readAll(log, 'gone')).rejects.toThrow('has deleted the stream');
    await expect(log.append('s', 0, [event({ id: 'seven' })])).rejects.toThrow(LogUnavailable);
    await log.append('s', 0, events(1));
  });

  it('lets a process exit once its log is closed', async () => {
    const other = inAnotherProcess(`
      const log = await lib.openEventLog(${JSON.stringify({ store: server.url, namespace })});
      await log.append('s', 0, ${JSON.stringify(events(1))});
      for await (const page of log.follow('s', 0, new AbortController().signal)) await log.close();`);
    expect(await other.exited).toEqual([0, null]);
  });

  it('loses and repeats nothing through a restart', () => expectNoLossThrough(() => server.restart()));

  it('fails calls while frozen, and loses and repeats nothing', () =>
    expectNoLossThrough(async (log) => {
      server.freeze();
      await until('a read to fail', async () => (await codeOf(() => log.length('s'))) === 'STORE_UNAVAILABLE');
      expect(await codeOf(() => log.append('other', 0, events(1)))).toBe('STORE_UNAVAILABLE');
      server.thaw();
    }));

  it('writes an append once although its answer was cut off', async () => {
    const { proxy, log } = await throughProxy();
    const direct = await connect();
    const lines = events(3);
    const cut = proxy.cutAfterRequest({
      containing: JSON.parse(lines[2]).id,
      when: () => until('the append to land', () => direct.length('s')),
    });
    await expect(log.append('s', 0, lines)).rejects.toThrow(LogUnavailable);
    await cut;
    const later = events(1);
    await direct.append('s', 3, later);
    await appendSurely(log, 's', 0, lines);
    expect(await readAll(log, 's')).toEqual([...lines, ...later]);
  });

  it.each(['cut', 'blackhole'])('follows on with no gap or repeat after a %s', async (fault) => {
    const { proxy, log } = await throughProxy();
    const direct = await connect();
    const lines = events(6);
    const following = follower(log, 's');
    await direct.append('s', 0, lines.slice(0, 3));
    await following.has(3);
    proxy[fault]();
    proxy.restore();
    await direct.append('s', 3, lines.slice(3));
    await following.has(6);
    expect(following.lines).toEqual(lines);
  });

  it.each(['cut', 'blackhole'])('fails a read that meets a %s, rather than ending it early', async (fault) => {
    const { proxy, log } = await throughProxy();
    const direct = await connect();
    for (let from = 0; from < 30; from++) await direct.append('s', from, events(1, { pad: 'x'.repeat(380_000) }));
    const pages = log.read('s', 0)[Symbol.asyncIterator]();
    await pages.next();
    proxy[fault]();
    const rest = async () => {
      while (!(await pages.next()).done);
    };
    await expect(rest()).rejects.toThrow(LogUnavailable);
  });
});

describeWithOwnEsdb('EventStoreDB with TLS', () => {
  withServer({ tls: true });

  it('appends, reads and follows with the right credentials', async () => {
    const log = await connect();
    const following = follower(log, 's');
    const lines = events(2);
    await log.keepLast('s', 10);
    await log.append('s', 0, lines);
    await following.has(2);
    expect([await readAll(log, 's'), following.lines]).toEqual([lines, lines]);
  });

  it('finds the leader by gossip too', async () => {
    const log = await connect(server.url.replace('esdb:', 'esdb+discover:'));
    expect(await log.length('s')).toBe(0);
  });

  it.each([
    ['a wrong password', 'admin:hunter2@'],
    ['no credentials', ''],
  ])('denies %s, and does not show it', async (_, credentials) => {
    const log = await connect(server.url.replace('admin:changeit@', credentials));
    for (const call of [() => log.append('s', 0, events(1)), () => log.length('s'), () => log.keepLast('s', 1)]) {
      const error = await errorOf(call);
      expect(error.code).toBe('STORE_ACCESS_DENIED');
      expect(inspect(error, { depth: null })).not.toMatch(/hunter2|Basic /);
    }
  });

  it('does not trust a certificate from an unknown authority', async () => {
    const log = await connect(server.url.replace(/&tlsCAFile=.*/, ''));
    const error = await errorOf(() => log.length('s'));
    expect(error).toMatchObject({ code: 'STORE_UNAVAILABLE', message: expect.stringContaining('certificate') });
    expect(inspect(error, { depth: null })).not.toMatch(/changeit|Basic /);
  });
});

describeWithOwnEsdb('three EventStoreDB nodes', () => {
  withServer({ size: 3 });

  it('are used through their leader when only a follower is named', async () => {
    const leader = await server.leader();
    const store = `esdb://127.0.0.1:${server.nodes.find((node) => node !== leader).port}?tls=false`;
    const lines = events(2);
    await (await connect(store)).append('s', 0, lines);
    expect(await readAll(await connect(store), 's')).toEqual(lines);
  });

  it.each(['kill', 'freeze'])('lose and repeat nothing through a %s of their leader', (fault) =>
    expectNoLossThrough(async () => (await server.leader())[fault]()),
  );

  it('lose and repeat nothing when a deposed leader wakes', () =>
    expectNoLossThrough(async () => {
      const deposed = await server.leader();
      deposed.freeze();
      await server.leader();
      deposed.thaw();
      await server.ready();
    }));
});
