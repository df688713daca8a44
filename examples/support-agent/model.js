const { OPENAI_API_KEY, MODEL } = process.env;

const call = (toolName, input) => ({ type: 'tool-call', toolCallId: toolName, toolName, input: JSON.stringify(input) });

/** What a sensible model would do next, given the ticket and the results so far. */
function next(ticket, [order, refund, mail]) {
  if (!order) return call('findOrder', { orderId: ticket.orderId });
  const { orderId, cents, email, error } = order.value;
  if (error) return { type: 'text', text: error };
  if (!refund) return call('refund', { orderId, cents });
  const text = refund.type === 'json' ? `Order ${orderId} is refunded.` : `Order ${orderId} cannot be refunded.`;
  return mail ? { type: 'text', text } : call('sendMail', { to: email, text });
}

const scripted = {
  specificationVersion: 'v3',
  provider: 'example',
  modelId: 'scripted',
  supportedUrls: {},
  async doGenerate({ prompt }) {
    const partsOf = (role) => prompt.filter((message) => message.role === role).flatMap(({ content }) => content);
    const part = next(
      JSON.parse(partsOf('user')[0].text),
      partsOf('tool').map(({ output }) => output),
    );
    const finishReason = { unified: part.type === 'text' ? 'stop' : 'tool-calls' };
    return { content: [part], finishReason, usage: { inputTokens: {}, outputTokens: {} }, warnings: [] };
  },
};

if (MODEL && !OPENAI_API_KEY) throw new Error('MODEL is set, so set OPENAI_API_KEY too.');

/** A key that merely lies in the environment spends nothing: it takes MODEL to leave the script. */
export const model = MODEL ? (await import('@ai-sdk/openai')).openai.chat(MODEL) : scripted;
