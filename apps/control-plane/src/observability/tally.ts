import { Counter, type Registry } from 'prom-client';

/** A counter with two labels. prom-client sorts and joins the labels on each increment, so it hears of them at a scrape. */
export class Tally {
  private readonly counts = new Map<string, Map<string, number>>();

  constructor(registry: Registry, name: string, help: string, labelNames: [string, string]) {
    const { counts } = this;
    new Counter({
      name,
      help,
      labelNames,
      registers: [registry],
      collect() {
        for (const [first, row] of counts) for (const [second, count] of row) this.labels(first, second).inc(count);
        counts.clear();
      },
    });
  }

  add(first: string, second: string): void {
    let row = this.counts.get(first);
    if (!row) this.counts.set(first, (row = new Map<string, number>()));
    row.set(second, (row.get(second) ?? 0) + 1);
  }
}
