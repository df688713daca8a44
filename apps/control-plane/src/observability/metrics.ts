import { Injectable } from '@nestjs/common';
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import { needingAttention, type Pool } from '#domain';
import { sleep, systemRuntime } from '#runtime';
import { WORKER_STATES } from '../api/workers.dto.js';
import { Pools } from '../pools/pools.js';

/** A scrape does not wait longer than this for a store that hangs. It then lacks that pool's gauges. */
const SCRAPE_WAIT_MS = 2000;

/** A counter with two labels. prom-client sorts and joins the labels on each increment, so it hears of them at a scrape. */
class Tally {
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

@Injectable()
export class Metrics {
  private readonly registry = new Registry();
  private readonly events = new Tally(this.registry, 'handback_events_total', 'Events committed.', ['pool', 'type']);
  private readonly commands = new Tally(this.registry, 'handback_commands_total', 'Calls answered.', [
    'method',
    'code',
  ]);
  private readonly probes = new Tally(this.registry, 'handback_fence_probes_total', 'Checks after a drain.', [
    'tool',
    'result',
  ]);
  private readonly gauges = {
    unknown: this.gauge('handback_unknown_effects', 'Effects that are UNKNOWN.'),
    oldest: this.gauge('handback_oldest_unknown_age_seconds', 'How long the oldest of them has been UNKNOWN.'),
    workers: this.gauge('handback_workers', 'Workers that have not stopped.', 'state'),
    attention: this.gauge('handback_attention_items', 'Items that need a person.'),
  };

  constructor(private readonly pools: Pools) {
    collectDefaultMetrics({ register: this.registry });
    pools.newWriters.subscribe((writer) =>
      writer.committed.subscribe((events) => {
        for (const event of events) {
          this.events.add(writer.name, event.type);
          if (event.type === 'FenceProbed') this.probes.add(event.tool, event.result);
        }
      }),
    );
  }

  /** `code` is OK, or a problem's. */
  countCommand(method: string, code: string): void {
    this.commands.add(method, code);
  }

  /** A pool's gauges come from the replica that writes it, so that a sum over replicas counts each pool once. */
  async scrape(): Promise<string> {
    const done = new AbortController();
    const timeUp = sleep(systemRuntime, SCRAPE_WAIT_MS, done.signal);
    const readings = await Promise.all(
      this.pools.writers.map((writer) => {
        const reading = writer.read((pool, { now }) => this.measure(writer.name, pool, now));
        return Promise.race([reading.catch(() => {}), timeUp]);
      }),
    );
    done.abort();
    const { gauges } = this;
    for (const gauge of Object.values(gauges)) gauge.reset();
    for (const { pool, unknown, oldestMs, attention, states } of readings.filter((it) => it !== undefined)) {
      gauges.unknown.set({ pool }, unknown);
      gauges.oldest.set({ pool }, oldestMs / 1000);
      gauges.attention.set({ pool }, attention);
      for (const state of WORKER_STATES) {
        if (state !== 'STOPPED') gauges.workers.set({ pool, state }, states.filter((it) => it === state).length);
      }
    }
    return this.registry.metrics();
  }

  private measure(name: string, pool: Pool, now: number) {
    return {
      pool: name,
      unknown: pool.unknown.size,
      oldestMs: [...pool.unknown].reduce((oldest, { since }) => Math.max(oldest, now - since), 0),
      attention: needingAttention(pool, this.pools.surroundings(now)).length,
      states: [...pool.workers.values()].map(({ state }) => state),
    };
  }

  private gauge(name: string, help: string, ...labels: string[]): Gauge {
    return new Gauge({ name, help, labelNames: ['pool', ...labels], registers: [this.registry] });
  }
}
