import { HandbackError } from '#protocol';
import { settingsOf, WorkerCore } from '#worker/core';
import { FakeTime } from '../../engine/test/fake-time.js';

export const standing = (state, claims = []) => ({ state, lost: false, claims });
export const refusal = (code) => Promise.reject(new HandbackError(code, 'The test refused it.'));
export const never = () => new Promise(() => {});
export const claimOf = (runId, token) => ({
  runId,
  token,
  type: 'job',
  failures: 0,
  steps: [],
  effects: [],
  waits: [],
});

/** The SDK's core in fake time, against a control plane whose every answer the test gives, by method. */
export function scriptedWorker(options, answers) {
  const time = new FakeTime();
  const calls = [];
  const all = {
    RegisterWorker: () => ({ workerId: 'w', leaseMs: 3000 }),
    Heartbeat: () => standing('ACCEPTING'),
    ...answers,
  };
  const link = {
    async call(method, request) {
      calls.push({ method, ...request });
      return (all[method] ?? never)(request);
    },
    close() {},
  };
  const runtime = time.newRuntime();
  const core = new WorkerCore(settingsOf({ runs: { job: never }, ...options }), link, runtime);
  const ended = core.run().then(
    () => 'resolved',
    (error) => error.code,
  );
  return { time, runtime, core, ended, sent: (method) => calls.filter((call) => call.method === method) };
}
