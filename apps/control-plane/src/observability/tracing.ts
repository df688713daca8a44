import { Injectable, type OnApplicationShutdown, type OnModuleInit } from '@nestjs/common';
import type { RunTrace } from '#domain';
import { Pools } from '../pools/pools.js';
import { Log } from './log.js';
import { Metrics } from './metrics.js';
import { RunSpans } from './run-spans.js';
import type { SpanExport } from './span-export.js';

/** Traces runs, if the standard variables ask for it. If they do not, it loads nothing and follows no writer. */
@Injectable()
export class Tracing implements OnModuleInit, OnApplicationShutdown {
  private spans?: SpanExport;

  constructor(
    private readonly pools: Pools,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {}

  async onModuleInit(): Promise<void> {
    if (!isAskedFor(process.env)) return;
    const { SpanExport } = await import('./span-export.js');
    const spans = (this.spans = await SpanExport.open((code) => {
      this.metrics.countExportFailure();
      this.log.warn({ code }, 'spans were not exported');
    }));
    this.pools.newWriters.subscribe((writer) => {
      const runSpans = new RunSpans(writer.name, writer.pool, (span) => spans.export(span));
      writer.committed.subscribe((events) => events.forEach((event) => runSpans.note(event)));
    });
  }

  /** For a run that is about to be submitted. */
  newTrace(traceparent: string | undefined): RunTrace | undefined {
    return this.spans?.newTrace(traceparent);
  }

  async onApplicationShutdown(): Promise<void> {
    await this.spans?.close();
  }
}

function isAskedFor(env: NodeJS.ProcessEnv): boolean {
  const read = (name: string) => env[name]?.trim().toLowerCase();
  if (read('OTEL_SDK_DISABLED') === 'true') return false;
  const exporters = read('OTEL_TRACES_EXPORTER');
  if (exporters) return exporters.split(/\s*,\s*/).includes('otlp');
  return Boolean(read('OTEL_EXPORTER_OTLP_TRACES_ENDPOINT') || read('OTEL_EXPORTER_OTLP_ENDPOINT'));
}
