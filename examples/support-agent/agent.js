import { generateText, stepCountIs, tool } from 'ai';
import { currentEffect, durable } from 'handback/ai-sdk';
import { absent, found, Rejected } from 'handback/worker';
import { z } from 'zod';
import { model } from './model.js';
import { mail, ORDERS, payments } from './shop.js';

const tools = {
  findOrder: tool({
    description: 'Shows an order.',
    inputSchema: z.object({ orderId: z.string() }),
    execute: ({ orderId }) => ORDERS.get(orderId) ?? { error: 'There is no such order.' },
  }),
  refund: tool({
    description: 'Pays money back for an order.',
    inputSchema: z.object({ orderId: z.string(), cents: z.number().int().positive() }),
    needsApproval: ({ cents }) => cents > 10_000,
    execute(input) {
      // The model hears of a `Rejected`. Any other error means that the call may have happened.
      if (input.cents > (ORDERS.get(input.orderId)?.cents ?? 0)) throw new Rejected('That is more than was paid.');
      return payments.refund(currentEffect().key, input);
    },
  }),
  sendMail: tool({
    description: 'Writes to the customer.',
    inputSchema: z.object({ to: z.string(), text: z.string() }),
    execute: (input) => mail.send(currentEffect().key, input),
  }),
};

const lookUpIn =
  (service) =>
  async (_input, { key }) => {
    const record = await service.find(key);
    return record ? found(record) : absent();
  };

export const policies = {
  findOrder: { readOnly: true },
  refund: { name: 'payments.refund', lookup: lookUpIn(payments), dedupWindowMs: 24 * 3_600_000 },
  // With no promise to drop repeats, a mail goes again only if it is still absent a second after its time limit.
  sendMail: { name: 'mail.send', kind: 'delivery', lookup: lookUpIn(mail), timeoutMs: 5000, settleMs: 1000 },
};

export async function support(run, ticket) {
  const { orderId = 'A-17', message = 'It arrived broken.' } = ticket ?? {};
  const settings = {
    model,
    tools,
    system: 'You handle support tickets. Find the order, refund it if it is faulty, and tell the customer by mail.',
    prompt: JSON.stringify({ orderId, message }),
    stopWhen: stepCountIs(10),
    onStepFinish: ({ toolCalls }) => Promise.all(toolCalls.map(({ toolName }) => run.progress(toolName))),
  };
  return (await generateText(durable(run, settings, { policies }))).text;
}
