import {
  evolveEffect,
  evolveRun,
  evolveWorker,
  isFinished,
  newEffect,
  newRun,
  newWorker,
  type ClaimEnd,
  type Effect,
  type EffectEvent,
  type Recorded,
  type Run,
} from '#domain';
import type { Row, Rows, WorkerRow } from './rows.js';

export type EffectRow = Row<Effect> & { run: number };

export interface ClaimRow {
  run: number;
  worker: number;
  claimedAt: number;
  endedAt: number | null;
  ended: ClaimEnd | null;
}

/**
 * Folds a stretch of events in memory, so that each row that they touch is read and written once. It routes an event
 * as the domain's `evolve` does, and leaves what the event means to the domain.
 */
export class Batch {
  readonly runs = new Map<string, Row<Run>>();
  readonly effects = new Map<string, EffectRow>();
  readonly workers = new Map<string, WorkerRow>();
  readonly claims = new Map<number, ClaimRow>();
  readonly senders: { worker: number; effect: EffectRow }[] = [];
  readonly signals: { run: number; name: string; digest: string }[] = [];

  constructor(
    private readonly rows: Rows,
    /** Its first revision. A row whose id is lower is already in its table. */
    readonly from: number,
  ) {}

  fold(event: Recorded, revision: number): void {
    if (event.type === 'RunSubmitted') {
      this.runs.set(event.runId, { id: revision, revisions: [], value: newRun(event, revision) });
    } else if (event.type === 'WorkerRegistered') {
      this.workers.set(event.workerId, { id: revision, revisions: [], value: newWorker(event), drain: null });
    }
    const run = 'runId' in event ? this.run(event.runId) : undefined;
    const worker = 'workerId' in event && event.workerId ? this.worker(event.workerId) : undefined;
    if (run && 'key' in event) this.foldEffect(run.id, event, revision);
    if (run) this.foldRun(run, event, revision);
    if (!worker) return;
    worker.revisions.push(revision);
    evolveWorker(worker.value, event);
    if (worker.value.drain) worker.drain ??= revision;
  }

  private foldEffect(run: number, event: Recorded<EffectEvent>, revision: number): void {
    if (event.type === 'EffectIntended' && event.effect) {
      this.effects.set(event.key, { id: revision, revisions: [], value: newEffect(event, event.effect), run });
    }
    const effect = this.effect(run, event.key);
    if (!effect) return;
    effect.revisions.push(revision);
    evolveEffect(effect.value, event);
    if (event.type === 'EffectIntended') this.senders.push({ worker: this.worker(event.workerId)!.id, effect });
  }

  private foldRun({ id, revisions, value: run }: Row<Run>, event: Recorded, revision: number): void {
    revisions.push(revision);
    if (isFinished(run)) return;
    const before = run.claim;
    evolveRun(run, event);
    if (event.type === 'SignalSent') this.signals.push({ run: id, name: event.name, digest: event.digest });
    if (run.claim === before) return;
    const { token, workerId, at } = (run.claim ?? before)!;
    this.claims.set(token, {
      run: id,
      worker: this.worker(workerId)!.id,
      claimedAt: at,
      endedAt: run.claim ? null : event.at,
      ended: run.claim ? null : run.pastClaims.at(-1)!.ended,
    });
  }

  private run(runId: string): Row<Run> | undefined {
    return this.runs.get(runId) ?? keep(this.runs, runId, this.rows.run(runId));
  }

  private worker(workerId: string): WorkerRow | undefined {
    return this.workers.get(workerId) ?? keep(this.workers, workerId, this.rows.worker(workerId));
  }

  private effect(run: number, key: string): EffectRow | undefined {
    const known = this.effects.get(key);
    if (known) return known;
    const row = this.rows.effectOfRun(run, key);
    return keep(this.effects, key, row && { ...row, run });
  }
}

function keep<Value>(touched: Map<string, Value>, id: string, row: Value | undefined): Value | undefined {
  if (row) touched.set(id, row);
  return row;
}
