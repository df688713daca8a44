// Plain `node:http`, because `fetch` costs more than the engines under test.
import { once } from 'node:events';
import { Agent, request } from 'node:http';

const agent = new Agent({ keepAlive: true });

export const bodyOf = (message) =>
  new Promise((resolve, reject) => {
    const chunks = [];
    message.on('data', (chunk) => chunks.push(chunk));
    message.on('end', () => resolve(Buffer.concat(chunks).toString()));
    message.on('error', reject);
  });

/** A POST if there is a body, or else a GET. Resolves with the answer's text, and rejects unless that is a success. */
export const call = (port, path, body, headers) =>
  new Promise((resolve, reject) => {
    const post = body && { method: 'POST', headers: { 'content-type': 'application/json', ...headers } };
    const answered = (response) =>
      bodyOf(response).then((text) => {
        if (response.statusCode < 300) resolve(text);
        else reject(new Error(`${path} gave ${response.statusCode}: ${text}`));
      }, reject);
    request({ host: '127.0.0.1', port, path, agent, ...post }, answered)
      .on('error', reject)
      .end(body && JSON.stringify(body));
  });

/** Resolves with the port. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  return server.address().port;
}
