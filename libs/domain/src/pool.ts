import { ClaimQueue } from './claim-queue.js';
import { evolveEffect, newEffect, type Effect } from './effect.js';
import type { EffectEvent, Recorded } from './events.js';
import { evolveJournal, Journal } from './journal.js';
import { evolveRun, isFinished, newRun, type Run } from './run.js';
import { evolveWorker, newWorker, type Worker } from './worker.js';

export interface Conflict {
  runId: string;
  key: string;
  attempt: number;
  detail: string;
  at: number;
}

/** The live state of one pool: a function of its stream, less the finished work that it was told to forget. */
export class Pool {
  /** The revision of the next event. */
  length = 0;
  /** Random, so that no two pools anywhere make the same idempotency key. Empty until the pool is created. */
  identity = '';
  epoch = 0;
  /** The replica that writes, or else the one to which the last writer offered the pool. */
  writerId?: string;
  successorId?: string;
  lastToken = 0;
  readonly workers = new Map<string, Worker>();
  readonly runs = new Map<string, Run>();
  readonly journals = new Map<string, Journal>();
  readonly effects = new Map<string, Effect>();
  /** By effect key, until an operator dismisses them. They outlive their runs. */
  readonly conflicts = new Map<string, Conflict>();

  // Indexes, derived from the above.
  readonly queue = new ClaimQueue();
  readonly claimsByWorker = new Map<string, Set<Run>>();
  readonly runsBySession = new Map<string, Run>();
  readonly unknown = new Set<Effect>();

  /** Oldest claim first. A copy, so that the caller may end them as it goes. */
  claimsOf(workerId: string): Run[] {
    return [...(this.claimsByWorker.get(workerId) ?? [])].sort((a, b) => a.claim!.token - b.claim!.token);
  }

  openEffectsOf(run: Run): Effect[] {
    return run.open.map(({ key }) => this.effects.get(key)!);
  }

  addWorker(worker: Worker): void {
    this.workers.set(worker.id, worker);
    this.claimsByWorker.set(worker.id, new Set());
  }

  addRun(run: Run): Journal {
    const journal = new Journal();
    this.runs.set(run.id, run);
    this.journals.set(run.id, journal);
    this.queue.add(run);
    if (run.claim) this.claimsByWorker.get(run.claim.workerId)!.add(run);
    for (const { name } of run.sessions) this.runsBySession.set(name, run);
    return journal;
  }

  addEffect(effect: Effect): void {
    this.effects.set(effect.key, effect);
    this.journals.get(effect.runId)!.effects.set(effect.name, effect);
    if (effect.state === 'UNKNOWN') this.unknown.add(effect);
  }

  /** Only for a finished run. */
  forgetRun(runId: string): void {
    for (const { key } of this.journals.get(runId)?.effects.values() ?? []) this.effects.delete(key);
    this.journals.delete(runId);
    this.runs.delete(runId);
  }

  /** Only for a stopped worker. */
  forgetWorker(workerId: string): void {
    this.workers.delete(workerId);
    this.claimsByWorker.delete(workerId);
  }
}

/** Applies the next event, in place. One about forgotten work changes nothing but the pool's own fields. */
export function evolve(pool: Pool, event: Recorded & { kept?: number }): void {
  pool.length = event.kept ?? pool.length;
  evolveOwnFields(pool, event);
  if ('key' in event) evolveEffectIn(pool, event);
  const run = 'runId' in event ? pool.runs.get(event.runId) : undefined;
  if (run) evolveRunIn(pool, run, event);
  const worker = 'workerId' in event && event.workerId ? pool.workers.get(event.workerId) : undefined;
  if (worker) evolveWorker(worker, event);
  pool.length++;
}

function evolveOwnFields(pool: Pool, event: Recorded): void {
  switch (event.type) {
    case 'PoolCreated':
      pool.identity = event.identity;
      break;
    case 'WriterAnnounced':
      pool.epoch = event.epoch;
      pool.writerId = event.replicaId;
      pool.successorId = undefined;
      break;
    case 'WriterReleased':
      pool.writerId = undefined;
      pool.successorId = event.successorId;
      break;
    case 'PoolRestored':
      pool.lastToken = event.lastToken;
      break;
    case 'WorkerRegistered':
      pool.addWorker(newWorker(event));
      break;
    case 'RunSubmitted':
      pool.addRun(newRun(event, pool.length));
      break;
    case 'RunClaimed':
      pool.lastToken = event.token;
      break;
    case 'EffectIntended':
      if (event.effect) pool.addEffect(newEffect(event, event.effect));
      break;
    case 'ConflictRecorded': {
      const { runId, key, attempt, detail, at } = event;
      pool.conflicts.set(key, { runId, key, attempt, detail, at });
      break;
    }
    case 'ConflictDismissed':
      pool.conflicts.delete(event.key);
      break;
    default:
  }
}

function evolveEffectIn(pool: Pool, event: Recorded<EffectEvent>): void {
  const effect = pool.effects.get(event.key);
  if (!effect) return;
  evolveEffect(effect, event);
  if (effect.state === 'UNKNOWN') pool.unknown.add(effect);
  else pool.unknown.delete(effect);
}

function evolveRunIn(pool: Pool, run: Run, event: Recorded): void {
  if (isFinished(run)) return;
  const { claim, state, crashes } = run;
  evolveRun(run, event);
  evolveJournal(pool.journals.get(run.id)!, event);
  if (run.state !== state || run.crashes !== crashes) pool.queue.update(run);
  if (claim && !run.claim) pool.claimsByWorker.get(claim.workerId)!.delete(run);
  if (run.claim && !claim) pool.claimsByWorker.get(run.claim.workerId)!.add(run);
  if (event.type === 'SessionAcquired') pool.runsBySession.set(event.session, run);
  if (event.type === 'SessionReleased') pool.runsBySession.delete(event.session);
  if (isFinished(run)) for (const { name } of run.sessions) pool.runsBySession.delete(name);
}
