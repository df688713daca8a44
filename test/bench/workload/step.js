// What a worker does in one step. It is the same code on every engine.
import { writeSync } from 'node:fs';
import { call } from './http.js';

export const settings = JSON.parse(process.argv[2]);
export const say = (msg, fields) => writeSync(1, `${JSON.stringify({ msg, ...fields })}\n`);

let performed = 0;
process.on('SIGUSR2', () => say('performed', { performed }));

let wake;
const woken = new Promise((resolve) => (wake = resolve));
let held = 0;

/** Gathers the calls, and stops the process with all of them past every check that it could make. */
async function sendAfterFreeze(send) {
  if (++held === settings.freezesAtCalls) {
    say('freezing');
    process.kill(process.pid, 'SIGSTOP');
    wake();
  }
  await woken;
  return send().finally(() => say('woke and tried'));
}

const post = (body) => call(settings.providerPort, '/effects', body);

export async function perform({ key, delayMs, isNoOp, mayFreeze }, send = post) {
  performed++;
  if (isNoOp) return null;
  const body = { key, worker: settings.name, delayMs };
  await (mayFreeze && held < settings.freezesAtCalls ? sendAfterFreeze(() => send(body)) : send(body));
  return null;
}

export const wasApplied = async ({ key }) =>
  JSON.parse(await call(settings.providerPort, `/effects?key=${encodeURIComponent(key)}`));

/** On an engine that simply runs an interrupted step again, a careful user begins the step with a lookup. */
export const performUnlessApplied = async (step) =>
  settings.lookup && (await wasApplied(step)) ? null : perform(step);
