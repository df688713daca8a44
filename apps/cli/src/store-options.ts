import { Option } from 'commander';

export interface StoreOptions {
  store?: string;
  dataDir: string;
}

export const storeOption = (): Option =>
  new Option('--store <path|esdb://…>', 'a SQLite file or an EventStoreDB (default: events.db in the data folder)').env(
    'HANDBACK_STORE',
  );

export const dataDirOption = (): Option =>
  new Option('--data-dir <dir>', 'the folder for the embedded store, snapshots and projections')
    .env('HANDBACK_DATA_DIR')
    .default('.handback');

export const namespaceOption = (): Option =>
  new Option('--namespace <name>', 'the prefix of stream names in EventStoreDB (default: handback)').env(
    'HANDBACK_NAMESPACE',
  );
