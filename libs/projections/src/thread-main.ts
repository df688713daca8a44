import { mkdirSync } from 'node:fs';
import { dirname } from 'node:path';
import { parentPort } from 'node:worker_threads';
import type { Page } from '#event-log';
import { toProjectionError, type ProjectionFailure } from './errors.js';
import type { Questions } from './questions.js';
import { ProjectionStore } from './store.js';

export type Request = { path: string } & (
  { do: 'open' | 'reset' | 'close' } | { do: 'apply'; page: Page } | { do: keyof Questions; query?: object }
);

export type Reply = { answer: unknown } | { code: ProjectionFailure; message: string; stack?: string };

const stores = new Map<string, ProjectionStore>();

function serve(request: Request): unknown {
  const { path } = request;
  if (request.do === 'open') {
    mkdirSync(dirname(path), { recursive: true });
    stores.set(path, new ProjectionStore(path));
  }
  const store = stores.get(path)!;
  switch (request.do) {
    case 'open':
      return store.position;
    case 'apply':
      store.apply(request.page);
      return store.position;
    case 'reset':
      return store.reset();
    case 'close':
      stores.delete(path);
      return store.close();
    default:
      return store[request.do](request.query);
  }
}

parentPort!.on('message', (request: Request) => {
  try {
    parentPort!.postMessage({ answer: serve(request) } satisfies Reply);
  } catch (error) {
    const { code, message } = toProjectionError(error);
    parentPort!.postMessage({ code, message, stack: (error as Error).stack } satisfies Reply);
  }
});
