import type { EventLog } from './event-log.js';
import { embeddedPath, isEsdb, type StoreLocation } from './location.js';
import { SqliteLog } from './sqlite/sqlite-log.js';

export interface OpenOptions extends StoreLocation {
  /** Prefixes stream names in EventStoreDB, so that several installations can share a cluster. */
  readonly namespace?: string | undefined;
  /** Opens the copy that `copyBackup` made, which is refused otherwise until `finishRestore`. */
  readonly restoring?: boolean;
}

/**
 * EventStoreDB need not be up yet: until it is, calls fail with `LogUnavailable`.
 *
 * @throws StoreError
 */
export async function openEventLog(options: OpenOptions): Promise<EventLog> {
  if (options.store && isEsdb(options.store)) {
    const { EsdbLog } = await import('./esdb/esdb-log.js');
    return new EsdbLog(options.store, options.namespace ?? 'handback');
  }
  return new SqliteLog(embeddedPath(options), options.restoring ? ['restoring'] : []);
}
