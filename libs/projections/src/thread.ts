import { Worker } from 'node:worker_threads';
import { deferred, type Deferred } from '#runtime';
import { ProjectionError, unavailable } from './errors.js';
import type { Reply, Request } from './thread-main.js';

/** The thread that folds, writes and queries for every pool. It answers in the order in which it was asked. */
export class Thread {
  // It takes none of the process's options, because some, such as --input-type, stop a thread from starting.
  private readonly worker = new Worker(new URL('./thread-main.js', import.meta.url), { execArgv: [] });
  private readonly asked: Deferred<unknown>[] = [];
  private ended?: ProjectionError;

  constructor() {
    this.worker.on('message', (reply: Reply) => this.receive(reply));
    this.worker.on('error', (cause) =>
      this.end(new ProjectionError('PROJECTIONS_FAILED', `The projections' thread died: ${cause.message}`, { cause })),
    );
    this.worker.on('exit', () => this.end(unavailable('The projections are closed.')));
    this.worker.unref();
  }

  async ask<Answer>(request: Request): Promise<Answer> {
    if (this.ended) throw this.ended;
    this.worker.postMessage(request);
    const reply = deferred<unknown>();
    if (this.asked.push(reply) === 1) this.worker.ref();
    return reply.promise as Promise<Answer>;
  }

  async close(): Promise<void> {
    await this.worker.terminate();
  }

  private receive(reply: Reply): void {
    const asked = this.asked.shift();
    if (this.asked.length === 0) this.worker.unref();
    if ('answer' in reply) asked?.resolve(reply.answer);
    else asked?.reject(new ProjectionError(reply.code, reply.message, { cause: reply.stack }));
  }

  private end(error: ProjectionError): void {
    this.ended ??= error;
    for (const asked of this.asked.splice(0)) asked.reject(this.ended);
  }
}
