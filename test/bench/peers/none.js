// The ceiling: a worker that makes the calls and records nothing.
import { call } from '../workload/http.js';
import { startScript } from '../workload/provider.js';

export function start() {
  let worker;
  return {
    pids: () => [],
    startWorker: async (settings) => (worker = await startScript(new URL('none-worker.js', import.meta.url), settings)),
    run: (run) => call(worker.port, '/', run).then(() => 'completed'),
    stop() {},
  };
}
