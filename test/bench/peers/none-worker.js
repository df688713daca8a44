import { createServer } from 'node:http';
import { bodyOf, listen } from '../workload/http.js';
import { perform, say } from '../workload/step.js';

const server = createServer({ keepAliveTimeout: 600_000 }, async (request, response) => {
  const { steps } = JSON.parse(await bodyOf(request));
  for (const step of steps) await perform(step);
  response.end();
});
say('ready', { port: await listen(server) });
