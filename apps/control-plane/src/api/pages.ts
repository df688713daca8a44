import { openWaitsOf, type Attention, type Pool, type Run, type Wait } from '#domain';
import type { History } from '#event-log';
import type { Deploy } from '#forensics';
import { eventsOf, type EventAt, type Listing } from '#projections';
import { invalid } from '../validation/shape.js';
import { DEFAULT_PAGE_SIZE, type PagedDto } from './common.dto.js';

// Paging for the lists that do not come from the projections.

const notACursor = () => invalid('after must be the "next" of the page before.');

/** The events below revision `length`. Retention leaves gaps between old ones. */
export async function pageOfLog(
  history: History,
  length: number,
  { after, limit = DEFAULT_PAGE_SIZE }: PagedDto,
): Promise<Listing<EventAt>> {
  if (after !== undefined && !/^\d{1,15}$/.test(after)) throw notACursor();
  const items: EventAt[] = [];
  for await (const page of history.read(after === undefined ? 0 : Number(after) + 1, limit)) {
    items.push(...eventsOf(page).filter(({ revision }) => revision < length));
  }
  const last = items.at(-1)?.revision ?? Infinity;
  return { items, next: last + 1 < length ? String(last) : undefined };
}

/** It sorts as the list does, so a cursor keeps its place while items come and go. */
const placeOf = ({ since, runId, key = '', reason }: Attention) =>
  [String(since).padStart(16, '0'), runId, key, reason].join('\n');

export function pageOfAttention(all: Attention[], { after, limit = DEFAULT_PAGE_SIZE }: PagedDto): Listing<Attention> {
  const last = Buffer.from(after ?? '', 'base64url').toString();
  if (after !== undefined && !/^\d{16}\n/.test(last)) throw notACursor();
  const rest = all
    .map((item) => ({ item, place: placeOf(item) }))
    .filter(({ place }) => place > last)
    .sort((a, b) => (a.place < b.place ? -1 : 1));
  return {
    items: rest.slice(0, limit).map(({ item }) => item),
    next: rest.length > limit ? Buffer.from(rest[limit - 1]!.place).toString('base64url') : undefined,
  };
}

/** In the list's order, which is newest first. */
export function pageOfDeploys(all: Deploy[], { after, limit = DEFAULT_PAGE_SIZE }: PagedDto): Listing<Deploy> {
  const placeOf = ({ latestAt, version = '' }: Deploy) => `${String(latestAt).padStart(16, '0')}\n${version}`;
  const last = after === undefined ? undefined : Buffer.from(after, 'base64url').toString();
  if (last !== undefined && !/^\d{16}\n/.test(last)) throw notACursor();
  const rest = all.filter((deploy) => last === undefined || placeOf(deploy) < last);
  const next = rest.length > limit ? Buffer.from(placeOf(rest[limit - 1]!)).toString('base64url') : undefined;
  return { items: rest.slice(0, limit), next };
}

/** A page stops growing once its payloads are this large. */
export const PAGE_BYTES = 8 * 2 ** 20;

/** `runs` are in the order of their submission. */
export function pageOfWaits(
  pool: Pool,
  runs: Iterable<Run>,
  now: number,
  { after, limit = DEFAULT_PAGE_SIZE }: PagedDto,
): Listing<{ runId: string; wait: Wait }> {
  if (after !== undefined && !/^\d{1,15}$/.test(after)) throw notACursor();
  const items = [];
  let [last, count, bytes] = [Number(after ?? -1), 0, 0];
  for (const run of runs) {
    const waits = run.order > last ? openWaitsOf(pool, run, now) : [];
    if (waits.length === 0) continue;
    if (count++ === limit || bytes >= PAGE_BYTES) return { items, next: String(last) };
    last = run.order;
    for (const wait of waits) {
      items.push({ runId: run.id, wait: { ...wait } });
      bytes += wait.details?.bytes ?? 0;
    }
  }
  return { items };
}
