import { ROOT_CONTEXT, SpanStatusCode, trace, type Tracer } from '@opentelemetry/api';
import { callWithTimeout, getStringFromEnv, parseTraceParent, setGlobalErrorHandler } from '@opentelemetry/core';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import {
  AlwaysOnSampler,
  BasicTracerProvider,
  BatchSpanProcessor,
  type SpanExporter,
} from '@opentelemetry/sdk-trace-base';
import type { RunTrace } from '#domain';
import { HandbackError } from '#protocol';
import { spanContextOf, traceparentOf } from '#protocol/tracing';
import type { EndedSpan } from './run-spans.js';

const EXPORTERS = new Map<string, () => Promise<{ OTLPTraceExporter: new () => SpanExporter }>>([
  ['http/protobuf', () => import('@opentelemetry/exporter-trace-otlp-proto')],
  ['http/json', () => import('@opentelemetry/exporter-trace-otlp-http')],
  ['grpc', () => import('@opentelemetry/exporter-trace-otlp-grpc')],
]);

/** A collector that is down must not draw out a restart. */
const LAST_SPANS_MS = 2000;

/** The OpenTelemetry SDK, set up by its standard variables, for spans whose ids and times are already known. */
export class SpanExport {
  /** Its spans never end. It is asked for new ids, and for the verdict of the configured sampler. */
  private readonly chooser = new BasicTracerProvider().getTracer('handback');
  private readonly provider: BasicTracerProvider;
  private readonly tracer: Tracer;
  private next = { traceId: '', spanId: '' };

  /** `onFailure` gets no message, which could quote the endpoint or its answer. @throws INVALID_OPTION */
  static async open(onFailure: (code: string) => void): Promise<SpanExport> {
    const protocol = setting('PROTOCOL');
    const load = EXPORTERS.get(protocol.value ?? 'http/protobuf');
    if (!load) {
      throw new HandbackError('INVALID_OPTION', `${protocol.name} must be one of ${[...EXPORTERS.keys()].join(', ')}.`);
    }
    // The HTTP exporters would take this for no setting, and send to localhost without a word.
    const { name, value: endpoint } = setting('ENDPOINT');
    if (endpoint && protocol.value !== 'grpc' && !(/^https?:\/\//i.test(endpoint) && URL.canParse(endpoint))) {
      throw new HandbackError('INVALID_OPTION', `${name} must be a URL, such as http://collector:4318.`);
    }
    setGlobalErrorHandler((error) => onFailure(String((error as { code?: string | number }).code ?? 'EXPORT_FAILED')));
    const { OTLPTraceExporter } = await load();
    return new SpanExport(new OTLPTraceExporter(), onFailure);
  }

  private constructor(
    exporter: SpanExporter,
    private readonly onFailure: (code: string) => void,
  ) {
    this.provider = new BasicTracerProvider({
      resource: defaultResource()
        .merge(resourceFromAttributes({ 'service.name': 'handback' }))
        .merge(detectResources({ detectors: [envDetector] })),
      sampler: new AlwaysOnSampler(),
      idGenerator: { generateTraceId: () => this.next.traceId, generateSpanId: () => this.next.spanId },
      spanProcessors: [new BatchSpanProcessor(exporter)],
    });
    this.tracer = this.provider.getTracer('handback');
  }

  newTrace(traceparent = ''): RunTrace {
    const parent = parseTraceParent(traceparent);
    const context = parent ? trace.setSpanContext(ROOT_CONTEXT, { ...parent, isRemote: true }) : ROOT_CONTEXT;
    return { span: traceparentOf(this.chooser.startSpan('run', {}, context).spanContext()), parentId: parent?.spanId };
  }

  export({ name, span, parentId, startedAt, endedAt, attributes, error, link }: EndedSpan): void {
    const own = (this.next = spanContextOf(span));
    const parent = parentId ? trace.setSpanContext(ROOT_CONTEXT, { ...own, spanId: parentId }) : ROOT_CONTEXT;
    const links = link ? [{ context: spanContextOf(link) }] : [];
    const started = this.tracer.startSpan(name, { startTime: new Date(startedAt), attributes, links }, parent);
    if (error) started.setAttribute('error.type', error).setStatus({ code: SpanStatusCode.ERROR });
    started.end(new Date(endedAt));
  }

  /** Sends what is queued. */
  close(): Promise<void> {
    return callWithTimeout(this.provider.shutdown(), LAST_SPANS_MS).catch(() => this.onFailure('EXPORT_FAILED'));
  }
}

/** The variable for traces alone overrides the one for all signals. */
function setting(suffix: string): { name: string; value?: string } {
  const specific = `OTEL_EXPORTER_OTLP_TRACES_${suffix}`;
  const name = getStringFromEnv(specific) ? specific : `OTEL_EXPORTER_OTLP_${suffix}`;
  return { name, value: getStringFromEnv(name)?.trim() };
}
