import { fork, type ChildProcess } from 'node:child_process';
import { createInterface } from 'node:readline';

const KEPT_LINES = 20;

/** A Node process of the demo's. */
export class Child {
  /** Its last lines, of both streams. */
  readonly lines: string[] = [];
  /** Its exit code, or the signal that ended it. */
  status?: number | string;
  /** It has been told to stop, so its exit is no surprise. */
  wasSignalled = false;
  private readonly process: ChildProcess;
  private readonly exited: Promise<void>;

  constructor(
    readonly name: string,
    script: URL,
    args: string[],
    options: { cwd: string; env?: NodeJS.ProcessEnv },
  ) {
    // The user's own settings name their store, ports and pool.
    const inherited = Object.entries(process.env).filter(([variable]) => !variable.startsWith('HANDBACK_'));
    this.process = fork(script, args, {
      cwd: options.cwd,
      env: { ...Object.fromEntries(inherited), ...options.env, no_proxy: '*', NO_PROXY: '*' },
      execArgv: ['--import', new URL('./orphan-guard.js', import.meta.url).href],
      stdio: ['ignore', 'pipe', 'pipe', 'ipc'],
      // Ctrl-C is for the demo, which then ends its processes itself.
      detached: true,
    });
    const keep = (line: string) => this.lines.push(line) > KEPT_LINES && this.lines.shift();
    for (const input of [this.process.stdout!, this.process.stderr!]) createInterface({ input }).on('line', keep);
    this.process.on('error', ({ message }) => keep(message));
    this.exited = new Promise((resolve) => {
      this.process.on('close', (code, signal) => {
        this.status = signal ?? code!;
        resolve();
      });
    });
  }

  signal(name: NodeJS.Signals): void {
    this.wasSignalled = true;
    this.process.kill(name);
  }

  /** SIGTERM, and SIGKILL if that takes longer than `graceMs`. */
  async stop(graceMs: number): Promise<void> {
    this.signal('SIGTERM');
    const timer = setTimeout(() => this.signal('SIGKILL'), graceMs);
    await this.exited;
    clearTimeout(timer);
  }

  kill(): Promise<void> {
    this.signal('SIGKILL');
    return this.exited;
  }
}
