import { Injectable, type OnModuleInit } from '@nestjs/common';
import type { Webhook as Signer } from 'standardwebhooks';
import { attentionInBrief } from '#domain';
import { causeOfFetchError } from '#protocol';
import { backoffMs, sleep, systemRuntime as runtime } from '#runtime';
import type { WebhookDto } from '../config/webhook.js';
import { Pools, type PoolWriter } from '../pools/pools.js';
import { Setup } from '../setup.js';
import { DrainTroubles } from './drain-troubles.js';
import { Log } from './log.js';
import { Metrics } from './metrics.js';
import { Outbox, type Message } from './outbox.js';

const LONGEST_BACKOFF_MS = 5 * 60_000;

type Endpoint = WebhookDto & { signer: Signer };

/** Tells the configured URL what needs a person. It looks on a timer, so it adds nothing to a command or a commit. */
@Injectable()
export class Webhook implements OnModuleInit {
  constructor(
    private readonly pools: Pools,
    private readonly setup: Setup,
    private readonly metrics: Metrics,
    private readonly log: Log,
  ) {}

  async onModuleInit(): Promise<void> {
    const { webhook } = this.setup.config;
    if (!webhook) return;
    const { Webhook: Signer } = await import('standardwebhooks');
    const endpoint = { ...webhook, signer: new Signer(webhook.secret) };
    this.pools.newWriters.subscribe((writer) => void this.watch(writer, endpoint));
  }

  private async watch(writer: PoolWriter, endpoint: Endpoint): Promise<void> {
    const ended = new AbortController();
    const { signal } = ended;
    void writer.stopped.then(() => ended.abort());
    const { name, pool } = writer;
    const { afterMs, intervalMs } = endpoint;
    const outbox = new Outbox({ name, identity: pool.identity }, afterMs);
    for (let failures = 0; ;) {
      await sleep(runtime, backoffMs(failures + 1, intervalMs, Math.max(intervalMs, LONGEST_BACKOFF_MS)), signal);
      if (signal.aborted) return;
      // A writer that cannot answer has logged why.
      const items = await DrainTroubles.of(writer)
        .withStoppedWorkers((it, now, stoppedWorkers) =>
          attentionInBrief(it, { ...this.pools.surroundings(now), stoppedWorkers }),
        )
        .catch(() => {});
      if (!items) continue;
      const message = outbox.next(items, { now: runtime.now(), monotonicMs: runtime.monotonic() });
      const failure = message && (await post(endpoint, message, signal));
      if (signal.aborted) return;
      failures = failure ? failures + 1 : 0;
      if (!message) continue;
      this.metrics.countDelivery(failure ? 'failed' : 'delivered');
      if (failure)
        this.log.warn({ pool: name, id: message.id, failure, failures }, 'the webhook failed, and is tried again');
      else outbox.delivered();
    }
  }
}

/** Resolves with why it failed, if it did: a status or a code, because an error's message can quote the URL. */
async function post(endpoint: Endpoint, { id, body }: Message, ended: AbortSignal): Promise<string | undefined> {
  const over = new AbortController();
  void sleep(runtime, endpoint.timeoutMs, over.signal).then(() => over.abort());
  const abort = () => over.abort();
  ended.addEventListener('abort', abort);
  try {
    const sentAt = new Date();
    const headers = new Headers(endpoint.headers);
    headers.set('content-type', 'application/json');
    headers.set('webhook-id', id);
    headers.set('webhook-timestamp', String(Math.floor(sentAt.getTime() / 1000)));
    headers.set('webhook-signature', endpoint.signer.sign(id, sentAt, body));
    const response = await fetch(endpoint.url, {
      method: 'POST',
      headers,
      body,
      redirect: 'manual',
      signal: over.signal,
    });
    await response.body?.cancel();
    return response.ok ? undefined : `HTTP ${response.status}`;
  } catch (error) {
    if (over.signal.aborted) return 'TIMEOUT';
    return (causeOfFetchError(error) as NodeJS.ErrnoException | undefined)?.code ?? 'NO_ANSWER';
  } finally {
    ended.removeEventListener('abort', abort);
    abort();
  }
}
