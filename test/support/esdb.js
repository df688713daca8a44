import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, mkdtempSync, openSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { freePorts } from './ports.js';
import { until } from './until.js';

const START_TIMEOUT_MS = 90_000;
/** What every new server comes with. */
const ADMIN = 'admin:changeit';

/** The server that HANDBACK_TEST_ESDB names, or else a new one. It may be shared, so use a namespace of your own. */
export async function anyEsdb() {
  const url = process.env.HANDBACK_TEST_ESDB;
  return url ? { url, stop: async () => {} } : startEsdb();
}

/** Starts the executable that HANDBACK_TEST_ESDB_BIN names, on loopback, and resolves once it takes writes. */
export async function startEsdb({ size = 1, tls = false } = {}) {
  const dir = mkdtempSync(join(tmpdir(), 'handback-esdb-'));
  const certificates = tls ? makeCertificates(dir) : undefined;
  const ports = await freePorts(size * 2);
  const nodePorts = ports.slice(0, size);
  const nodes = nodePorts.map((port, index) => {
    const seeds = nodePorts.filter((other) => other !== port).map((other) => `127.0.0.1:${other}`);
    return new EsdbNode(join(dir, `node-${index}`), port, certificates, [
      `--replication-port=${ports[size + index]}`,
      ...(size > 1 ? [`--cluster-size=${size}`, `--gossip-seed=${seeds.join(',')}`] : []),
    ]);
  });
  const server = new Esdb(dir, nodes, certificates);
  try {
    await server.ready();
  } catch (error) {
    await server.stop();
    throw error;
  }
  return server;
}

/** `kill`, `freeze` and `thaw` act on every node. For one node, call them on `await leader()` or one of `nodes`. */
class Esdb {
  constructor(dir, nodes, certificates) {
    this.dir = dir;
    this.nodes = nodes;
    this.port = nodes[0].port;
    this.caFile = certificates?.caFile;
    const hosts = nodes.map(({ port }) => `127.0.0.1:${port}`).join(',');
    this.url = certificates
      ? `esdb://${ADMIN}@${hosts}?tls=true&tlsCAFile=${encodeURIComponent(this.caFile)}`
      : `esdb://${hosts}?tls=false`;
  }

  /** Waits for a node that is running, not frozen, and says that it leads. */
  leader() {
    const find = async () => {
      const awake = this.nodes.filter((node) => node.running && !node.frozen);
      const states = await Promise.all(awake.map((node) => node.state()));
      return awake[states.indexOf('leader')];
    };
    return until('EventStoreDB to have a leader', find, { timeoutMs: START_TIMEOUT_MS, intervalMs: 100 });
  }

  /** Starts the nodes that are not running, and waits until all of them agree on a leader. */
  async ready() {
    const settled = async () => {
      // A deposed leader that has to truncate its log exits, and expects to be started again.
      for (const node of this.nodes) if (!node.running) node.start();
      const views = await Promise.all(this.nodes.map((node) => node.get('/gossip')));
      if (this.caFile) await this.nodes[0].get('/users/admin');
      const count = (members, state) => members.filter((member) => member.isAlive && member.state === state).length;
      return views.every(
        ({ members }) => count(members, 'Leader') === 1 && count(members, 'Follower') === this.nodes.length - 1,
      );
    };
    try {
      await until('EventStoreDB to start', settled, { timeoutMs: START_TIMEOUT_MS, intervalMs: 200 });
    } catch (error) {
      throw new Error(`${error.message}\n${this.nodes.map((node) => node.lastOutput()).join('\n')}`, { cause: error });
    }
  }

  async kill() {
    await Promise.all(this.nodes.map((node) => node.kill()));
  }

  /** Kills whatever still runs, and starts again with the same data and ports. */
  async restart() {
    await this.kill();
    await this.ready();
  }

  freeze() {
    for (const node of this.nodes) node.freeze();
  }

  thaw() {
    for (const node of this.nodes) node.thaw();
  }

  async stop() {
    await this.kill();
    rmSync(this.dir, { recursive: true, force: true });
  }
}

class EsdbNode {
  running = false;
  frozen = false;
  #child;
  #exited;

  constructor(dir, port, certificates, flags) {
    mkdirSync(dir);
    this.port = port;
    this.outputFile = join(dir, 'output.txt');
    this.ca = certificates && readFileSync(certificates.caFile);
    this.flags = [
      ...[`--db=${join(dir, 'db')}`, `--log=${join(dir, 'log')}`],
      ...['--node-ip=127.0.0.1', '--replication-ip=127.0.0.1', `--node-port=${port}`],
      ...(certificates?.flags ?? ['--insecure']),
      ...flags,
    ];
  }

  start() {
    const output = openSync(this.outputFile, 'a');
    this.#child = spawn(process.env.HANDBACK_TEST_ESDB_BIN, this.flags, {
      // Nothing is inherited: an EVENTSTORE_ variable of the developer's could point the node somewhere else.
      env: { EVENTSTORE_TELEMETRY_OPTOUT: 'true', EVENTSTORE_DISCOVER_VIA_DNS: 'false' },
      stdio: ['ignore', output, output],
    });
    closeSync(output);
    const guard = this.#child.pid && killIfOrphaned(this.#child.pid);
    this.running = true;
    this.#exited = once(this.#child, 'exit')
      .catch((error) => writeFileSync(this.outputFile, error.message))
      .then(() => {
        if (guard) guard.kill('SIGKILL');
        this.running = this.frozen = false;
      });
  }

  async kill(signal = 'SIGKILL') {
    this.#child?.kill(signal);
    await this.#exited;
  }

  freeze() {
    this.frozen = this.#child.kill('SIGSTOP');
  }

  thaw() {
    this.#child.kill('SIGCONT');
    this.frozen = false;
  }

  state() {
    return this.get('/info').then(
      ({ state }) => state,
      () => 'unreachable',
    );
  }

  async get(path) {
    const options = { host: '127.0.0.1', port: this.port, path, agent: false, signal: AbortSignal.timeout(2000) };
    const request = this.ca ? https.get({ ...options, ca: this.ca, auth: ADMIN }) : http.get(options);
    const [response] = await once(request, 'response');
    request.on('error', () => {});
    const body = Buffer.concat(await response.toArray()).toString();
    if (response.statusCode !== 200) throw new Error(`GET ${path} gave ${response.statusCode}.`);
    return JSON.parse(body);
  }

  lastOutput() {
    return readFileSync(this.outputFile, 'utf8').slice(-2000);
  }
}

/** The shell's input ends when this process does, even by SIGKILL, which no exit handler would see. */
function killIfOrphaned(pid) {
  const guard = spawn('sh', ['-c', `read _; kill -9 ${pid}`], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  guard.unref();
  guard.stdin.unref();
  return guard;
}

function makeCertificates(dir) {
  const openssl = (command) => execFileSync('openssl', command.split(' '), { cwd: dir, stdio: 'pipe' });
  mkdirSync(join(dir, 'ca'));
  writeFileSync(
    join(dir, 'node.ext'),
    'keyUsage=digitalSignature,keyEncipherment\nextendedKeyUsage=serverAuth,clientAuth\nsubjectAltName=IP:127.0.0.1,DNS:localhost\n',
  );
  const newKey = '-newkey rsa:2048 -nodes';
  openssl(`req -x509 ${newKey} -subj /CN=test-ca -addext keyUsage=keyCertSign -keyout ca.key -out ca/ca.crt`);
  openssl(`req ${newKey} -subj /CN=eventstoredb-node -keyout node.key -out node.csr`);
  openssl('x509 -req -in node.csr -CA ca/ca.crt -CAkey ca.key -set_serial 1 -extfile node.ext -out node.crt');
  return {
    caFile: join(dir, 'ca', 'ca.crt'),
    flags: [
      `--certificate-file=${join(dir, 'node.crt')}`,
      `--certificate-private-key-file=${join(dir, 'node.key')}`,
      `--trusted-root-certificates-path=${join(dir, 'ca')}`,
    ],
  };
}
