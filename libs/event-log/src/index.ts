export { backupLog, copyBackup, finishRestore, type Totals } from './backup.js';
export { BlobStore, MAX_BLOB_BYTES } from './blob-store.js';
export * from './event-log.js';
export { History, revisionOf, streamOf, type Cut } from './history.js';
export { describeStore, embeddedPath, isEsdb, type StoreLocation } from './location.js';
export { lockDataDir, type Lock } from './lock.js';
export { migrateLog, type MigrationProgress } from './migrate.js';
export { openEventLog, type OpenOptions } from './open.js';
export { StoreError, type StoreProblem } from './store-error.js';
