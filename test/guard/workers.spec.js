import { freePort, startControlPlane } from '../support/control-plane.js';
import { startNode, waitUntil } from '../support/processes.js';
import { describeWith } from '../support/programs.js';
import { startWorker } from '../support/workers.js';
import { POSTGRES, startPostgres } from './postgres.js';

describeWith(POSTGRES, 'a guarded tool, with real workers', () => {
  let plane, postgres, port;
  const started = [];

  beforeAll(
    async () => ([plane, postgres, port] = await Promise.all([startControlPlane(), startPostgres(), freePort()])),
  );
  afterEach(async () => {
    await Promise.all(started.splice(0).map((it) => it.kill()));
    await postgres.pool.query('TRUNCATE refunds');
  });
  afterAll(() => postgres.stop());

  async function startTool(pool, options) {
    const settings = { port, url: plane.url, postgres: postgres.options, ...options };
    const tool = startNode(new URL('tool.js', import.meta.url), [JSON.stringify(settings)], {
      env: { HANDBACK_POOL: pool },
    });
    started.push(tool);
    await tool.waitForLine('listening');
    return tool;
  }
  async function refunder(options, env) {
    const script = new URL('worker.js', import.meta.url);
    const worker = await startWorker(plane, {
      script,
      concurrency: 16,
      ...options,
      env: { TOOL_URL: `http://127.0.0.1:${port}/refunds`, ...env },
    });
    started.push(worker);
    return worker;
  }
  const submit = (pool) => plane.api('POST', '/runs', { type: 'refund', input: {} }, { pool });
  const completed = (pool, count) =>
    waitUntil(
      'the runs to complete',
      async () => (await plane.list('/runs?state=COMPLETED', { pool })).length === count,
      { intervalMs: 100 },
    );
  const groundsIn = async (pool) =>
    (await plane.list('/effects', { pool })).map(({ attempts }) => attempts.at(-1).grounds[0]);

  it('writes nothing twice when a worker freezes before 16 calls and wakes after its replacement', async () => {
    const pool = 'frozen';
    await Promise.all([startTool(pool), ...Array.from({ length: 16 }, () => submit(pool))]);
    const zombie = await refunder({ pool, leaseMs: 2000 }, { FREEZE_AT: '16' });
    await zombie.waitForLine('freezing');
    await refunder({ pool });
    await completed(pool, 16);

    zombie.thaw();
    await zombie.waitFor(
      '16 refusals',
      () => zombie.lines.filter((it) => /^zombie: .*STALE_TOKEN/.test(it)).length === 16,
    );
    const keys = await postgres.keys();
    expect([keys.length, new Set(keys).size]).toEqual([16, 16]);
    expect(await groundsIn(pool)).toEqual(Array(16).fill('sealed'));
  });

  it('writes once when the tool is killed between its write and its commit', async () => {
    const pool = 'killed';
    const [tool, { runId }] = await Promise.all([startTool(pool, { hangs: true }), submit(pool)]);
    await refunder({ pool });
    await tool.waitForLine('wrote');
    await tool.kill();
    await startTool(pool);
    await completed(pool, 1);

    const { rows } = await postgres.pool.query('SELECT id FROM refunds');
    expect(rows).toEqual([(await plane.api('GET', `/runs/${runId}`, undefined, { pool })).output]);
    expect(await groundsIn(pool)).toEqual(['sealed']);
  });
});
