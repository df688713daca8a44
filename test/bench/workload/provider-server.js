// A provider that is not idempotent: it applies every POST at once, and answers after the delay that the POST names.
import { createServer } from 'node:http';
import { nowMs } from '../figures.js';
import { bodyOf, listen } from './http.js';

const { keepsHistory, lookupMs = 0 } = JSON.parse(process.argv[2]);

const keys = new Set();
const counts = { applied: 0, interrupted: 0 };
const history = { effects: [], lookups: [] };
let openLookups = 0;

const after = (delayMs, action) => (delayMs ? setTimeout(action, delayMs) : action());

function apply({ key, worker, delayMs }, response) {
  keys.add(key);
  const id = String(++counts.applied);
  if (keepsHistory) history.effects.push({ key, worker, at: nowMs() });
  if (delayMs) response.on('close', () => response.writableEnded || counts.interrupted++);
  after(delayMs, () => response.end(JSON.stringify({ id })));
}

function lookUp(key, response) {
  history.lookups.push({ at: nowMs(), open: ++openLookups });
  after(lookupMs, () => {
    openLookups--;
    response.end(JSON.stringify(keys.has(key)));
  });
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) => {
  if (request.method === 'POST') {
    return bodyOf(request).then(
      (text) => apply(JSON.parse(text), response),
      () => response.destroy(),
    );
  }
  const { pathname, searchParams } = new URL(request.url, 'http://provider');
  if (pathname === '/effects') return lookUp(searchParams.get('key'), response);
  response.end(JSON.stringify(pathname === '/history' ? history : { ...counts, distinct: keys.size }));
});
console.log(JSON.stringify({ msg: 'ready', port: await listen(server) }));
