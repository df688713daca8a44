// Writes a long history straight into a store, by the real rules, for benchmarks that need a large log.
import { randomUUID } from 'node:crypto';
import * as domain from '#domain';
import { contextOf, SYSTEM } from '#engine';
import { MAX_APPEND_BYTES, MAX_APPEND_EVENTS, openEventLog, streamOf } from '#event-log';
import { times } from './figures.js';

const WORKERS = 8;
const RUNS_PER_CLAIM = 4;
/** The history is spread over this much time for each event, and ends `ageMs` before now, or a little earlier. */
const EVENT_MS = 20;
const SAMPLES = 200;
const NO_ARCHIVE = Object.fromEntries(['run', 'worker', 'effect', 'signal', 'owner'].map((name) => [name, () => {}]));

const payload = (json) => ({ json, bytes: JSON.stringify(json).length });

/**
 * Fills an empty pool with at least `events` events, and at most a few hundred more. Eight workers take runs of one
 * step and two calls, and a new version replaces them every `deployEvery` events. In each deploy one worker misses
 * its deadline and one is lost: their calls become UNKNOWN, and their old tokens are rejected. A lookup settles all
 * of those calls but one, which stays on the operator's list. At the end every worker has stopped.
 *
 * No control plane may be running on the store. Its first start builds the projections and a snapshot.
 *
 * @param location `dataDir`, and optionally `store` and `namespace`, as `handback serve` takes them.
 * @returns the counts, the span of time, and ids from all over the history to ask about.
 */
export async function writeHistory({ events, pool = 'default', deployEvery = 20_000, ageMs = 0, ...location }) {
  const log = await openEventLog(location);
  try {
    const listed = JSON.stringify({ id: randomUUID(), type: 'PoolListed', pool });
    await log.append('pools', await log.length('pools'), [listed]);
    const history = new History(events, ageMs);
    let written = 0;
    for (const turns = history.play(deployEvery); !turns.next().done;) {
      while (history.lines.length >= MAX_APPEND_EVENTS) written += await appendSome(log, pool, written, history.lines);
    }
    while (history.lines.length > 0) written += await appendSome(log, pool, written, history.lines);
    return { events: written, runs: history.runs, from: history.startedAt, until: history.now, ...history.known };
  } finally {
    await log.close();
  }
}

async function appendSome(log, pool, from, lines) {
  let [count, bytes] = [0, 0];
  while (count < Math.min(lines.length, MAX_APPEND_EVENTS) && (bytes += lines[count].length) <= MAX_APPEND_BYTES)
    count++;
  await log.append(streamOf(pool), from, lines.splice(0, count));
  return count;
}

class History {
  pool = new domain.Pool();
  lines = [];
  runs = 0;
  /** `samples` are calls that went well, and `interrupted` those that became UNKNOWN. */
  known = { samples: [], interrupted: [], workerIds: [], versions: [] };

  constructor(events, ageMs) {
    this.events = events;
    this.startedAt = Date.now() - ageMs - (events + 2000) * EVENT_MS;
  }

  get now() {
    return this.startedAt + this.pool.length * EVENT_MS;
  }

  /** Yields whenever there may be enough to append. */
  *play(deployEvery) {
    this.do(domain.announceWriter, { replicaId: 'history', identity: randomUUID() }, SYSTEM);
    while (this.pool.length < this.events) {
      const version = `v${this.known.versions.length + 1}`;
      const workers = times(WORKERS, (index) => this.register(`agent-${index}`, version));
      const end = Math.min(this.pool.length + deployEvery, this.events);
      for (let turn = 0; this.pool.length < end; turn++) {
        for (const claim of this.claim(workers[turn % WORKERS])) this.finish(claim);
        yield;
      }
      this.retire(workers);
      this.known.versions.push(version);
      this.known.workerIds.push(...workers);
    }
    this.do(domain.releaseWriter, {}, SYSTEM);
  }

  do(rule, command, actor = 'anonymous') {
    const { events, answer, refusal } = domain.decide(this.pool, rule, command, contextOf(this.now, actor, NO_ARCHIVE));
    if (refusal) throw refusal;
    const ids = events.map(() => randomUUID());
    events.forEach((event, index) =>
      this.lines.push(domain.encodeEvent(event, ids[index], index ? ids[0] : undefined)),
    );
    return answer;
  }

  register(name, version) {
    return this.do(domain.registerWorker, { requestId: randomUUID(), name, version, runTypes: ['support'] }).workerId;
  }

  /** Runs that were handed back come first, so some new ones wait for the next claim. */
  claim(workerId) {
    const waiting = [...this.pool.queue.lanes()].reduce((sum, { runs }) => sum + [...runs.all].length, 0);
    for (let index = waiting; index < RUNS_PER_CLAIM; index++) {
      const runId = `ticket-${++this.runs}`;
      const input = payload({ orderId: `A-${this.runs}`, text: 'The parcel never came, and I would like a refund.' });
      this.do(domain.submitRun, { runId, type: 'support', input, inputDigest: 'd'.repeat(64) });
    }
    const claims = this.do(domain.claimRuns, { workerId, max: RUNS_PER_CLAIM });
    return claims.map(({ runId, token }) => ({ runId, token, workerId }));
  }

  intend({ runId, token }, name, type) {
    const input = payload({ orderId: runId, cents: 1999 });
    const policy = { manualCheck: "Search the provider's dashboard for the key." };
    return this.do(domain.intendEffect, { runId, token, name, type, input, inputDigest: 'e'.repeat(64), ...policy });
  }

  finish(claim) {
    const { runId, token, workerId } = claim;
    this.do(domain.recordStep, { runId, token, name: 'plan', result: payload({ refund: true }) });
    for (const [name, type] of [
      ['refund', 'payments.refund'],
      ['reply', 'email.send'],
    ]) {
      const { key, attempt, dispatch } = this.intend(claim, name, type);
      if (!dispatch) continue;
      const providerId = `${name}_${token}`;
      const result = payload({ id: providerId });
      this.do(domain.reportOutcome, { key, attempt, token, status: 'succeeded', providerId, result });
      const { samples } = this.known;
      if (samples.length < (SAMPLES * this.pool.length) / this.events) {
        samples.push({ runId, key, workerId, providerId, at: this.now });
      }
    }
    this.do(domain.completeRun, { runId, token, output: payload('refunded') });
    this.pool.forgetRun(runId);
  }

  retire([late, lost, ...others]) {
    const calls = [late, lost].flatMap((workerId) =>
      this.claim(workerId).map((claim) => ({ ...claim, key: this.intend(claim, 'refund', 'payments.refund').key })),
    );
    for (const workerId of others) {
      const claims = this.claim(workerId);
      this.do(domain.drainWorker, { workerId, deadlineMs: 30_000, by: 'worker' });
      for (const claim of claims) this.do(domain.handBack, claim);
      this.do(domain.stopWorker, { workerId });
    }
    this.do(domain.drainWorker, { workerId: late, deadlineMs: EVENT_MS, by: 'worker' });
    this.do(domain.enforceDeadline, { workerId: late }, SYSTEM);
    this.do(domain.stopWorker, { workerId: late });
    this.do(domain.loseWorker, { workerId: lost, reason: 'lease-expired' }, SYSTEM);
    for (const [index, { runId, token, workerId, key }] of calls.entries()) {
      this.do(domain.recordRejections, { runId, token, workerId, count: 1 }, SYSTEM);
      const answer = { status: 'succeeded', providerId: `refund_${token}` };
      if (index > 0) this.do(domain.recordLookup, { key, attempt: 1, attemptAgeMs: 0, answer }, SYSTEM);
    }
    this.known.interrupted.push(...calls);
    for (const workerId of [late, lost, ...others]) this.pool.forgetWorker(workerId);
  }
}
