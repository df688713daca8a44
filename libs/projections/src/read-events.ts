import { decodeEvent, type StoredEvent } from '#domain';
import type { EventLog } from '#event-log';

export type EventAt = StoredEvent & { revision: number };

/** Reading past this many events that are not wanted costs about as much as another read. */
const LONGEST_GAP = 32;

/** The events at these ascending revisions. Any beyond the end of the stream are left out. */
export async function readEvents(
  log: Pick<EventLog, 'read'>,
  stream: string,
  revisions: readonly number[],
): Promise<EventAt[]> {
  const wanted = new Set(revisions);
  const found: EventAt[] = [];
  for (const { first, last } of stretchesOf(revisions)) {
    for await (const { from, events } of log.read(stream, first, last - first + 1)) {
      events.forEach((line, index) => {
        if (wanted.has(from + index)) found.push({ revision: from + index, ...decodeEvent(line) });
      });
    }
  }
  return found;
}

function stretchesOf(revisions: readonly number[]): { first: number; last: number }[] {
  const stretches: { first: number; last: number }[] = [];
  for (const revision of revisions) {
    const latest = stretches.at(-1);
    if (latest && revision - latest.last <= LONGEST_GAP) latest.last = revision;
    else stretches.push({ first: revision, last: revision });
  }
  return stretches;
}
