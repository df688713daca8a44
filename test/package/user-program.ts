// Compiled, never run. Each `@ts-expect-error` is a mistake that the types must catch.
import { Client, RunFailed } from 'handback/client';
import { absent, defineEffect, found, Worker, type Run } from 'handback/worker';

interface Refund {
  orderId: string;
  cents: number;
}

declare function findRefund(key: string): Promise<{ id: string } | undefined>;

const refund = defineEffect({
  name: 'payments.refund',
  perform: (input: Refund, { key }) => Promise.resolve({ id: key + input.orderId }),
  lookup: async (_input, { key }) => {
    const made = await findRefund(key);
    return made ? found(made) : absent();
  },
});

defineEffect({
  name: 'payments.count',
  perform: () => 1,
  // @ts-expect-error -- a lookup finds what `perform` returns
  lookup: () => found('one'),
});

const runs = {
  async support(run: Run, ticket: { orderId: string }) {
    const cents: number = await run.step('plan', () => Promise.resolve(1999));
    // @ts-expect-error -- the input lacks `cents`
    await run.effect('wrong', refund, ticket);
    const { id } = await run.effect('refund', refund, { ...ticket, cents });
    return { refundId: id };
  },
  ping: () => 'pong',
};

await new Worker({ effects: [refund], runs }).run();
new Worker({ runs: { inline: (run, name: string) => run.step('greet', () => `Hello, ${name}`) } });
// @ts-expect-error -- there is no such option
new Worker({ runs, drain: 5 });
declare const environment: Record<string, string | undefined>;
new Worker({ runs, version: environment.VERSION, pool: environment.POOL, accessToken: environment.TOKEN });

const client = new Client<typeof runs>();
const { runId } = await client.submit('support', { orderId: 'A-17' });
export const refundId: string = (await client.result(runId)).refundId;
export const pong: string = await client.result((await client.submit('ping')).runId);
// @ts-expect-error -- the output is not a number
export const wrong: number = await client.result(runId);
// @ts-expect-error -- there is no such run type
await client.submit('billing', { orderId: 'A-17' });
// @ts-expect-error -- the input has the wrong type
await client.submit('support', { orderId: 17 });
// @ts-expect-error -- the input is missing
await client.submit('support');

await new Client().submit('anything', { at: 'all' }).catch((error) => error instanceof RunFailed && error.failure.code);
