import { createServer } from 'node:http';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { bodyOf, listen } from '../workload/http.js';
import { performUnlessApplied, say, settings } from '../workload/step.js';

const bench = DBOS.registerWorkflow(
  async function bench(steps) {
    for (const step of steps)
      await DBOS.runStep(() => performUnlessApplied(step), { name: 'call', retriesAllowed: true });
  },
  { name: 'bench' },
);

DBOS.setConfig({
  name: 'bench',
  applicationVersion: '1',
  executorID: settings.slot,
  systemDatabaseUrl: settings.url,
  enableOTLP: false,
  logLevel: 'warn',
});
await DBOS.launch();
if (settings.hasFaults) await DBOS.registerQueue(settings.queue, { minPollingIntervalMs: 100 });

async function serve(request) {
  const { id, steps } = JSON.parse(await bodyOf(request));
  const result = (await DBOS.startWorkflow(bench, { workflowID: id })(steps)).getResult();
  // After `/start` the caller reads the result from the database, since this worker may not live to give it.
  if (request.url === '/start') result.catch(() => {});
  else await result;
}

const server = createServer({ keepAliveTimeout: 600_000 }, (request, response) =>
  serve(request).then(
    () => response.end('{}'),
    (error) => response.writeHead(500).end(error.message),
  ),
);
process.once('SIGTERM', () => {
  server.close();
  void DBOS.shutdown({ workflowCompletionTimeoutMS: settings.drainMs }).then(() => process.exit());
});
say('ready', { port: await listen(server) });
