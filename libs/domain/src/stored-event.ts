import type { Recorded } from './events.js';

export const EVENT_FORMAT = 1;

/** One line of the log. `causationId` is the first event of the same decision, which itself has none. */
export type StoredEvent = Recorded & {
  id: string;
  v: number;
  causationId?: string;
  /** On an event that has outlived its neighbours through retention: its revision. */
  kept?: number;
};

export class UnknownEventFormat extends Error {
  readonly code = 'LOG_TOO_NEW';
}

export function encodeEvent(event: Recorded, id: string, causationId?: string): string {
  const cause = causationId ? `"causationId":"${causationId}",` : '';
  return `{"id":"${id}","v":${EVENT_FORMAT},${cause}${JSON.stringify(event).slice(1)}`;
}

/** Every reader comes through here, so this is where a later format upgrades the events of an earlier one. */
export function decodeEvent(line: string): StoredEvent {
  const event = JSON.parse(line) as StoredEvent;
  if (event.v !== EVENT_FORMAT) {
    throw new UnknownEventFormat(
      `Event ${event.id} has format ${event.v}, and this release reads format ${EVENT_FORMAT}. Upgrade Handback.`,
    );
  }
  return event;
}
