import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { shareControlPlane } from '../e2e/stage.js';
import { ROOT, startNode, tempDir } from '../support/processes.js';
import { saying, startModel } from './model.js';

const test = shareControlPlane();

function example(stage, more) {
  const SHOP_DIR = tempDir();
  const env = { HANDBACK_ADDRESS: stage.controlPlane.address, HANDBACK_POOL: stage.pool, SHOP_DIR, MODEL: '', ...more };
  const start = (file, args, own) =>
    startNode(join(ROOT, 'examples/support-agent', file), args, { env: { ...env, ...own } });
  async function finish(program) {
    expect([await program.waitForExit(), program.stderr]).toEqual([{ code: 0, signal: null }, '']);
    return program.lines;
  }
  const count = (file) =>
    existsSync(join(SHOP_DIR, file)) ? readFileSync(join(SHOP_DIR, file), 'utf8').split('\n').length - 1 : 0;
  return { start, finish, done: () => ({ refunds: count('refunds.jsonl'), mails: count('mail.jsonl') }) };
}

test('waits for approval, is killed while it mails, and still refunds once and mails once', async (stage) => {
  const { start, finish, done } = example(stage);
  const first = start('worker.js', [], { SHOP_LATENCY_MS: '1500' });
  const ticket = start('ticket.js', ['B-42']);
  const runId = (await ticket.waitForLine('Run ')).slice('Run '.length);
  await stage.waitFor(`/runs/${runId}`, 'WAITING');
  expect(done()).toEqual({ refunds: 0, mails: 0 });

  const [listed] = await finish(start('approve.js', [runId, 'yes']));
  expect(listed).toBe(`${runId} refund {"orderId":"B-42","cents":64000}`);
  await first.waitFor('the mail', () => done().mails > 0);
  await first.kill();
  const second = start('worker.js');

  expect((await finish(ticket)).slice(1)).toEqual([
    '1. findOrder',
    '2. refund',
    '3. sendMail',
    'Order B-42 is refunded.',
  ]);
  expect(await stage.run('support', null)).toBe('Order A-17 is refunded.');
  expect(done()).toEqual({ refunds: 2, mails: 2 });
  expect(await second.stop()).toEqual({ code: 0, signal: null });
});

test('takes its model from the environment', async (stage) => {
  const model = await startModel(saying({ calls: [['refund', { orderId: 'A-17', cents: 9000 }]] }));
  const { start, done } = example(stage, { MODEL: 'stand-in', OPENAI_API_KEY: 'none', OPENAI_BASE_URL: model.url });
  const worker = start('worker.js');
  expect(await stage.run('support', {})).toBe('Done.');
  expect(model.results('stand-in')).toEqual(['That is more than was paid.']);
  expect(done().refunds).toBe(0);
  await worker.kill();
});
