import { Worker } from 'node:worker_threads';
import type { Write, Written } from './writer-main.js';

/** Writes to the file, in order, on a thread of its own, so that commands are decided while the disk syncs. */
export class WriterThread {
  #worker?: Worker;
  readonly #waiting: ((written: Written) => void)[] = [];

  constructor(private readonly path: string) {}

  write(request: Write): Promise<boolean> {
    return new Promise((resolve, reject) => {
      const worker = (this.#worker ??= this.#start());
      worker.postMessage(request);
      const settle = (written: Written) =>
        typeof written === 'boolean' ? resolve(written) : reject(Object.assign(new Error(), written));
      if (this.#waiting.push(settle) === 1) worker.ref();
    });
  }

  /** After the writes that it has been given. */
  async close(): Promise<void> {
    const worker = this.#worker;
    if (worker) await this.write({ do: 'close' }).finally(() => worker.terminate());
  }

  #start(): Worker {
    const worker = new Worker(new URL('./writer-main.js', import.meta.url), {
      workerData: this.path,
      // Some of the process's options, such as --input-type, stop a thread from starting.
      execArgv: [],
      resourceLimits: { maxYoungGenerationSizeMb: 2 },
    });
    worker.on('message', (written: Written) => {
      const settle = this.#waiting.shift();
      if (this.#waiting.length === 0) worker.unref();
      settle?.(written);
    });
    let message = 'its writing thread has ended';
    worker.on('error', (error) => (message = error.message));
    worker.on('exit', () => {
      this.#worker = undefined;
      for (const settle of this.#waiting.splice(0)) settle({ message });
    });
    return worker;
  }
}
