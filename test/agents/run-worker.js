// A worker process for `startWorker`, for the runs that no worker should go on with.
import { Worker } from 'handback/worker';
import { defineSend } from '../fixtures/send.js';

const options = JSON.parse(process.env.WORKER_OPTIONS);
const send = defineSend(process.env.PROVIDER_URL, { lookup: 'seal' });

const runs = {
  poison: () => (process.env.IS_MENDED ? 'mended' : process.kill(process.pid, 'SIGKILL')),
  /** Each version names its effect differently, so one that resumed another's run would send twice. */
  async sendAndWait(run) {
    await run.effect(`send-${options.version}`, send, { runId: run.id });
    return run.waitForSignal('go');
  },
};
await new Worker({ ...options, effects: [send], runs }).run();
