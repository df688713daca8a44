import { MAX_APPEND_BYTES, MAX_APPEND_EVENTS } from './event-log.js';

/** Every store refuses what EventStoreDB could not take, so that any log can be migrated. */
export function checkAppend(events: readonly string[]): void {
  let bytes = 0;
  for (const event of events) {
    if (event.includes('\n')) throw new RangeError('An event must be one line.');
    bytes += Buffer.byteLength(event);
  }
  if (events.length > MAX_APPEND_EVENTS || bytes > MAX_APPEND_BYTES) {
    throw new RangeError(
      `An append holds ${MAX_APPEND_EVENTS} events and ${MAX_APPEND_BYTES} bytes, not ${events.length} and ${bytes}.`,
    );
  }
}

/** A page ends with the event that takes it to either limit of an append. */
export const isPageFull = (events: number, bytes: number): boolean =>
  events >= MAX_APPEND_EVENTS || bytes >= MAX_APPEND_BYTES;
