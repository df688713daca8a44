import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { deferred } from '#runtime';

/** A provider that knows nothing of tokens or keys: it applies every write. `answer` scripts what it says. */
export async function startRecordingServer() {
  const provider = {
    requests: [],
    get writes() {
      return this.requests.filter(({ method }) => method !== 'GET');
    },
    answer: (request) => ({ status: 201, body: { id: `obj_${provider.writes.indexOf(request) + 1}` } }),
    /** Writes are applied, and their answers wait until the returned function is called. */
    holdAnswers() {
      const gate = deferred();
      provider.gate = gate.promise;
      return gate.resolve;
    },
    close() {
      server.closeAllConnections();
      return once(server.close(), 'close');
    },
  };
  const server = createServer(async (incoming, response) => {
    const request = {
      method: incoming.method,
      url: incoming.url,
      clientPort: incoming.socket.remotePort,
      headers: incoming.headers,
      body: await buffer(incoming),
    };
    provider.requests.push(request);
    if (request.method !== 'GET') await provider.gate;
    const { status, headers, body, reset } = await provider.answer(request);
    if (reset) return incoming.socket.destroy();
    response.writeHead(status, headers).end(Buffer.isBuffer(body) ? body : JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  provider.url = `http://127.0.0.1:${server.address().port}`;
  return provider;
}
