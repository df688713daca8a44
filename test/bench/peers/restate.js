import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import { fileURLToPath } from 'node:url';
import { freePorts } from '../../support/ports.js';
import { startProgram, tempDir } from '../../support/processes.js';
import { call, listen } from '../workload/http.js';
import { startScript } from '../workload/provider.js';

const SERVER = `@restatedev/restate-server-${process.platform}-${process.arch}/bin/restate-server`;
const FLAGS = ['--no-logo', '--listen-mode=tcp', '--bind-ip=127.0.0.1', '--advertised-host=127.0.0.1'];
/** By default it would take a minute to notice a frozen worker. */
const QUICK_DETECTION = {
  RESTATE_WORKER__INVOKER__HTTP2_KEEP_ALIVE_INTERVAL: '1s',
  RESTATE_WORKER__INVOKER__HTTP2_KEEP_ALIVE_TIMEOUT: '2s',
};

export async function start({ hasFaults, partitions }) {
  const [nodePort, ingressPort, adminPort] = await freePorts(3);
  const server = startProgram(fileURLToPath(import.meta.resolve(SERVER)), FLAGS, {
    cwd: tempDir(),
    env: {
      DO_NOT_TRACK: '1',
      RESTATE_DISABLE_TELEMETRY: 'true',
      RESTATE_LOG_FILTER: 'warn',
      RESTATE_DEFAULT_NUM_PARTITIONS: partitions,
      RESTATE_BIND_ADDRESS: `127.0.0.1:${nodePort}`,
      RESTATE_INGRESS__BIND_ADDRESS: `127.0.0.1:${ingressPort}`,
      RESTATE_ADMIN__BIND_ADDRESS: `127.0.0.1:${adminPort}`,
      ...(hasFaults && QUICK_DETECTION),
    },
  });
  const run = (it) => call(ingressPort, '/bench/run', it, { 'idempotency-key': it.id }).then(() => 'completed');

  // Restate calls its workers at one address, so replacing them takes a load balancer. This one prefers the newest.
  const workers = [];
  const balancer = createServer({ noDelay: true }, (socket) =>
    pipeline(socket, connect({ host: '127.0.0.1', port: workers.at(-1).port, noDelay: true }), socket, () => {}),
  );

  async function register(port) {
    await server.waitFor('the deployment', () => call(adminPort, '/deployments', { uri: `http://127.0.0.1:${port}` }));
    await server.waitFor('a first run', () => run({ id: 'first', steps: [] }));
  }

  return {
    pids: () => [server.pid],
    async startWorker(settings) {
      const url = new URL('restate-worker.js', import.meta.url);
      const worker = await startScript(url, settings, { env: { RESTATE_LOGGING: 'WARN' } });
      if (workers.push(worker) === 1) await register(hasFaults ? await listen(balancer) : worker.port);
      return worker;
    },
    run,
    stop: () => server.kill(),
  };
}
