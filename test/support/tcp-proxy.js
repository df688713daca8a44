import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** A proxy on a free loopback port, in front of the loopback port `targetPort`. */
export async function startTcpProxy(targetPort) {
  const links = new Set();
  let mode = 'forward';
  let trap;

  const server = createServer({ noDelay: true }, (client) => {
    if (mode === 'refuse') return client.destroy();
    const target = connect({ port: targetPort, host: '127.0.0.1', noDelay: true });
    const link = {
      silent: mode === 'blackhole',
      trap: undefined,
      cut() {
        links.delete(link);
        client.destroy();
        target.destroy();
      },
    };
    links.add(link);
    client.on('data', (chunk) => {
      if (link.silent) return;
      if (trap?.matches(chunk)) [link.trap, trap] = [trap, undefined];
      target.write(chunk);
    });
    target.on('data', (chunk) => {
      if (!link.silent && !link.trap) client.write(chunk);
      link.trap?.answered(link.cut);
    });
    client.on('error', () => {}).on('close', () => target.end(link.cut));
    target.on('error', () => {}).on('close', () => link.silent || client.end(link.cut));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const cut = () => links.forEach((link) => link.cut());
  return {
    port: server.address().port,

    /** Closes every open connection. New ones work. */
    cut,

    /** Closes every open connection, and new ones too until `restore()`. */
    refuse() {
      mode = 'refuse';
      cut();
    },

    /** Drops all bytes without a word: for good on open connections, and on those made before `restore()`. */
    blackhole() {
      mode = 'blackhole';
      for (const link of links) link.silent = true;
    },

    restore() {
      mode = 'forward';
    },

    /**
     * Forwards the next request that holds the text `containing`, lets nothing come back, and then cuts that
     * connection: when `when()` resolves, or else as soon as the target says anything. Resolves after the cut.
     */
    cutAfterRequest({ containing = '', when } = {}) {
      return new Promise((resolve, reject) => {
        let cutting;
        trap = {
          matches: (chunk) => chunk.includes(containing),
          answered: (cutLink) => (cutting ??= Promise.resolve(when?.()).finally(cutLink).then(resolve, reject)),
        };
      });
    },

    async close() {
      cut();
      await once(server.close(), 'close');
    },
  };
}
