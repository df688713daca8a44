import { context, trace } from '@opentelemetry/api';
import { AsyncLocalStorageContextManager } from '@opentelemetry/context-async-hooks';
import { BasicTracerProvider, SimpleSpanProcessor } from '@opentelemetry/sdk-trace-base';
import { Client } from 'handback/client';
import { defineEffect, Worker } from 'handback/worker';
import { defineSend } from '../fixtures/send.js';

// A user's program with OpenTelemetry set up. It prints its own spans. Given an address, it submits a run and ends.
const exporter = {
  export([span], done) {
    const { traceId, spanId } = span.spanContext();
    console.log(JSON.stringify({ msg: span.name, traceId, spanId, parentSpanId: span.parentSpanContext?.spanId }));
    done({ code: 0 });
  },
};
context.setGlobalContextManager(new AsyncLocalStorageContextManager().enable());
trace.setGlobalTracerProvider(new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }));
const tracer = trace.getTracer('user');
const mark = (name) => tracer.startSpan(name).end();

const [address, input] = process.argv.slice(2);
if (address) {
  await tracer.startActiveSpan('checkout', async (span) => {
    await new Client({ address }).submit('order', input, { runId: 'order-1' });
    span.end();
  });
} else {
  const plain = defineSend(process.env.PROVIDER_URL);
  const perform = (...args) => (mark('in perform'), plain.perform(...args));
  const send = defineEffect({ name: plain.name, lookup: plain.lookup, perform });
  async function order(run, card) {
    mark('in handler');
    console.log(JSON.stringify({ msg: 'claimed', traceparent: run.traceparent }));
    await run.step('plan', async () => {
      await new Promise((resolve) => setTimeout(resolve, 30));
      mark('in step');
      return card;
    });
    await run.effect('charge', send, card);
    return run.effect('ship', send, card);
  }
  await new Worker({ ...JSON.parse(process.env.WORKER_OPTIONS), effects: [send], runs: { order } }).run();
}
