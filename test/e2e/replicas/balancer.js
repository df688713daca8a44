import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';

/** Deals connections out to the loopback `ports` in turn. It has no health check and no retry. */
export async function startBalancer(ports) {
  const sockets = new Set();
  const dealt = ports.map(() => 0);
  let turn = 0;
  const server = createServer({ noDelay: true }, (client) => {
    const index = turn++ % ports.length;
    const target = connect({ port: ports[index], host: '127.0.0.1', noDelay: true }, () => dealt[index]++);
    sockets.add(client.on('close', () => sockets.delete(client)));
    pipeline(client, target, client, () => [client, target].forEach((socket) => socket.destroy()));
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return {
    address: `127.0.0.1:${server.address().port}`,
    /** How many connections each port has accepted. */
    dealt,
    close() {
      for (const socket of sockets) socket.destroy();
      server.close();
    },
  };
}
