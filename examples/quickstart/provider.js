// A stand-in for a payments service. It is slow, so that there is time to stop a worker in the middle of a call.
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

const { HOST = '127.0.0.1', PORT = 7430, LATENCY_MS = 3000 } = process.env;

/** By idempotency key, and in memory only. */
const refunds = new Map();

async function answer(request) {
  const { pathname, searchParams } = new URL(request.url, 'http://payments');
  if (pathname !== '/refunds') return [404, { error: 'Only /refunds is served here.' }];
  if (request.method === 'GET') {
    const key = searchParams.get('key');
    return [200, [...refunds.values()].filter((refund) => key === null || refund.key === key)];
  }

  const key = request.headers['idempotency-key'];
  const { orderId, cents } = await json(request);
  if (!key || !orderId || !(cents > 0)) return [422, { error: 'A refund needs a key, an orderId and cents above 0.' }];
  if (!refunds.has(key)) {
    refunds.set(key, { id: `re_${refunds.size + 1}`, key, orderId, cents });
    console.log(`Refunded ${cents} cents for order ${orderId}`);
  }
  await sleep(Number(LATENCY_MS));
  return [200, refunds.get(key)];
}

const server = createServer(async (request, response) => {
  const [status, body] = await answer(request).catch((error) => [400, { error: error.message }]);
  response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
});
server.listen(PORT, HOST, () => console.log(`Payments on http://${HOST}:${server.address().port}`));
