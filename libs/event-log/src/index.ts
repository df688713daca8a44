export * from './event-log.js';
export { describeStore, type StoreLocation } from './location.js';
export { lockDataDir, type Lock } from './lock.js';
export { openEventLog, type OpenOptions } from './open.js';
export { StoreError, type StoreProblem } from './store-error.js';
