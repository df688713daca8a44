import type { Fault, Harness } from './subject.js';
import { passOn, type Intercept } from './trial.js';

export const RETRY_AFTER_MS = 7000;

/** Ends a check that does not apply, with the reason. */
export class Skip extends Error {}

export const answering = (status: number, headers?: Record<string, string>): Response =>
  Response.json({ message: 'A fault made by the conformance kit.' }, { status, headers });

export const rateLimited = (): Response => answering(429, { 'retry-after': String(RETRY_AFTER_MS / 1000) });

function dropped(): never {
  throw new TypeError('fetch failed', { cause: Object.assign(new Error('read ECONNRESET'), { code: 'ECONNRESET' }) });
}

/** Only the first write meets the fault, so that a hidden retry gets through and is counted. */
const afterApplying =
  (answer: () => Response): Intercept =>
  async (request, index) => {
    const response = await passOn(request);
    if (index > 0) return response;
    await response.arrayBuffer();
    return answer();
  };

export const instead =
  (answer: () => Response): Intercept =>
  () =>
    Promise.resolve().then(answer);

/** The forms that each fault takes over HTTP. */
const FORMS: Record<Fault, Record<string, Intercept>> = {
  'drop-answer': { 'a dropped connection': afterApplying(dropped) },
  'server-error': Object.fromEntries(
    [500, 502, 503, 504].map((status) => [`a ${status}`, afterApplying(() => answering(status))]),
  ),
  'try-later': { 'a 429': instead(rateLimited) },
  'lookup-down': {
    'a dropped connection': instead(dropped),
    'a 500': instead(() => answering(500)),
    'a 401': instead(() => answering(401)),
    'a 403': instead(() => answering(403)),
    'a 429': instead(rateLimited),
    "a proxy's page": instead(() => new Response('<h1>Sign in</h1>', { headers: { 'content-type': 'text/html' } })),
  },
};

/** Runs `check` under each form of the fault. `intercept` is undefined if the harness makes the fault. */
export async function underFault(
  harness: Harness,
  fault: Fault,
  check: (form: string, intercept?: Intercept) => Promise<void>,
): Promise<void> {
  if (!harness.inject) {
    for (const [form, intercept] of Object.entries(FORMS[fault])) await check(form, intercept);
    return;
  }
  const end = await harness.inject(fault);
  if (!end) throw new Skip(`The harness has no fault "${fault}".`);
  try {
    await check(`the fault "${fault}"`);
  } finally {
    await end();
  }
}
