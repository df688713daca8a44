import { HandbackError } from '#protocol';
import {
  defineEffect,
  found,
  foundFailed,
  inconclusive,
  NotApplied,
  Rejected,
  sealed,
  type EffectDefinition,
  type LookupResult,
} from '#worker';
import { HEADER, headersOf, MCP_LOOKUP_TOOL, META, TRY_LATER, type Outcome, type Presented } from './protocol.js';

type Policy<Input, Output> = Pick<
  EffectDefinition<Input, Output>,
  | 'name'
  | 'kind'
  | 'providerId'
  | 'timeoutMs'
  | 'maxAttempts'
  | 'retryDelayMs'
  | 'expiresAfterMs'
  | 'provider'
  | 'manualCheck'
>;

export interface GuardedEffectOptions<Input, Output> extends Policy<Input, Output> {
  /** The guarded route. It gets the input as JSON, and lookups as a GET. */
  url: string | URL | ((input: Input) => string | URL);
  /** Default `POST`. */
  method?: 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  /** The tool's own credentials, for instance. A function is called for each request. */
  headers?: Record<string, string> | (() => Record<string, string> | Promise<Record<string, string>>);
}

export interface GuardedMcpEffectOptions<Input, Output> extends Policy<Input, Output> {
  /** The tool's name on its server. */
  tool: string;
  /** Makes one `tools/call`, such as `(params) => client.callTool(params)`. */
  callTool: (
    params: { name: string; arguments: Record<string, unknown>; _meta: Record<string, unknown> },
    options: { signal: AbortSignal },
  ) => Promise<unknown>;
}

/** A tool's answer, over either transport. `outcome` is missing if the guard did not give it. */
interface Heard {
  outcome?: Outcome;
  verdict: 'succeeded' | 'rejected' | 'try-later' | 'unknown';
  result: unknown;
  message: string;
  retryAfterMs?: number;
}

const RAN_NOTHING = new Set<unknown>(['not-applied', 'sealed', 'refused', 'unavailable'] satisfies Outcome[]);
const QUOTED_CHARS = 500;
const MANUAL_CHECK =
  "Find the key in the tool's table of guard records, and see in the tool's own data whether the work was done. " +
  'Before a retry, make sure that its handler is no longer running.';

/** The effect for a tool behind the guard. Its result is the tool's answer: parsed JSON, or else the text. */
export function guardedEffect<Input = unknown, Output = unknown>(
  options: GuardedEffectOptions<Input, Output>,
): EffectDefinition<Input, Output> {
  const { url, method = 'POST', headers, ...policy } = options;
  if (typeof url !== 'function' && !(/^https?:/.test(String(url)) && URL.canParse(String(url)))) {
    throw new HandbackError(
      'INVALID_OPTION',
      'guardedEffect: "url" must be an http:// or https:// URL, or a function that returns one.',
    );
  }
  if (!/^(POST|PUT|PATCH|DELETE)$/.test(method))
    throw new HandbackError('INVALID_OPTION', 'guardedEffect: "method" must be POST, PUT, PATCH or DELETE.');
  const urlFor = (input: Input) => (typeof url === 'function' ? url(input) : url);
  const headersWith = async (ours: Record<string, string>) => {
    const all = new Headers(typeof headers === 'function' ? await headers() : headers);
    for (const [name, value] of Object.entries(ours)) all.set(name, value);
    return all;
  };
  return defineEffect<Input, Output>({
    manualCheck: MANUAL_CHECK,
    ...policy,
    async perform(input, context) {
      const headers = await headersWith({ ...headersOf(context), 'content-type': 'application/json' });
      const response = await context.fetch(urlFor(input), { method, headers, body: JSON.stringify(input ?? {}) });
      return performed(await hearHttp(response)) as Output;
    },
    async lookup(input, context) {
      const since = context.firstIntentAt.toISOString();
      const headers = await headersWith({
        ...headersOf(context),
        [HEADER.action]: 'lookup',
        [HEADER.since]: since,
        'cache-control': 'no-cache, no-store',
      });
      return lookedUp(
        await hearHttp(await fetch(urlFor(input), { headers, redirect: 'manual', signal: context.signal })),
      );
    },
  });
}

/** The effect for an MCP tool behind the guard. Its input is the tool's arguments, and its result the tool's. */
export function guardedMcpEffect<Input extends Record<string, unknown> = Record<string, unknown>, Output = unknown>(
  options: GuardedMcpEffectOptions<Input, Output>,
): EffectDefinition<Input, Output> {
  const { tool, callTool, ...policy } = options;
  if (typeof tool !== 'string' || typeof callTool !== 'function') {
    throw new HandbackError('INVALID_OPTION', 'guardedMcpEffect needs "tool", a name, and "callTool", a function.');
  }
  const metaOf = ({ key, token, attempt }: Presented) => ({
    [META.key]: key,
    [META.token]: token,
    [META.attempt]: attempt,
  });
  return defineEffect<Input, Output>({
    manualCheck: MANUAL_CHECK,
    ...policy,
    async perform(input, context) {
      const params = { name: tool, arguments: input, _meta: metaOf(context) };
      return performed(hearMcp(await callTool(params, { signal: context.signal }))) as Output;
    },
    async lookup(_input, context) {
      const _meta = { ...metaOf(context), [META.since]: context.firstIntentAt.toISOString() };
      return lookedUp(
        hearMcp(await callTool({ name: MCP_LOOKUP_TOOL, arguments: {}, _meta }, { signal: context.signal })),
      );
    },
  });
}

function performed({ outcome, verdict, result, message, retryAfterMs }: Heard): unknown {
  if (RAN_NOTHING.has(outcome) || verdict === 'try-later') throw new NotApplied(message, { retryAfterMs });
  if (outcome === 'inconclusive' || verdict === 'unknown') throw new Error(message);
  if (verdict === 'rejected') throw new Rejected(message);
  return result;
}

function lookedUp<Output>({ outcome, verdict, result, message, retryAfterMs }: Heard): LookupResult<Output> {
  if (outcome === 'sealed') return sealed();
  if (outcome === 'replayed') return verdict === 'succeeded' ? found(result as Output) : foundFailed(message);
  return inconclusive(outcome ? message : `No guard answered the lookup. ${message}`, { retryAfterMs });
}

async function hearHttp(response: Response): Promise<Heard> {
  const { status, headers } = response;
  const outcome = (headers.get(HEADER.outcome) ?? undefined) as Outcome | undefined;
  const text = await response.text();
  const retryAfterMs = Number(headers.get('retry-after')) * 1000 || undefined;
  const message = `The tool answered ${status}: ${text.slice(0, QUOTED_CHARS)}`;
  return { outcome, verdict: verdictOf(status, outcome !== undefined), result: parsed(text), message, retryAfterMs };
}

function verdictOf(status: number, isGuards: boolean): Heard['verdict'] {
  if (status < (isGuards ? 400 : 300)) return 'succeeded';
  if (status === 429) return 'try-later';
  // From a proxy, a redirect, a conflict or a time-out says nothing certain about the tool behind it.
  const isDoubtful = !isGuards && (status < 400 || status === 409 || status === 499 || TRY_LATER.has(status));
  return status >= 500 || isDoubtful ? 'unknown' : 'rejected';
}

function parsed(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}

function hearMcp(answer: unknown): Heard {
  const { _meta, ...rest } = answer as { _meta?: Record<string, unknown>; isError?: boolean; content?: unknown };
  const { [META.outcome]: outcome, ...meta } = _meta ?? {};
  const result = Object.keys(meta).length > 0 ? { ...rest, _meta: meta } : rest;
  // A server turns whatever a handler throws into an error result, which then lacks the guard's word.
  const verdict = !rest.isError ? 'succeeded' : outcome ? 'rejected' : 'unknown';
  const message = `The tool answered: ${JSON.stringify(rest.content ?? '').slice(0, QUOTED_CHARS)}`;
  return { outcome: outcome as Outcome | undefined, verdict, result, message };
}
