import { parentPort, workerData } from 'node:worker_threads';
import { Appends } from './appends.js';
import { connectAgain } from './file.js';

export type Write =
  | { do: 'append'; stream: string; from: number; count: number; lines: string }
  | { do: 'forget'; stream: string; before: number }
  | { do: 'close' };

export type Written = boolean | { code?: string; message: string };

let open: { close: () => void; appends: Appends } | undefined;

function write(request: Write): boolean {
  if (request.do === 'close') {
    open?.close();
    return true;
  }
  if (!open) {
    const db = connectAgain(workerData as string);
    open = { close: () => db.close(), appends: new Appends(db) };
  }
  if (request.do === 'forget') return open.appends.forget(request.stream, request.before);
  return open.appends.append(request.stream, request.from, request.count, request.lines);
}

parentPort!.on('message', (request: Write) => {
  let written: Written;
  try {
    written = write(request);
  } catch (error) {
    const { code, message } = error as Error & { code?: string };
    written = { code, message };
  }
  parentPort!.postMessage(written);
});
