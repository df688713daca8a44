import { absent, defineEffect, found, Rejected, Worker } from 'handback/worker';

const REFUNDS = `${process.env.PAYMENTS_URL ?? 'http://127.0.0.1:7430'}/refunds`;

const refund = defineEffect({
  name: 'payments.refund',
  // This provider drops repeats of a key. Leave this out for one that does not.
  dedupWindowMs: 24 * 3_600_000,
  manualCheck: `Look for the key in ${REFUNDS}.`,

  async perform(input, { key, fetch }) {
    const headers = { 'content-type': 'application/json', 'idempotency-key': key };
    const response = await fetch(REFUNDS, { method: 'POST', headers, body: JSON.stringify(input) });
    if (response.status === 422) throw new Rejected((await response.json()).error);
    // Any other error means "it may have happened".
    if (!response.ok) throw new Error(`Payments answered ${response.status}.`);
    return response.json();
  },

  async lookup(input, { key, signal }) {
    const response = await fetch(`${REFUNDS}?key=${encodeURIComponent(key)}`, { signal });
    if (!response.ok) throw new Error(`Payments answered ${response.status}.`);
    const [made] = await response.json();
    return made ? found(made) : absent();
  },
});

const worker = new Worker({
  drainMs: 20_000,
  effects: [refund],
  runs: {
    async support(run, ticket) {
      // An agent would ask its model here. A resumed run gets the recorded plan, and not a new one.
      const plan = await run.step('plan', () => ({ orderId: ticket.orderId, cents: ticket.cents }));
      const { id } = await run.effect('refund', refund, plan);
      return { refundId: id };
    },
  },
});

console.log('Taking support runs. Ctrl-C drains.');
await worker.run();
console.log('Drained.');
