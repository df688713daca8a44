import { Usage, type AgentOutputItem, type Model, type ModelRequest, type StreamEvent } from '@openai/agents';
import type { Advise, Conversation } from '../conversation.js';
import { streamedTurn, type StreamFormat } from '../streamed-turn.js';

// A response's `providerData` and the raw `model` events repeat the instructions and every tool's schema.
const STREAM: StreamFormat<StreamEvent> = {
  isShown: ({ type }) => type === 'output_text_delta',
  isHeld: ({ type }) => type === 'response_done',
  isLast: ({ type }) => type === 'response_done',
  stored(event) {
    if (event.type === 'model') return undefined;
    const { providerData: _event, ...own } = event;
    return own.type === 'response_done' ? { ...own, response: { ...own.response, providerData: undefined } } : own;
  },
};

export const adviseOn: Advise = (error) => {
  const { status, headers } = Object(error) as { status?: number; headers?: Partial<Headers> };
  const pauseMs = Number(headers?.get?.('retry-after-ms')) || Number(headers?.get?.('retry-after')) * 1000 || 0;
  return { mayRetry: status === undefined || status >= 500 || [408, 409, 429].includes(status), pauseMs };
};

/** `callIds` are those of the conversation so far: the framework drops or refuses a call whose id it has seen. */
export function recordedModel(conversation: Conversation, callIds: Set<string>, model: Model): Model {
  function expectCalls(output: AgentOutputItem[]): void {
    for (const item of output) {
      if (item.type !== 'function_call') continue;
      item.callId = conversation.expectCall(item.callId, (id) => callIds.has(id));
      callIds.add(item.callId);
    }
  }

  return {
    async getResponse(request) {
      const turn = await conversation.turn(async (signal) => {
        const { providerData: _raw, ...response } = await model.getResponse(until(signal, request));
        return response;
      });
      expectCalls(turn.output);
      return { ...turn, usage: new Usage(turn.usage) };
    },
    getStreamedResponse: (request) =>
      streamedTurn(
        conversation,
        STREAM,
        (signal) => model.getStreamedResponse(until(signal, request)),
        (events) => events.forEach((event) => event.type === 'response_done' && expectCalls(event.response.output)),
      ),
    // The turn's step has had its attempts. One more by the framework would be a turn that a later pass does not take.
    getRetryAdvice: () => ({ suggested: false, replaySafety: 'unsafe' }),
  };
}

const until = (signal: AbortSignal, request: ModelRequest): ModelRequest => ({
  ...request,
  signal: request.signal ? AbortSignal.any([signal, request.signal]) : signal,
});
