// Each folder here is a store that a release wrote. Never change one: a new format adds a folder.
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Client } from 'handback/client';
import { defineEffect, Worker } from 'handback/worker';
import { startControlPlane } from '../support/control-plane.js';
import { ROOT, tempDir } from '../support/processes.js';

const HERE = join(ROOT, 'test/stored');
const KEY = Buffer.alloc(32, 7).toString('base64');

describe.each(readdirSync(HERE).filter((name) => name.startsWith('format-')))('a store in %s', (folder) => {
  const expected = JSON.parse(readFileSync(join(HERE, folder, 'expected.json'), 'utf8'));
  let plane;

  beforeAll(async () => {
    const dataDir = tempDir();
    cpSync(join(HERE, folder, 'events.db'), join(dataDir, 'events.db'));
    const config = { encryption: { current: 'first', keys: { first: { env: 'KEY' } } } };
    plane = await startControlPlane({ dataDir, store: null, config, env: { KEY } });
  });

  // `varied` is a random history of most kinds of event, which retention has cut.
  it.each(Object.keys(expected))('shows the pool %s as it was', async (pool) => {
    const { events, runs, effects } = expected[pool];
    const like = (items) => expect.arrayContaining(items.map((item) => expect.objectContaining(item)));
    expect((await plane.list('/events', { pool })).length).toBeGreaterThanOrEqual(events);
    expect(await plane.list('/runs', { pool })).toEqual(like(runs));
    expect(await plane.list('/effects', { pool })).toEqual(like(effects));
  });

  it.each(['plain', 'encrypted'])('finishes the open run of the pool %s, and repeats nothing', async (pool) => {
    const connection = { address: plane.address, pool };
    const client = new Client(connection);
    const large = { note: 'é😀'.repeat(4000) };
    await client.submit('order', large, { runId: 'done' });
    expect(await client.status('done')).toMatchObject({ state: 'COMPLETED', input: large, output: 'shipped' });

    const { key } = expected[pool].effects.find(({ state }) => state === 'UNKNOWN');
    const verdict = { attempt: 1, verdict: 'retry', reason: 'The shop has no shipment.' };
    await plane.api('POST', `/effects/${key}/resolve`, verdict, { pool });
    const sent = [];
    const call = defineEffect({ name: 'shop.call', perform: (_, { key }) => sent.push(key) });
    const order = async (run, { orderId }) => {
      const { cents } = await run.step('plan', () => ({ cents: 0 }));
      const charge = await run.effect('charge', call, { orderId, cents });
      await run.effect('ship', call, { orderId, cents });
      return [charge.id, run.lastCheckpoint, await run.waitForSignal('approved')];
    };
    const worker = new Worker({ ...connection, handleSignals: false, runs: { order } });
    const running = worker.run();
    const output = await client.result('open').finally(() => worker.drain());
    await running;
    expect([output, sent]).toEqual([['ch_1', { turn: 1 }, 'by Ada'], [key]]);
  });
});
