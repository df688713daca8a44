// The names of streams are part of the stored format. A pool's history and its blobs have more of their own.

export const CATALOG_STREAM = 'pools';
/** Who is alive now. It is not history, and is not migrated. */
export const REPLICAS_STREAM = 'replicas';
export const streamOf = (pool: string): string => `pool-${pool}`;
