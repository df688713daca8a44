import { HandbackError, MAX_GATEWAY_BODY_BYTES, type Link } from '#protocol';

/** On whose behalf a request goes. */
export type Warrant = { key: string; attempt: number; token: number } | { lookupId: string };

const WITHOUT_BODY = new Set([204, 205, 304]);
/** Lets `Request` parse a bare path. */
const NO_ORIGIN = 'http://relative.invalid';

/** A `fetch` that hands the request to the control plane, which adds the credentials and calls the provider. */
export class GatewayFetch {
  /** Only the gateway knows what left it, and it tells the control plane itself. */
  readonly sentNothing = false;
  retryAfterMs = 0;

  constructor(
    private readonly link: Link,
    private readonly provider: string,
    private readonly warrant: Warrant,
    private readonly signal: AbortSignal,
  ) {}

  readonly fetch: typeof fetch = async (input, init) => {
    const isPath = typeof input === 'string' && input.startsWith('/');
    const request = new Request(isPath ? NO_ORIGIN + input : input, init);
    const body = Buffer.from(await request.arrayBuffer());
    if (body.length > MAX_GATEWAY_BODY_BYTES) {
      throw new HandbackError(
        'PAYLOAD_TOO_LARGE',
        `The gateway takes bodies of up to ${MAX_GATEWAY_BODY_BYTES} bytes, and this has ${body.length}.`,
      );
    }
    const call = {
      ...this.warrant,
      provider: this.provider,
      method: request.method,
      url: isPath ? input : request.url,
      headers: Object.fromEntries(request.headers),
      bodyBase64: body.toString('base64'),
    };
    const answer = await this.link.call('CallProvider', call, Infinity, AbortSignal.any([this.signal, request.signal]));
    this.retryAfterMs = answer.retryAfterMs ?? 0;
    const { status, headers, bodyBase64 } = answer;
    return new Response(WITHOUT_BODY.has(status) ? null : Buffer.from(bodyBase64, 'base64'), {
      status,
      headers: headers as Record<string, string>,
    });
  };
}
