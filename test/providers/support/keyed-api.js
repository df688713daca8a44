import { startFront } from './front.js';

export const TOKEN = 'orders-token-0123456789';

/**
 * A stand-in for an API that takes an `Idempotency-Key`, quoted or not. If it `deduplicates`, it does so as the IETF
 * draft says. `GET /orders?key=KEY` lists what it made, newest first and `pageSize` at a time; without a key, all of it.
 */
export async function startKeyedApi({ deduplicates = false, pageSize = 2 } = {}) {
  const orders = [];
  const running = new Set();

  async function post({ headers, body, applied }) {
    const key = headers['idempotency-key']?.replaceAll('"', '');
    if (deduplicates && running.has(key)) return { status: 409, body: { title: 'Still running' } };
    const earlier = deduplicates && orders.find((it) => it.key === key);
    if (earlier) return { status: 201, body: earlier };
    running.add(key);
    await applied;
    running.delete(key);
    orders.push({ id: `order-${orders.length + 1}`, key, input: body ? JSON.parse(body) : null });
    return { status: 201, body: orders.at(-1) };
  }

  function get({ query }) {
    const start = Number(query.get('from'));
    const all = orders.filter(({ key }) => !query.has('key') || key === query.get('key')).reverse();
    const end = start + pageSize;
    return { body: { items: all.slice(start, end), next: end < all.length ? end : undefined } };
  }

  const serve = (request) => {
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return { status: 401, body: { title: 'Who are you?' } };
    return request.method === 'GET' ? get(request) : post(request);
  };
  return Object.assign(await startFront(serve, { items: [] }), {
    orders,
    pageSize,
    idsFor: (key) => orders.filter((it) => it.key === key).map(({ id }) => id),
  });
}
