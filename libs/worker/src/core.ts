// For the simulator and for tests that bring their own link and clock. Not part of the package's exports.
export { settingsOf } from './options.js';
export { WorkerCore } from './worker-core.js';
