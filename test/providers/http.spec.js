import { httpRequest } from 'handback/providers';
import { checkProvider } from 'handback/providers/conformance';
import { freePort } from '../support/control-plane.js';
import { effectOf } from './support/calls.js';
import { startKeyedApi, TOKEN } from './support/keyed-api.js';
import { describeStories, expectOneObject, killStories, sourceOfSuccess } from './support/stories.js';

const HEADERS = { authorization: `Bearer ${TOKEN}` };
const ORDER = { sku: 'tea' };

let api;
beforeEach(async () => (api = await startKeyedApi({ deduplicates: true })));

const optionsFor = ({ url } = api) => ({ name: 'orders.place', baseUrl: url, path: '/orders', headers: HEADERS });
const place = (options) => httpRequest({ ...optionsFor(), ...options });

describe('httpRequest', () => {
  it('passes the conformance kit', async () => {
    const definition = place({ dedupWindowMs: 60_000 });
    const { skipped } = await checkProvider({
      definition,
      input: ORDER,
      harness: { idsFor: api.idsFor, secrets: [TOKEN] },
    });
    expect(new Set(Object.values(skipped))).toEqual(new Set(['It has no lookup.']));
  });

  it.each([
    [{}, 'idempotency-key', 'k1'],
    [{ quoteKey: true }, 'idempotency-key', '"k1"'],
    [{ keyHeader: 'PayPal-Request-Id' }, 'paypal-request-id', 'k1'],
  ])('with %j sends the header %s: %s', async (options, name, value) => {
    await effectOf(place(options), ORDER, { key: 'k1' }).perform();
    expect(api.writes[0].headers[name]).toBe(value);
  });

  it('keeps each field of the path in its own segment, and out of the body', async () => {
    const definition = place({ baseUrl: `${api.url}/v2/`, path: '/shops/{shop}/orders?by={user}', method: 'PUT' });
    await effectOf(definition, { shop: 'a/b?c#d', user: 'x&admin=1', ...ORDER }).perform();
    const url = '/v2/shops/a%2Fb%3Fc%23d/orders?by=x%26admin%3D1';
    expect(api.writes).toMatchObject([{ method: 'PUT', url, body: '{"sku":"tea"}' }]);
  });

  it.each(['..', '.', '', undefined, {}, '\ud800'])('sends nothing for the segment %j', async (shop) => {
    const error = await effectOf(place({ path: '/shops/{shop}/orders' }), { shop }).failure();
    expect(error).toMatchObject({ name: 'Rejected', code: 'INVALID_INPUT' });
    expect(api.writes).toEqual([]);
  });

  it('sends a DELETE with no body, and gives null for an empty answer', async () => {
    api.answer(204);
    expect(await effectOf(place({ method: 'DELETE', path: '/orders/{id}' }), { id: 7 }).perform()).toBeNull();
    expect(api.writes).toMatchObject([{ url: '/orders/7', body: '' }]);
  });

  it('asks a function for the credentials each time, and sends nothing while it fails', async () => {
    const answers = [
      () => Promise.reject(new Error(`Bad secret ${TOKEN}`)),
      () => `Bearer a\n${TOKEN}`,
      () => `Bearer ${TOKEN}\n`,
    ];
    const effect = effectOf(place({ headers: { authorization: () => answers.shift()() } }), ORDER);
    for (const error of [await effect.failure(), await effect.failure()]) {
      expect(error).toMatchObject({ name: 'NotApplied', message: expect.not.stringContaining(TOKEN) });
    }
    expect(api.writes).toEqual([]);
    expect((await effect.perform()).id).toBe('order-1');
  });

  it('takes credentials that the API echoes out of the result', async () => {
    api.answer(200, { id: 1, headers: HEADERS });
    expect(await effectOf(place(), ORDER).perform()).toEqual({
      id: 1,
      headers: { authorization: 'Bearer [redacted]' },
    });
  });

  it('does so with each cookie, and with a session header', async () => {
    api.answer(200, { echoed: ['first-secret', 'second-secret', 'third-secret'] });
    const headers = { ...HEADERS, cookie: 'a=first-secret; b=second-secret', 'x-session': 'third-secret' };
    expect((await effectOf(place({ headers }), ORDER).perform()).echoed).toEqual(Array(3).fill('[redacted]'));
  });

  it.each([
    [{ baseUrl: undefined }, /needs "baseUrl", or else a "gateway"/],
    [{ baseUrl: 'https://ada:hunter2@example.test' }, /^(?!.*hunter2).*with no credentials/],
    [{ path: 'orders' }, /begins with a slash/],
    [{ name: undefined }, /"name" must be/],
    [{ headers: { authorization: undefined } }, /each with a string or a function/],
  ])('refuses the options %j', (options, message) => expect(() => place(options)).toThrow(message));
});

async function storyOf({ deduplicates, lookup, ...policy } = {}) {
  const front = await startKeyedApi({ deduplicates });
  const options = { ...optionsFor(front), ...policy };
  const provider = { baseUrl: front.url, headers: HEADERS };
  const gateway = { options: { path: '/orders', ...policy } };
  const resultFor = () => front.orders[0];
  return {
    factory: 'httpRequest',
    options,
    input: ORDER,
    front,
    provider,
    lookup,
    gateway,
    idsFor: front.idsFor,
    resultFor,
  };
}

const LOOKUP = { path: '/orders', query: { key: '{key}' }, items: '/items', keyField: '/key', providerId: '/id' };

describeStories({
  ...killStories("with the control plane's lookup", () => storyOf({ quoteKey: true, lookup: LOOKUP })),

  async 'with a declared window, a repeat settles a kill'() {
    const it = await storyOf({ deduplicates: true, dedupWindowMs: 3_600_000 });
    async function check(call) {
      const effect = await expectOneObject(call, it);
      expect([sourceOfSuccess(effect), effect.attempts[1].grounds]).toEqual(['worker', ['deduplicated']]);
    }
    return { ...it, dispatched: it.front.holdAfterApplying().reached, check };
  },

  async 'with no window and no lookup, a kill is left to an operator'() {
    const it = await storyOf();
    async function check(call) {
      expect((await call.untilState('UNKNOWN')).manualCheck).toMatch(/POST to \/orders whose Idempotency-Key/);
      await call.resolve({ verdict: 'succeeded', providerId: 'order-1', result: it.front.orders[0] });
      await expectOneObject(call, it);
      expect(it.front.writes).toHaveLength(1);
    }
    return { ...it, dispatched: it.front.holdAfterApplying().reached, check };
  },

  async 'a refused connection counts as not applied'() {
    const it = await storyOf({ maxAttempts: 2, retryDelayMs: 0, baseUrl: `http://127.0.0.1:${await freePort()}` });
    async function check(call) {
      expect(await call.untilState('FAILED')).toMatchObject({ attempt: 2, error: { code: 'ATTEMPTS_EXHAUSTED' } });
    }
    return { ...it, check };
  },
});
