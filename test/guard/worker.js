// Refunds once for each run. With FREEZE_AT it stops itself when that many calls are past every check of the SDK.
import { writeSync } from 'node:fs';
import { guardedEffect } from 'handback/guard';
import { Worker } from 'handback/worker';
import { deferred } from '#runtime';

const { TOOL_URL: url, FREEZE_AT = 0, WORKER_OPTIONS } = process.env;
const guarded = guardedEffect({ name: 'tool.refund', url, retryDelayMs: 50, maxAttempts: 20 });

let arrived = 0;
const thawed = deferred();

async function perform(input, context) {
  if (++arrived > FREEZE_AT) return guarded.perform(input, context);
  if (arrived === Number(FREEZE_AT)) {
    writeSync(1, 'freezing\n');
    process.kill(process.pid, 'SIGSTOP');
    thawed.resolve();
  }
  await thawed.promise;
  // The plain `fetch` ignores the SDK's abort, so that only the guard can stop these calls.
  const { key, token, attempt } = context;
  return guarded.perform(input, { key, token, attempt, fetch }).catch((error) => {
    writeSync(1, `zombie: ${error.message}\n`);
    throw error;
  });
}

const refund = { ...guarded, perform };
const runs = { refund: (run, input) => run.effect('refund', refund, input) };
await new Worker({ ...JSON.parse(WORKER_OPTIONS), effects: [refund], runs }).run();
