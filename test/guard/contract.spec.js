import { createServer } from 'node:http';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import Database from 'better-sqlite3';
import { Guard, postgresRecords, sqliteRecords } from 'handback/guard';
import { deferred } from '#runtime';
import { freePort, startControlPlane } from '../support/control-plane.js';
import { tempDir } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startTcpProxy } from '../support/tcp-proxy.js';
import { until } from '../support/until.js';
import { lookUp, playWorker, probe, send } from './attempts.js';
import { FRAMEWORKS, listen } from './frameworks.js';
import { POSTGRES, startPostgres } from './postgres.js';

describeWith(POSTGRES, 'the guard', () => {
  let plane, postgres, worker;
  const open = [];
  const gates = new Map();

  beforeAll(async () => {
    [plane, postgres] = await Promise.all([startControlPlane(), startPostgres()]);
    worker = await playWorker(plane);
  });
  afterAll(async () => {
    for (const it of open) await it.close();
    await postgres.stop();
  });

  const STORES = {
    SQLite: (table) => sqliteRecords(new Database(join(tempDir(), 'tool.db')), { table }),
    PostgreSQL: (table) => postgresRecords(postgres.pool, { table }),
    'a shared transaction': (table) => postgresRecords(postgres.pool, { table, transaction: true }),
  };

  async function work({ status = 201, throws }, { key, client = postgres.pool }) {
    const { rows } = await client.query('INSERT INTO refunds (key) VALUES ($1) RETURNING id', [key]);
    gates.get(key)?.reached.resolve(client);
    await gates.get(key)?.opened.promise;
    if (throws) throw new Error('It broke.');
    return { status, body: { id: rows[0].id, note: 'größer ✓' } };
  }

  async function startTool(records, { framework = 'Express', handler = work, ...options } = {}) {
    open.push(await FRAMEWORKS[framework](new Guard({ url: plane.url, records, onError() {}, ...options }), handler));
    return open.at(-1).url;
  }
  const hold = ({ key }) => gates.set(key, { reached: deferred(), opened: deferred() }).get(key);
  const rowsOf = async ({ key }) => (await postgres.keys()).filter((it) => it === key).length;

  describe.each(Object.keys(STORES))('with records in %s', (store) => {
    const isShared = store === 'a shared transaction';

    describe.each(Object.keys(FRAMEWORKS))('on %s', (framework) => {
      let url;
      beforeAll(async () => (url = await startTool(STORES[store](), { framework })));

      it('runs a key once, and gives its answer to a repeat, a later attempt and a lookup', async () => {
        const first = await worker.begin();
        const answer = await send(url, first);
        expect(answer).toEqual({
          status: 201,
          outcome: 'answered',
          type: expect.stringContaining('json'),
          text: expect.stringContaining('größer ✓'),
        });
        const replay = { ...answer, outcome: 'replayed' };
        expect(await send(url, first)).toEqual(replay);
        expect(await lookUp(url, first)).toEqual(replay);
        expect(await send(url, await first.next())).toEqual(replay);
        expect(await rowsOf(first)).toBe(1);
      });

      it('runs nothing for a stale token, a request with no token, or a probe', async () => {
        const attempt = await worker.begin();
        expect(await probe(url, attempt)).toMatchObject({ outcome: 'accepted' });
        expect(await send(url, { ...attempt, token: '' })).toMatchObject({ status: 400, outcome: 'invalid' });
        await attempt.cancel();
        const refused = { status: 409, outcome: 'refused', text: expect.stringContaining('STALE_TOKEN') };
        expect(await send(url, attempt)).toMatchObject(refused);
        expect(await probe(url, attempt)).toMatchObject(refused);
        expect(await rowsOf(attempt)).toBe(0);
      });

      it('bars a sealed attempt although its claim is live, and admits the next', async () => {
        const first = await worker.begin();
        expect(await lookUp(url, first)).toMatchObject({ outcome: 'sealed' });
        expect(await send(url, first)).toMatchObject({ status: 409, outcome: 'sealed' });
        expect(await rowsOf(first)).toBe(0);
        expect(await send(url, await first.next())).toMatchObject({ outcome: 'answered' });
        expect(await rowsOf(first)).toBe(1);
      });

      it.each([{ status: 502 }, { throws: true }])(
        isShared ? 'rolls back after %j' : 'leaves the key started after %j',
        async (input) => {
          const first = await worker.begin();
          expect((await send(url, first, input)).status).toBeGreaterThanOrEqual(500);
          expect(await rowsOf(first)).toBe(isShared ? 0 : 1);
          expect((await lookUp(url, first)).outcome).toBe(isShared ? 'sealed' : 'inconclusive');
          expect((await send(url, await first.next())).status).toBe(isShared ? 201 : 409);
          expect(await rowsOf(first)).toBe(1);
        },
      );

      it('stores a 4xx, but frees the key after a 429', async () => {
        const first = await worker.begin();
        expect(await send(url, first, { status: 429 })).toMatchObject({ status: 429, outcome: 'not-applied' });
        expect(await send(url, first)).toMatchObject({ outcome: 'sealed' });
        const second = await first.next();
        expect(await send(url, second, { status: 422 })).toMatchObject({ status: 422, outcome: 'answered' });
        expect(await lookUp(url, second)).toMatchObject({ status: 422, outcome: 'replayed' });
        expect(await rowsOf(first)).toBe(isShared ? 0 : 2);
      });
    });

    it('seals nothing and starts nothing while the handler runs', async () => {
      const [url, attempt] = [await startTool(STORES[store]()), await worker.begin()];
      const gate = hold(attempt);
      const answer = send(url, attempt);
      await gate.reached.promise;
      const started = { status: 409, outcome: 'inconclusive' };
      expect(await Promise.all([lookUp(url, attempt), send(url, attempt)])).toMatchObject([started, started]);
      gate.opened.resolve();
      expect(await lookUp(url, attempt, {}).then(() => answer)).toMatchObject({ outcome: 'answered' });
      expect(await rowsOf(attempt)).toBe(1);
    });

    it('never lets a seal and an admitted request both win', async () => {
      const url = await startTool(STORES[store]());
      const winners = new Set();
      // The lookup's delay follows the winner, so that the two keep arriving together.
      for (let round = 0, delayMs = 0; round < 40 || (winners.size < 2 && round < 300); round++) {
        const attempt = await worker.begin();
        const [sent, found] = await Promise.all([send(url, attempt), sleep(delayMs).then(() => lookUp(url, attempt))]);
        const isSealed = found.outcome === 'sealed';
        expect([sent.outcome, await rowsOf(attempt)]).toEqual(isSealed ? ['sealed', 0] : ['answered', 1]);
        winners.add(isSealed);
        delayMs = Math.max(0, delayMs + (isSealed ? 1 : -1));
      }
      expect(winners.size).toBe(2);
    });

    it('prunes old answers, and then seals no effect of that age', async () => {
      const records = STORES[store](`pruned_${Object.keys(STORES).indexOf(store)}`);
      const [url, old] = [await startTool(records), await worker.begin()];
      const since = new Date().toISOString();
      await send(url, old);
      expect(await records.prune({ olderThanMs: 3_600_000 })).toBe(0);
      expect(await until('the answer to age', () => records.prune({ olderThanMs: 0 }))).toBe(1);
      expect(await lookUp(url, old, { 'handback-since': since })).toMatchObject({ outcome: 'inconclusive' });
      const later = { 'handback-since': new Date(Date.now() + 1000).toISOString() };
      expect(await lookUp(url, await worker.begin(), later)).toMatchObject({ outcome: 'sealed' });
    });
  });

  it('keeps a started key through pruning, until an operator clears its attempt', async () => {
    const records = STORES.SQLite();
    const [url, first] = [await startTool(records), await worker.begin()];
    await send(url, first, { status: 500 });
    await first.report('unknown');
    expect(await records.prune({ olderThanMs: 0 })).toBe(0);
    await plane.api('POST', `/effects/${first.key}/resolve`, { attempt: 1, verdict: 'retry', reason: 'I looked.' });
    expect(await send(url, await first.again())).toMatchObject({ outcome: 'answered' });
  });

  it('finds the pool of a key, at the replica that answers', async () => {
    const options = { url: [`http://127.0.0.1:${await freePort()}`, plane.url], pool: ['other', 'default'] };
    expect(await send(await startTool(STORES.SQLite(), options), await worker.begin())).toMatchObject({
      outcome: 'answered',
    });
  });

  describe('fails closed', () => {
    const unavailable = { status: 503, outcome: 'unavailable' };

    it('when the control plane is down, silent or some other server', async () => {
      const impostor = await listen(createServer((_, response) => response.end('{}')));
      const silent = await listen(createServer(() => {}));
      open.push(impostor, silent);
      const attempt = await worker.begin();
      for (const url of [`http://127.0.0.1:${await freePort()}`, impostor.url, silent.url]) {
        expect(await send(await startTool(STORES.SQLite(), { url, timeoutMs: 200 }), attempt)).toMatchObject(
          unavailable,
        );
      }
      expect(await rowsOf(attempt)).toBe(0);
    });

    it.each([false, true])('while PostgreSQL is unreachable (transaction: %s)', async (transaction) => {
      const proxy = await startTcpProxy(postgres.options.port);
      open.push(proxy);
      const url = await startTool(postgresRecords(postgres.newPool({ port: proxy.port }), { transaction }));
      const attempt = await worker.begin();
      proxy.refuse();
      expect([await send(url, attempt), await lookUp(url, attempt)]).toMatchObject([unavailable, unavailable]);
      expect(await rowsOf(attempt)).toBe(0);
      proxy.restore();
      expect(await send(url, await attempt.next())).toMatchObject({ outcome: 'answered' });
    });

    it('when the records answer too late, and does not leave the key started', async () => {
      const pool = postgres.newPool({ max: 1 });
      const url = await startTool(postgresRecords(pool), { timeoutMs: 1000 });
      const [attempt, only] = [await worker.begin(), await pool.connect()];
      expect(await send(url, attempt)).toMatchObject(unavailable);
      only.release();
      const isFree = "SELECT 1 FROM handback_guard WHERE key = $1 AND state = 'free'";
      await until('the key to be freed', async () => (await postgres.pool.query(isFree, [attempt.key])).rowCount);
      expect(await rowsOf(attempt)).toBe(0);
    });
  });

  describe('in a shared transaction', () => {
    it('rolls back a handler that takes too long, and refuses its late write', async () => {
      const url = await startTool(postgresRecords(postgres.pool, { transaction: true, transactionTimeoutMs: 500 }));
      const attempt = await worker.begin();
      const gate = hold(attempt);
      expect(await send(url, attempt)).toMatchObject({ status: 500, outcome: 'inconclusive' });
      await expect((await gate.reached.promise).query('SELECT 1')).rejects.toThrow('is over');
      gate.opened.resolve();
      await until('the seal', async () => (await lookUp(url, attempt)).outcome === 'sealed');
      expect(await rowsOf(attempt)).toBe(0);
    });

    it('reports no success that it could not commit', async () => {
      const swallowing = async (input, call) => {
        const answer = await work(input, call);
        await call.client.query('SELECT 1/0').catch(() => {});
        return answer;
      };
      const url = await startTool(STORES['a shared transaction'](), { handler: swallowing });
      const attempt = await worker.begin();
      expect(await send(url, attempt)).toMatchObject({ status: 500, outcome: 'inconclusive' });
      expect([(await lookUp(url, attempt)).outcome, await rowsOf(attempt)]).toEqual(['sealed', 0]);
    });
  });
});
