import { AccessDeniedError, MaxAppendSizeExceededError, StreamDeletedError } from '@eventstore/db-client';
import { LogUnavailable } from '../event-log.js';
import { messageOf } from '../store-error.js';

export function unavailable(cause: unknown, server: string, stream: string): LogUnavailable {
  if (cause instanceof AccessDeniedError) {
    return new LogUnavailable(
      'STORE_ACCESS_DENIED',
      `EventStoreDB at ${server} denied access to ${stream}. Check the user and password in the connection string, ` +
        "and that user's rights.",
    );
  }
  return new LogUnavailable('STORE_UNAVAILABLE', `EventStoreDB at ${server} ${explain(cause, stream)}`, { cause });
}

function explain(cause: unknown, stream: string): string {
  if (cause instanceof StreamDeletedError) return `has deleted the stream ${stream}. Restore the server from a backup.`;
  if (cause instanceof MaxAppendSizeExceededError) {
    return 'refused an append as too large. Set its MaxAppendSize to at least 1048576.';
  }
  const reason = messageOf(cause).trim() || 'it timed out';
  return `is unavailable (${reason}). Check that it is running, and that tls and tlsCAFile in the connection string match it.`;
}
