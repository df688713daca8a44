import { randomUUID } from 'node:crypto';
import { gateway, type LanguageModel } from 'ai';
import type { Advise, Conversation } from '../conversation.js';
import { streamedTurn, type StreamFormat } from '../streamed-turn.js';

// The model interfaces of AI SDK 6 and 7 differ in nothing that is read here.
type Model = Extract<LanguageModel, { specificationVersion: 'v3' }>;
type CallOptions = Parameters<Model['doGenerate']>[0];
type Generated = Awaited<ReturnType<Model['doGenerate']>>;
type Part = Awaited<ReturnType<Model['doStream']>>['stream'] extends ReadableStream<infer It> ? It : never;

const PREAMBLE = new Set<Part['type']>(['stream-start', 'response-metadata', 'raw']);

const STREAM: StreamFormat<Part> = {
  isShown: ({ type }) => !PREAMBLE.has(type),
  isHeld: (part) => part.type === 'finish' || (part.type === 'tool-call' && !part.providerExecuted),
  isLast: ({ type }) => type === 'finish',
  stored: (part) => (part.type === 'raw' ? undefined : part),
};

/** A key, since AI SDK 7 hands an older model back inside a proxy. */
const RECORDED = Symbol('recorded');

export const adviseOn: Advise = (error) => {
  const { isRetryable, responseHeaders: headers } = Object(error) as {
    isRetryable?: boolean;
    responseHeaders?: Record<string, string>;
  };
  const pauseMs = Number(headers?.['retry-after-ms']) || Number(headers?.['retry-after']) * 1000 || 0;
  return { mayRetry: isRetryable === true, pauseMs };
};

export function recordedModel(conversation: Conversation, given: LanguageModel): Model {
  const model = (
    typeof given === 'string' ? (globalThis.AI_SDK_DEFAULT_PROVIDER ?? gateway).languageModel(given) : given
  ) as Model;
  if (RECORDED in model) return model;

  function expectCalls(parts: (Part | Generated['content'][number])[]): void {
    for (const part of parts)
      if (part.type === 'tool-call' && !part.providerExecuted)
        part.toolCallId = conversation.expectCall(part.toolCallId);
  }

  async function* open(options: CallOptions): AsyncGenerator<Part> {
    for await (const part of (await model.doStream(options)).stream) {
      if (part.type === 'error') throw part.error;
      yield part;
    }
  }

  const wrapped: Model = {
    specificationVersion: model.specificationVersion,
    provider: model.provider,
    modelId: model.modelId,
    supportedUrls: model.supportedUrls,
    async doGenerate(options) {
      const turn = await conversation.turn(async (signal) => outputOf(await model.doGenerate(until(signal, options))));
      expectCalls(turn.content);
      return turn;
    },
    doStream(options) {
      const parts = streamedTurn(conversation, STREAM, (signal) => open(until(signal, options)), expectCalls);
      return Promise.resolve({ stream: ReadableStream.from(parts) });
    },
  };
  return Object.assign(wrapped, { [RECORDED]: true });
}

const until = (signal: AbortSignal, options: CallOptions): CallOptions => ({
  ...options,
  abortSignal: options.abortSignal ? AbortSignal.any([signal, options.abortSignal]) : signal,
});

/** The request holds the whole conversation, and the headers may hold credentials, so neither is kept. */
function outputOf({ request: _request, response = {}, ...output }: Generated): Generated {
  // The AI SDK would make up an id and a time anew on every pass.
  const { id = randomUUID(), timestamp = new Date(), modelId } = response;
  return { ...output, response: { id, timestamp, modelId } };
}
