// The entry point that the recipes in this folder expect. Copy it, and put in your own runs and effects.
import { createServer } from 'node:http';
import { Worker } from 'handback/worker';

const { DRAIN_MS, GRACE_MS, HEALTH_HOST, HEALTH_PORT, VERSION } = process.env;

// The address and the access token come from HANDBACK_ADDRESS and HANDBACK_ACCESS_TOKEN.
const worker = new Worker({
  version: VERSION,
  drainMs: Number(DRAIN_MS),
  graceMs: Number(GRACE_MS),
  effects: [],
  runs: { hello: (run, name) => run.step('greet', () => `Hello, ${name}.`) },
});

// Ready means registered, so a rollout stops no old worker until a new one can take its runs.
if (HEALTH_PORT) {
  createServer(({ url }, response) => {
    const isWell = url === '/healthz' || (url === '/readyz' && worker.state === 'ACCEPTING');
    response.writeHead(isWell ? 200 : 503, { connection: 'close' }).end();
  })
    .listen(Number(HEALTH_PORT), HEALTH_HOST)
    .unref();
}

await worker.run();
