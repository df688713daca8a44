// A provider that only counts: every POST is applied, whatever its key.
import { createServer } from 'node:http';

const keys = new Set();
let requests = 0;

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  if (request.method !== 'POST') return response.end(JSON.stringify({ requests, keys: keys.size }));
  keys.add(request.headers['idempotency-key']);
  request.resume().on('end', () => response.end(JSON.stringify({ id: String(++requests) })));
});
server.listen(0, '127.0.0.1', () => {
  console.log(JSON.stringify({ msg: 'listening', url: `http://127.0.0.1:${server.address().port}` }));
});
