// One scenario on one engine, with a new provider, server and store. `trials.js` runs it as a process of its own, so
// that no engine inherits a client that another has warmed up.
//
// An engine's module exports `start(options)`, which resolves with:
//   pids()                  its server's processes
//   startWorker(settings)   a process that is ready, and runs the steps with step.js
//   run(run)                resolves with 'completed', or with 'listed' if the run waits for a person
//   stop()
//   catchUp(run)            optional: resolves once work that it has put off is done
//   afterExit(worker)       optional: what a deploy must do for a worker that is not coming back
import { cleanUp } from '../../support/processes.js';
import * as faults from './faults.js';
import { startProvider } from './provider.js';
import * as speed from './speed.js';

const DRAIN_MS = faults.GRACE_MS - 200;

const options = JSON.parse(process.argv[2]);
const { scenario, lookup } = options;
const hasFaults = scenario in faults;

const provider = await startProvider({ keepsHistory: hasFaults || scenario === 'step' });
const engine = await (await import(options.module)).start({ ...options, provider, hasFaults });
let started = 0;

/** A worker that is restarted in place has a new name and the same `slot`. */
async function startWorker(more) {
  const name = `worker-${++started}`;
  const settings = { name, slot: name, providerPort: provider.port, drainMs: DRAIN_MS, lookup, hasFaults, ...more };
  return Object.assign(await engine.startWorker(settings), { name, slot: settings.slot });
}

const figures = await (hasFaults ? faults : speed)[scenario]({ ...options, engine, provider, startWorker });
console.log(JSON.stringify({ msg: 'measured', figures }));
await engine.stop();
await cleanUp();
process.exit();
