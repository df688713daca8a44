import { join } from 'node:path';
import { startControlPlane } from '../../../test/support/control-plane.js';
import { ROOT, startNode } from '../../../test/support/processes.js';

const start = (file, env, ...args) => startNode(join(ROOT, 'examples/quickstart', file), args, { env });

it('refunds each order once, whether its worker is drained or killed in the middle of the call', async () => {
  const provider = start('provider.js', { HOST: '127.0.0.1', PORT: '0', LATENCY_MS: '1000' });
  const controlPlane = await startControlPlane();
  const [PAYMENTS_URL] = (await provider.waitForLine('Payments on')).match(/http:\S+/);
  const env = { PAYMENTS_URL, HANDBACK_ADDRESS: controlPlane.address };

  const drained = start('worker.js', env);
  const first = start('client.js', env, 'A-1');
  await provider.waitForLine('order A-1');
  expect(await drained.stop('SIGINT')).toEqual({ code: 0, signal: null });

  const killed = start('worker.js', env);
  const second = start('client.js', env, 'A-2');
  await provider.waitForLine('order A-2');
  await killed.kill();
  start('worker.js', env);

  await Promise.all([first.waitForLine("refundId: 're_1'"), second.waitForLine("refundId: 're_2'")]);
  expect(await second.waitForExit()).toEqual({ code: 0, signal: null });
  const refunds = await (await fetch(`${PAYMENTS_URL}/refunds`)).json();
  expect(refunds.map(({ orderId }) => orderId)).toEqual(['A-1', 'A-2']);
});
