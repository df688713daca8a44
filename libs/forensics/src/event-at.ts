import type { Recorded } from '#domain';

export type EventAt = Recorded & { revision: number };
export type EventOf<Type extends EventAt['type']> = Extract<EventAt, { type: Type }>;

export const ofType = <Type extends EventAt['type']>(events: readonly EventAt[], ...types: Type[]) =>
  events.filter((event): event is EventOf<Type> => types.includes(event.type as Type));

/** Payloads are most of an event's size, and a story never tells them. */
export function withoutPayloads(event: EventAt): EventAt {
  const { input, output, result, data, details, value, response, ...rest } = event as unknown as Record<
    string,
    unknown
  >;
  // A probe's `result` is a word.
  if (event.type === 'FenceProbed') return event;
  if (event.type !== 'EffectIntended' || !event.effect) return rest as unknown as EventAt;
  return { ...event, effect: { ...event.effect, input: undefined } };
}
