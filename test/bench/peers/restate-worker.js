import { createServer } from 'node:http2';
import { createEndpointHandler, service } from '@restatedev/restate-sdk';
import { listen } from '../workload/http.js';
import { performUnlessApplied, say, settings } from '../workload/step.js';

const bench = service({
  name: 'bench',
  handlers: {
    async run(context, { steps }) {
      for (const step of steps) await context.run('call', () => performUnlessApplied(step));
    },
  },
  // With a lookup a retry is cheap, so it need not back off for seconds.
  options: settings.lookup ? { retryPolicy: { initialInterval: 50, maxInterval: 200 } } : {},
});

const server = createServer(createEndpointHandler({ services: [bench] }));
// The SDK does not drain by itself. Closing a session refuses new invocations, and lets the open ones end.
server.on('session', (session) => process.once('SIGTERM', () => session.close()));
process.once('SIGTERM', () => server.close(() => process.exit()));
say('ready', { port: await listen(server) });
