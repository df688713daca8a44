import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { freePort } from './control-plane.js';
import { waitUntil } from './processes.js';

/**
 * A stand-in for an outside service, on a loopback port. It is not idempotent: it applies every request that it gets.
 *
 * - `POST /effects`, with `Idempotency-Key`, an optional `Attempt` and a JSON body, answers `{ id, key, input }`.
 * - `GET /effects?key=KEY` answers `{ items }`, with what it has applied under the key. Without one, everything.
 * - `POST /seal?key=KEY&attempt=N` answers the same and, if it has nothing, bars attempts up to N.
 *
 * @param options.deduplicates whether a repeated key gets the first answer and is not applied.
 */
export async function startProvider(options) {
  const provider = new Provider(await freePort(), options);
  await provider.comeBack();
  return provider;
}

class Provider {
  /** Every `POST /effects` that arrived: `{ key, attempt, input, atMs }`. */
  requests = [];
  /** What happened in the world: `{ id, key, input }`. */
  applied = [];
  /** Every lookup that arrived: `{ key, atMs }`. */
  lookups = [];
  mostLookupsAtOnce = 0;
  /** While true, lookups do not see what was applied. */
  lookupsLag = false;
  /** While set, lookups get this status and no answer. */
  lookupStatus;
  #port;
  #faults = [];
  #sealedUpTo = new Map();
  #openLookups = 0;
  #lookupGate;
  #server = createServer((request, response) => this.#serve(request, response).catch(() => response.destroy()));

  constructor(port, { deduplicates = false } = {}) {
    this.#port = port;
    this.deduplicates = deduplicates;
    // A client that reuses a connection just as the server drops it would see a reset that no test asked for.
    this.#server.keepAliveTimeout = 0;
    this.#server.unref();
  }

  get url() {
    return `http://127.0.0.1:${this.#port}`;
  }

  /** How often the key was applied. */
  count(key) {
    return this.applied.filter((it) => it.key === key).length;
  }

  /** The keys that were applied more than once. */
  get duplicates() {
    const seen = new Set();
    return this.applied.map(({ key }) => key).filter((key) => seen.has(key) || !seen.add(key));
  }

  // Each fault is spent on the next request, or the next `times`, that `match` accepts.

  /** Applies it only on `release()`, even if its sender has gone by then. */
  holdBeforeApplying(options) {
    return this.#inject({ holds: 'before' }, options);
  }

  /** Applies it, and answers only on `release()`. */
  holdAfterApplying(options) {
    return this.#inject({ holds: 'after' }, options);
  }

  resetBeforeApplying(options) {
    return this.#inject({ resets: 'before' }, options);
  }

  resetAfterApplying(options) {
    return this.#inject({ resets: 'after' }, options);
  }

  answerWithoutId(options) {
    return this.#inject({ omitsId: true }, options);
  }

  /** Answers with this status, and does not apply it. */
  refuse(status, options) {
    return this.#inject({ status }, options);
  }

  /** Lookups get no answer until `release()`. */
  hangLookups() {
    let release;
    this.#lookupGate = new Promise((resolve) => (release = resolve));
    return { release };
  }

  /** Connections are refused until `comeBack()`. */
  async goAway() {
    if (!this.#server.listening) return;
    const closed = once(this.#server.close(), 'close');
    this.#server.closeAllConnections();
    await closed;
  }

  async comeBack() {
    await once(this.#server.listen(this.#port, '127.0.0.1'), 'listening');
  }

  close() {
    return this.goAway();
  }

  /** `reached(n)` resolves with the n-th request that met the fault. `release()` also ends the fault. */
  #inject(behaviour, { match = () => true, times = 1 } = {}) {
    let open;
    const fault = { ...behaviour, match, times, met: [], released: new Promise((resolve) => (open = resolve)) };
    this.#faults.push(fault);
    return {
      reached: (count = 1) => waitUntil(`request ${count} to reach the provider`, () => fault.met[count - 1]),
      release() {
        fault.times = 0;
        open();
      },
    };
  }

  async #serve(request, response) {
    const { pathname, searchParams } = new URL(request.url, this.url);
    const send = (status, body) =>
      response.writeHead(status, { 'content-type': 'application/json' }).end(JSON.stringify(body));
    if (request.method === 'POST' && pathname === '/effects') return this.#perform(request, send);
    if (pathname !== '/effects' && pathname !== '/seal') return send(404, { error: 'No such path.' });

    const key = searchParams.get('key');
    this.lookups.push({ key, atMs: performance.now() });
    this.mostLookupsAtOnce = Math.max(this.mostLookupsAtOnce, ++this.#openLookups);
    await Promise.race([this.#lookupGate, once(response, 'close')]);
    this.#openLookups--;
    if (this.lookupStatus) return send(this.lookupStatus, { error: 'Lookups are down.' });
    const items = this.lookupsLag ? [] : this.applied.filter((it) => key === null || it.key === key);
    if (pathname === '/seal' && items.length === 0) this.#sealedUpTo.set(key, Number(searchParams.get('attempt')));
    return send(200, { items });
  }

  async #perform(request, send) {
    const { 'idempotency-key': key, attempt = 1 } = request.headers;
    const seen = { key, attempt: Number(attempt), input: await json(request), atMs: performance.now() };
    this.requests.push(seen);
    const fault = this.#faults.find(({ met, times, match }) => met.length < times && match(seen)) ?? {};
    fault.met?.push(seen);

    if (fault.status) return send(fault.status, { error: `Refused with ${fault.status}.` });
    if (fault.resets === 'before') return request.socket.resetAndDestroy();
    if (fault.holds === 'before') await fault.released;
    if (seen.attempt <= (this.#sealedUpTo.get(key) ?? 0)) return send(409, { error: 'This attempt is sealed.' });
    const made = this.#apply(seen);
    if (fault.resets === 'after') return request.socket.resetAndDestroy();
    if (fault.holds === 'after') await fault.released;
    return send(200, fault.omitsId ? { ...made, id: undefined } : made);
  }

  #apply({ key, input }) {
    const earlier = this.deduplicates && this.applied.find((it) => it.key === key);
    if (earlier) return earlier;
    this.applied.push({ id: `id-${this.applied.length + 1}`, key, input });
    return this.applied.at(-1);
  }
}
