export type { Boundary, Fake, Interruption, TestOptions } from './options.js';
export { testRun, type TestRun } from './test-run.js';
