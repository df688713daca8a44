import { NotApplied, Rejected, type PerformContext } from '#worker';
import type { Answer, ReadAnswer, Verdict } from '../../answers.js';
import { beforeSending } from './input.js';
import { redact, reveal, type Endpoint, type Secret } from './options.js';
import { sendWithOwnClient, type Send } from './own-client.js';

export interface Write {
  method?: string;
  /** Under the base URL. */
  path: string;
  headers: Record<string, string>;
  body?: string;
  /** What a user's own client is to send instead of `body`. */
  params?: unknown;
}

export interface HttpServiceOptions extends Endpoint {
  readAnswer: ReadAnswer;
  bearer?: Secret;
  headers?: Record<string, Secret | undefined>;
  /** An answer with no id is then no success. */
  givesIds?: boolean;
  send?: Send<never>;
}

/** A read that the service did not answer with what was asked for. */
export class ReadFailed extends Error {
  constructor(readonly verdict: Verdict) {
    super(verdict.error?.message);
  }
}

type Fetch = typeof fetch;

const HOLDS_SECRET = /auth|key|token|secret|cookie|password/i;

export const asJson = (value: unknown): Pick<Write, 'headers' | 'body' | 'params'> => ({
  headers: { 'content-type': 'application/json; charset=utf-8' },
  body: JSON.stringify(value),
  params: value,
});

/** One service's HTTP API. It never repeats a request, and keeps the credentials out of all that it returns or throws. */
export class HttpService {
  readonly #options: HttpServiceOptions;

  constructor(options: HttpServiceOptions) {
    this.#options = options;
  }

  /** Sends one request. Resolves with the answer's body, or throws what the answer proves. */
  async write(context: PerformContext, describe: () => Write | Promise<Write>): Promise<unknown> {
    const { readAnswer, givesIds, send } = this.#options;
    const write = await beforeSending(describe);
    const { headers, secrets } = await this.#headers(write.headers).catch((error: Error) => {
      throw new NotApplied(error.message, { cause: error.cause });
    });
    const { method = 'POST', path, body } = write;
    const response = await (send
      ? sendWithOwnClient(send, write, context)
      : context.fetch(this.#url(path), { method, headers, body }));
    const answer = await answerOf(response, secrets);
    const { status, providerId, error, retryAfterMs } = readAnswer(answer);
    if (status === 'not-applied') throw new NotApplied(error?.message, { retryAfterMs });
    if (status === 'failed') throw new Rejected(error?.message, { code: error?.code });
    if (status === 'unknown') throw Object.assign(new Error(error?.message), { code: error?.code });
    if (givesIds && !providerId) throw new Error(`The answer had the status ${answer.status}, but no id.`);
    return answer.body;
  }

  /** @throws ReadFailed */
  async read({ fetch }: { fetch: Fetch }, path: string, query?: URLSearchParams): Promise<Answer> {
    const { headers, secrets } = await this.#headers({});
    const url = this.#url(query?.size ? `${path}?${query.toString()}` : path);
    const answer = await answerOf(await fetch(url, { headers }), secrets);
    const verdict = this.#options.readAnswer(answer);
    if (verdict.status !== 'succeeded') throw new ReadFailed(verdict);
    return answer;
  }

  #url(path: string): string {
    const { gateway, baseUrl } = this.#options;
    return gateway ? path : baseUrl!.replace(/\/+$/, '') + path;
  }

  async #headers(own: Record<string, string>): Promise<{ headers: Headers; secrets: string[] }> {
    const { gateway, bearer, headers: configured } = this.#options;
    const authorization = bearer && !gateway ? `Bearer ${await reveal(bearer)}` : undefined;
    const headers = new Headers();
    const secrets: string[] = [];
    for (const [name, secret] of Object.entries({ ...configured, ...(authorization && { authorization }) })) {
      if (secret === undefined) continue;
      const value = await reveal(secret);
      // `Headers` would refuse it too, in a message that quotes it.
      if (/[^\t -~]/.test(value)) throw new Error(`The header ${name} has a character that a header cannot hold.`);
      headers.set(name, value);
      if (HOLDS_SECRET.test(name)) secrets.push(value.split(' ').at(-1)!);
    }
    for (const [name, value] of Object.entries(own)) headers.set(name, value);
    return { headers, secrets };
  }
}

async function answerOf(response: Response, secrets: string[]): Promise<Answer> {
  const { status, headers } = response;
  const text = redact(await response.text(), secrets);
  try {
    return { status, headers, body: JSON.parse(text) };
  } catch {
    return { status, headers, body: text };
  }
}
