// Tests are plain ES modules that run against `dist`: the very files that users install.
export default {
  transform: {},
  roots: ['apps', 'libs', 'test'],
  testMatch: ['**/*.spec.js'],
  testTimeout: 120_000,
  // Most suites wait on other processes, so one jest worker per core, and at least two, is not too many.
  maxWorkers: '100%',
};
