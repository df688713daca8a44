import { DBOSClient } from '@dbos-inc/dbos-sdk';
import { waitUntil } from '../../support/processes.js';
import { call } from '../workload/http.js';
import { startScript } from '../workload/provider.js';
import { startPostgres } from './postgres.js';

const QUEUE = 'left-behind';

/** DBOS is a library. A run starts in the worker that is asked, which is quicker than its queues. */
export async function start({ hasFaults }) {
  const { server, url } = await startPostgres();
  let worker, client;

  async function runThroughFaults(run) {
    await waitUntil('a worker to take the run', () => call(worker.port, '/start', run), { intervalMs: 50 });
    await client.retrieveWorkflow(run.id).getResult({ pollingIntervalMs: 50 });
  }

  return {
    pids: () => [server.pid],
    async startWorker(settings) {
      worker = await startScript(new URL('dbos-worker.js', import.meta.url), { ...settings, url, queue: QUEUE });
      if (hasFaults) client ??= await DBOSClient.create({ systemDatabaseUrl: url });
      return worker;
    },
    run: (run) => (hasFaults ? runThroughFaults(run) : call(worker.port, '/run', run)).then(() => 'completed'),
    /** Only a worker with the same id recovers a run by itself. This does the job of DBOS's paid Conductor, at once. */
    async afterExit({ slot }) {
      const left = await client.listWorkflows({ status: 'PENDING', executorId: slot });
      await client.resumeWorkflows(
        left.map(({ workflowID }) => workflowID),
        { queueName: QUEUE },
      );
    },
    async stop() {
      await client?.destroy();
      await server.stop('SIGQUIT');
    },
  };
}
