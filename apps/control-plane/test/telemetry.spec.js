import 'reflect-metadata';
import { resolveWebhook, WebhookDto } from '../../../dist/apps/control-plane/src/config/webhook.js';
import { Outbox } from '../../../dist/apps/control-plane/src/observability/outbox.js';
import { SpanExport } from '../../../dist/apps/control-plane/src/observability/span-export.js';

describe('the outbox of the webhook', () => {
  const item = (index, reason = 'no-lookup') => ({
    reason,
    detail: 'bank.pay has no lookup. Check with the provider, then resolve it.',
    since: index,
    runId: `run-${index}`,
    key: `hb_${index}`,
    attempt: 1,
  });
  const newOutbox = (afterMs, identity = 'one') => new Outbox({ name: 'default', identity }, afterMs);
  const at = (monotonicMs) => ({ now: monotonicMs, monotonicMs });
  const dataOf = (message) => JSON.parse(message.body).data;

  it('takes 10,000 items in a few dozen bounded messages, each item once and the oldest first', () => {
    const items = Array.from({ length: 10_000 }, (_, index) => item(9999 - index));
    const outbox = newOutbox(0);
    const messages = [];
    for (let message; (message = outbox.next(items, at(0))); outbox.delivered()) messages.push(message);

    expect(messages.length).toBeLessThan(50);
    expect(Math.max(...messages.map(({ body }) => body.length))).toBeLessThan(70_000);
    const sent = messages.flatMap((message) => dataOf(message).items);
    expect(sent.map(({ runId }) => runId).join()).toBe(
      items
        .map(({ runId }) => runId)
        .reverse()
        .join(),
    );
    expect(new Set(sent.map(({ id }) => id)).size).toBe(10_000);
    expect(dataOf(messages[0]).remaining).toBe(10_000 - dataOf(messages[0]).items.length);
  });

  it('holds back what has not been listed for afterMs without a break, except a conflict', () => {
    const outbox = newOutbox(30_000);
    expect(outbox.next([item(1), item(2)], at(0))).toBeUndefined();
    expect(dataOf(outbox.next([item(1), item(3, 'conflict')], at(5000))).items).toMatchObject([{ runId: 'run-3' }]);
    outbox.delivered();

    expect(dataOf(outbox.next([item(1), item(2)], at(30_000))).items).toMatchObject([{ runId: 'run-1' }]);
  });

  it('repeats a message unchanged, until nothing in it needs a person', () => {
    const outbox = newOutbox(0);
    const { id, body } = outbox.next([item(1)], at(0));

    expect(outbox.next([item(1), item(2)], at(1))).toMatchObject({ id, body });
    expect(dataOf(outbox.next([item(2)], at(2))).items).toMatchObject([{ runId: 'run-2' }]);
  });

  it('gives another attempt, and another installation, another id', () => {
    const idOf = (outbox, it) => dataOf(outbox.next([it], at(0))).items[0].id;
    const ids = [
      idOf(newOutbox(0), item(1)),
      idOf(newOutbox(0), { ...item(1), attempt: 2 }),
      idOf(newOutbox(0, 'two'), item(1)),
    ];
    expect(new Set(ids).size).toBe(3);
  });
});

it.each([
  [{ secret: 'hunter2' }, 'webhook.secret must be 24 bytes or more in base64'],
  [{ secret: '${HANDBACK_TEST_UNSET}' }, 'webhook.secret needs the environment variable HANDBACK_TEST_UNSET'],
  [{ url: '127.0.0.1/hunter2' }, 'webhook.url must be an http:// or https:// URL'],
  [{ url: 'http://a:hunter2@127.0.0.1', headers: { Authorization: 'b' } }, 'Keep one of them'],
])('refuses the webhook %j without quoting it', (fields, message) => {
  const resolve = () =>
    resolveWebhook({ ...new WebhookDto(), url: 'http://127.0.0.1', secret: 'A'.repeat(32), ...fields });
  expect(resolve).toThrow(message);
  expect(resolve).not.toThrow('hunter2');
});

it.each([
  ['OTEL_EXPORTER_OTLP_PROTOCOL', 'protobuf', 'must be one of http/protobuf, http/json, grpc'],
  ['OTEL_EXPORTER_OTLP_TRACES_ENDPOINT', '127.0.0.1:4318', 'must be a URL'],
])('refuses %s=%s', async (name, value, message) => {
  process.env[name] = value;
  try {
    await expect(SpanExport.open(() => {})).rejects.toThrow(`${name} ${message}`);
  } finally {
    delete process.env[name];
  }
});
