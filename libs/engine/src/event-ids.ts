import type { Runtime } from '#runtime';

const ENDINGS = Array.from({ length: 256 }, (_, byte) => byte.toString(16).padStart(2, '0'));

/** UUIDs whose last byte counts, since spelling out a new one costs half as much as writing its event. */
export class EventIds {
  private stem = '';
  private made = 0;

  constructor(private readonly runtime: Runtime) {}

  next(): string {
    const count = this.made++ % ENDINGS.length;
    if (count === 0) this.stem = this.runtime.uuid().slice(0, -2);
    return this.stem + ENDINGS[count]!;
  }
}
