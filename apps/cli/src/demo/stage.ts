import { randomUUID } from 'node:crypto';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { DEFAULT_POOL } from '#protocol/methods';
import { Api } from '../api.js';
import { CliError } from '../exit.js';
import { note } from '../output.js';
import { Child } from './child.js';
import { Provider, type HeldCall } from './provider.js';
import type { WorkerSettings } from './worker-main.js';

export interface DemoWorker {
  name: string;
  workerId: string;
  child: Child;
}

export const RUNS_PER_WORKER = 8;
const WAIT_MS = 30_000;
const STOP_GRACE_MS = 3000;
const POLL_MS = 100;

/** All that the demo starts, on free loopback ports and in a folder of its own. */
export class Stage {
  readonly provider = new Provider();
  readonly namespace = `demo-${randomUUID().slice(0, 8)}`;
  api!: Api;
  address!: string;
  private providerUrl!: string;
  private readonly folder = mkdtempSync(join(tmpdir(), 'handback-demo-'));
  private readonly children: Child[] = [];
  private readonly startedAt = performance.now();

  constructor(private readonly signal: AbortSignal) {}

  say(text: string): void {
    note(`${((performance.now() - this.startedAt) / 1000).toFixed(1).padStart(5)}s  ${text}`);
  }

  async open(store: string | undefined): Promise<void> {
    this.providerUrl = await this.provider.listen();
    this.say(`A provider that is not idempotent listens on ${this.providerUrl}`);
    const flags = ['--data-dir', this.folder, '--namespace', this.namespace, '--http-port', '0', '--grpc-port', '0'];
    // In a variable, a password stays out of the list of processes.
    const { lines } = this.start('The control plane', '../main.js', ['serve', ...flags], { HANDBACK_STORE: store });
    const line = await this.until('the control plane to listen', () => lines.find((it) => it.includes('"listening"')));
    const { httpUrl, grpcAddress } = JSON.parse(line) as { httpUrl: string; grpcAddress: string };
    this.api = new Api({ url: httpUrl, pool: DEFAULT_POOL }, this.signal);
    this.address = grpcAddress;

    const isReady = async () => {
      const response = await fetch(`${httpUrl}/readyz`, { signal: this.signal });
      await response.arrayBuffer();
      return response.ok;
    };
    await this.until('the control plane to reach its store', isReady, 15_000).catch((error: Error) => {
      const { msg } = JSON.parse(lines.findLast((it) => it.startsWith('{'))!) as { msg: string };
      throw new CliError('DEMO_FAILED', `${error.message} It last logged: ${msg}`);
    });
    this.say(`The control plane listens on ${httpUrl}`);
  }

  async startWorker(name: string, version: string, drainMs = 20_000): Promise<DemoWorker> {
    const { address, providerUrl } = this;
    const settings: WorkerSettings = { name, version, drainMs, concurrency: RUNS_PER_WORKER, address, providerUrl };
    const child = this.start(name, './worker-main.js', [JSON.stringify(settings)]);
    const registered = async () => (await this.api.call('ListWorkers', { name })).items[0];
    const { workerId } = await this.until(`${name} to register`, registered);
    return { name, workerId, child };
  }

  /** Resolves once a charge of this worker's has reached the provider, and hangs there. */
  holdCharge({ name }: DemoWorker, { applies }: { applies: boolean }): Promise<HeldCall> {
    let held: HeldCall | undefined;
    this.provider.hold({ worker: name, applies, caught: (call) => (held = call) });
    return this.until(`a charge from ${name}`, () => held);
  }

  async until<Found>(
    what: string,
    check: () => Found | false | undefined | Promise<Found | false | undefined>,
    timeoutMs = WAIT_MS,
  ): Promise<Found> {
    for (const giveUpAt = performance.now() + timeoutMs; performance.now() < giveUpAt; await sleep(POLL_MS)) {
      this.signal.throwIfAborted();
      const dead = this.children.find(({ status, wasSignalled }) => status !== undefined && !wasSignalled);
      if (dead) throw new CliError('DEMO_FAILED', `${dead.name} ended with ${dead.status}: ${dead.lines.at(-1) ?? ''}`);
      const found = await check();
      if (found) return found;
    }
    throw new CliError('DEMO_FAILED', `Waited ${timeoutMs / 1000}s in vain for ${what}.`);
  }

  async close(): Promise<void> {
    const [controlPlane, ...workers] = this.children;
    await Promise.all(workers.map((child) => child.kill()));
    // Killed, it would leave the end of a store that is kept in a write-ahead log beside it.
    await controlPlane?.stop(STOP_GRACE_MS);
    this.provider.close();
    rmSync(this.folder, { recursive: true, force: true });
  }

  private start(name: string, script: string, args: string[], env?: NodeJS.ProcessEnv): Child {
    this.signal.throwIfAborted();
    const child = new Child(name, new URL(script, import.meta.url), args, { cwd: this.folder, env });
    this.children.push(child);
    return child;
  }
}
