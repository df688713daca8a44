import { MAX_GATEWAY_BODY_BYTES } from '#protocol';
import { withoutCredentials } from '#providers';
import type { Provider } from './provider-request.js';

export interface Answer {
  status: number;
  headers: Record<string, string>;
  bodyBase64: string;
}

/** `fetch` has already decoded the body, and a session is a credential. */
const NOT_RETURNED =
  /^(set-cookie|connection|keep-alive|transfer-encoding|content-length|content-encoding|trailer|upgrade)$/;

/** Reads a whole answer. It will be stored, so credentials that the provider echoes are taken out. */
export async function readWhole(response: Response, provider: Provider): Promise<Answer> {
  const chunks: Uint8Array[] = [];
  let bytes = 0;
  for await (const chunk of (response.body ?? []) as AsyncIterable<Uint8Array>) {
    bytes += chunk.length;
    if (bytes > MAX_GATEWAY_BODY_BYTES) throw new Error(`its answer is larger than ${MAX_GATEWAY_BODY_BYTES} bytes`);
    chunks.push(chunk);
  }
  const redact = (text: string) => withoutCredentials(text, provider.headers);
  const headers = [...response.headers].filter(([name]) => !NOT_RETURNED.test(name));
  return {
    status: response.status,
    headers: Object.fromEntries(headers.map(([name, value]) => [name, redact(value)])),
    // Latin-1 maps bytes to characters one to one, so a binary body comes through whole.
    bodyBase64: Buffer.from(redact(Buffer.concat(chunks).toString('latin1')), 'latin1').toString('base64'),
  };
}

/** Parsed JSON, or else the text. */
export function bodyOf({ bodyBase64 }: Answer): unknown {
  const text = Buffer.from(bodyBase64, 'base64').toString();
  try {
    return JSON.parse(text);
  } catch {
    return text;
  }
}
