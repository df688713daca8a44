export { backupLog, copyBackup, finishRestore } from './backup.js';
export { BlobStore, MAX_BLOB_BYTES } from './blob-store.js';
export * from './event-log.js';
export { History, revisionOf, streamOf, type Cut } from './history.js';
export { describeStore, embeddedPath, isEsdb } from './location.js';
export { lockDataDir } from './lock.js';
export { migrateLog, type MigrationProgress } from './migrate.js';
export { openEventLog, type OpenOptions } from './open.js';
export { StoreError } from './store-error.js';
