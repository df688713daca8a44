// Charges and then mails for each order, both through the gateway.
import { setTimeout as sleep } from 'node:timers/promises';
import { absent, defineEffect, found, Worker } from 'handback/worker';

const THINKING_MS = 150;

const effect = (what, kind) =>
  defineEffect({
    name: `shop.${what}`,
    kind,
    gateway: 'shop',
    // The provider applies a request when it arrives or not at all, so the assumption behind `settleMs` holds.
    timeoutMs: 8000,
    settleMs: 2000,
    maxAttempts: 1000,
    async perform(order, { fetch }) {
      const response = await fetch('/effects', { method: 'POST', body: JSON.stringify({ what, order }) });
      if (!response.ok) throw new Error(`The provider answered ${response.status}.`);
      return response.json();
    },
    async lookup(_order, { key, fetch }) {
      const [entry] = (await (await fetch(`/effects?key=${encodeURIComponent(key)}`)).json()).items;
      return entry ? found(entry) : absent();
    },
  });

const charge = effect('charge', 'tool');
const receipt = effect('receipt', 'delivery');

await new Worker({
  ...JSON.parse(process.argv[2]),
  effects: [charge, receipt],
  runs: {
    async order(run, order) {
      await run.step('plan', () => sleep(THINKING_MS));
      await run.effect('charge', charge, order);
      await run.effect('receipt', receipt, order);
    },
  },
}).run();
