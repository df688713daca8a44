import { once } from 'node:events';
import { createServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { waitUntil } from '../../support/processes.js';

const open = new Set();
afterAll(() => Promise.all([...open].map((front) => front.close())));

/**
 * An HTTP server on a loopback port that puts faults in front of a service.
 *
 * @param serve takes `{ method, path, query, headers, body, applied }` and gives `{ status, headers, body }`. It is
 *   called at once; a service that tracks requests in flight awaits `applied` before it applies a write.
 * @param emptyList what the service answers to a read that finds nothing.
 */
export async function startFront(serve, emptyList) {
  const front = new Front(serve, emptyList);
  await once(front.server.listen(0, '127.0.0.1'), 'listening');
  front.url = `http://127.0.0.1:${front.server.address().port}`;
  open.add(front);
  return front;
}

class Front {
  /** Every request that arrived. */
  writes = [];
  reads = [];
  /** While set, reads get this answer, or what this function gives if it gives any. */
  readsGet;
  server = createServer({ keepAliveTimeout: 0 }, (request, response) => {
    this.#take(request, response).catch((error) => response.writeHead(599).end(error.stack));
  });
  #faults = [];

  constructor(serve, emptyList) {
    Object.assign(this, { serve, emptyList });
  }

  lagReads() {
    this.readsGet = { status: 200, body: this.emptyList };
  }

  // Each of these is spent on one write.

  /** Applies it only on `release()`, even if its sender has gone by then. */
  holdBeforeApplying() {
    return this.#inject({ holds: 'before' });
  }

  holdAfterApplying() {
    return this.#inject({ holds: 'after' });
  }

  dropAfterApplying() {
    return this.#inject({ drops: true });
  }

  /** Does not apply it. */
  answer(status, body, headers) {
    return this.#inject({ answer: { status, body, headers } });
  }

  async close() {
    if (!open.delete(this)) return;
    const closed = once(this.server.close(), 'close');
    this.server.closeAllConnections();
    await closed;
  }

  #inject(behaviour) {
    let release;
    const fault = { ...behaviour, released: new Promise((resolve) => (release = resolve)) };
    this.#faults.push(fault);
    return { release, reached: () => waitUntil('a write to reach the service', () => fault.isReached) };
  }

  async #take(incoming, response) {
    const { method, headers, url } = incoming;
    const { pathname: path, searchParams: query } = new URL(url, this.url);
    const request = { method, url, path, query, headers, body: await text(incoming) };
    const answer = await (method === 'GET' ? this.#read(request) : this.#write(request));
    if (!answer) return incoming.socket.resetAndDestroy();
    const { status = 200, body = '' } = answer;
    response.writeHead(status, { 'content-type': 'application/json', ...answer.headers });
    response.end(typeof body === 'string' ? body : JSON.stringify(body));
  }

  #read(request) {
    this.reads.push(request);
    return (typeof this.readsGet === 'function' ? this.readsGet(request) : this.readsGet) ?? this.serve(request);
  }

  async #write(request) {
    this.writes.push(request);
    const fault = this.#faults.shift() ?? {};
    const isHeld = fault.holds === 'before';
    fault.isReached = isHeld;
    const answer = fault.answer ?? (await this.serve({ ...request, applied: isHeld && fault.released }));
    fault.isReached = true;
    if (fault.holds) await fault.released;
    return fault.drops ? undefined : answer;
  }
}
