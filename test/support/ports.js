import { once } from 'node:events';
import { createServer } from 'node:net';

/** From below the range that the system gives to outgoing connections, so that it is still free after a restart. */
export async function freePort() {
  for (;;) {
    // `fetch` refuses some ports, the highest of them 10080.
    const port = 10_100 + Math.floor(Math.random() * 20_000);
    const server = createServer().listen(port, '127.0.0.1');
    try {
      await once(server, 'listening');
    } catch (error) {
      if (error.code === 'EADDRINUSE') continue;
      throw error;
    }
    await once(server.close(), 'close');
    return port;
  }
}

export async function freePorts(count) {
  const ports = new Set();
  while (ports.size < count) ports.add(await freePort());
  return [...ports];
}
