import { inSpan } from '#protocol/tracing';
import { asStored, HandbackError, isAccessRefusal, toFailure, type wire } from '#protocol';
import { promised, type Cancel } from '#runtime';
import { failedStepOf, isFinal } from './errors.js';
import type { Host } from './host.js';
import { LazyAbort } from './lazy-abort.js';

/** What a call returns in place of a value when it cannot go on here and now. */
export class Parked {
  /** While other calls keep the run on this worker, `retry` is made from time to time in place of the parked call. */
  constructor(
    readonly until?: { wait: wire.WaitName } | { monotonicMs: number },
    readonly retry?: () => Promise<unknown>,
  ) {}
}

export const PARKED = new Parked();

/** An execution's place in its worker. */
export interface Slot {
  /** It does no more work, so another run can have the place. */
  vacate(): void;
  /** Its claim has ended at the control plane. This can be said twice. */
  forget(execution: Execution): void;
}

type Ending = { output: unknown } | { error: unknown };

/** A hand-back names at most this many waits. A run with more wakes now and then to look at the rest. */
const MAX_WAITS = 200;
const LOOK_AGAIN_MS = 10_000;
const ASK_AGAIN_MS = 1000;

const MUST_HAND_BACK = new Set(['WORKER_NOT_ACCEPTING', 'RUN_HAS_UNKNOWN_EFFECT', 'RUN_HELD', 'EFFECT_INPUT_CHANGED']);

/** One pass over one run, under one claim. It counts the calls in flight, and ends the claim between them. */
export class Execution {
  readonly under: { runId: string; token: number };
  readonly abort = new LazyAbort();
  /** Calls in flight that must be told if the claim ends. */
  readonly interruptible = new Set<LazyAbort>();
  /** The handler gets nothing more. */
  isOver = false;
  private readonly parked: Parked[] = [];
  private readonly unconfirmed: Promise<unknown>[] = [];
  private retries?: Set<Cancel>;
  private ending?: Ending;
  private inFlight = 0;
  /** The handler was given a result other than the one on record, so this pass must not go on. */
  hasDiverged = false;

  constructor(
    readonly host: Host,
    readonly claim: wire.Claim,
    private readonly slot: Slot,
  ) {
    this.under = { runId: claim.runId, token: claim.token };
  }

  get mayStartWork(): boolean {
    return !this.isOver && !this.ending && !this.hasDiverged && !this.host.draining.aborted;
  }

  start(handler: () => unknown): void {
    if (!this.mayStartWork) return this.endIfIdle();
    const end = (ending: Ending) => {
      this.ending = ending;
      this.endIfIdle();
    };
    const { traceparent } = this.claim;
    promised(traceparent ? () => inSpan(traceparent, handler) : handler).then(
      (output) => end({ output }),
      (error: unknown) => end({ error }),
    );
  }

  /** Makes one call of the run. The handler hears its value or its error, or, if it is parked, nothing ever. */
  track<T>(call: () => Promise<T | Parked>): Promise<T> {
    return new Promise((resolve, reject) => {
      const settle = (value: unknown, isError?: boolean) => {
        this.inFlight--;
        if (value instanceof Parked) this.park(value, make);
        else if (!this.isOver && !this.hasDiverged) (isError ? reject : resolve)(value as never);
        if (this.ending || this.wantsToLeave) this.endSoonIfIdle();
      };
      const make = (next: () => Promise<unknown>) => {
        this.inFlight++;
        next().then(settle, (error: unknown) => settle(this.parks(error) ? PARKED : error, true));
      };
      make(call);
    });
  }

  /**
   * Lets the handler go on while an outcome is on its way, so that it shares a commit with the next command.
   * `stands` says whether the control plane recorded the result that the handler was given.
   */
  ride<Answer>(reported: Promise<Answer>, stands: (answer: Answer) => boolean): void {
    const confirm = (answer?: Answer) => {
      void this.unconfirmed.splice(this.unconfirmed.indexOf(confirmed), 1);
      if (answer && stands(answer)) return;
      this.hasDiverged = true;
      this.endSoonIfIdle();
    };
    const confirmed = reported.then(confirm, () => confirm());
    this.unconfirmed.push(confirmed);
  }

  /** No work may begin on the strength of a result that is not durable. Nothing if there is none to wait for. */
  outcomesConfirmed(): Promise<unknown> | undefined {
    return this.unconfirmed.length > 0 ? Promise.all(this.unconfirmed) : undefined;
  }

  /** Lets the handler's continuations run first: they may return, or begin another call. */
  endSoonIfIdle(): void {
    if (this.inFlight === 0) this.host.runtime.soon(() => this.endIfIdle());
  }

  /** The claim has ended without us. Calls in flight are told, and may still report what they saw. */
  drop(why: string): void {
    for (const call of this.interruptible) call.abort(why);
    this.leave(why);
    this.slot.forget(this);
  }

  private park(parked: Parked, make: (call: () => Promise<unknown>) => void): void {
    const { runtime } = this.host;
    const { until, retry } = parked;
    this.parked.push(parked);
    if (!retry || this.isOver) return;
    const delayMs = until && 'monotonicMs' in until ? until.monotonicMs - runtime.monotonic() : ASK_AGAIN_MS;
    const cancel = runtime.after(delayMs, () => {
      this.retries!.delete(cancel);
      if (!this.mayStartWork) return;
      this.parked.splice(this.parked.indexOf(parked), 1);
      make(retry);
    });
    (this.retries ??= new Set()).add(cancel);
  }

  private get wantsToLeave(): boolean {
    return this.parked.length > 0 || this.hasDiverged || this.host.draining.aborted;
  }

  /** Whether an error of a call is Handback's business and not the handler's. */
  private parks(error: unknown): boolean {
    if (!(error instanceof HandbackError) || error.constructor !== HandbackError) return false;
    if (error.code === 'STALE_TOKEN') this.drop('The claim on this run has ended.');
    if (isAccessRefusal(error.code)) this.drop('The access token was refused.');
    if (error.code === 'WORKER_NOT_ACCEPTING') this.host.stopAccepting();
    if (error.code === 'EFFECT_INPUT_CHANGED')
      this.host.logger.warn(`Run ${this.claim.runId} is parked. ${error.message}`);
    return error.code === 'STALE_TOKEN' || isAccessRefusal(error.code) || MUST_HAND_BACK.has(error.code);
  }

  private endIfIdle(): void {
    if (this.isOver || this.inFlight > 0 || !(this.ending || this.wantsToLeave)) return;
    const ending = this.hasDiverged ? undefined : this.ending;
    const reported = ending ? this.finish(ending) : this.handBack();
    this.leave(ending ? 'The run has ended.' : 'The run was handed back.');
    const forget = () => this.slot.forget(this);
    reported.then(forget, (error: unknown) => {
      forget();
      const code = error instanceof HandbackError ? error.code : undefined;
      if (code === 'STALE_TOKEN' || code === 'UNREACHABLE' || code === 'CLOSED') return;
      this.host.logger.warn(`The end of run ${this.claim.runId} was not recorded: ${toFailure(error).message}`);
    });
  }

  private leave(why: string): void {
    if (this.isOver) return;
    this.isOver = true;
    this.retries?.forEach((cancel) => cancel());
    this.abort.abort(why);
    this.slot.vacate();
  }

  private finish(ending: Ending): Promise<unknown> {
    if ('error' in ending) return this.fail(ending.error);
    let output: unknown;
    try {
      output = asStored(ending.output, 'output of the run');
    } catch (error) {
      return this.fail(error, true);
    }
    const { runId, token } = this.under;
    return this.behindOutcomes(() => this.host.link.call('CompleteRun', { runId, token, output })).catch(
      (error: HandbackError) => (MUST_HAND_BACK.has(error.code) ? this.handBack() : Promise.reject(error)),
    );
  }

  /** Sends a command that shares a commit with the outcomes on their way, and again if it has overtaken one. */
  private behindOutcomes(send: () => Promise<unknown>): Promise<unknown> {
    return send().catch(async (error: HandbackError) => {
      if (error.code !== 'CALL_IN_FLIGHT') throw error;
      await this.outcomesConfirmed();
      return send();
    });
  }

  private async fail(error: unknown, final = isFinal(error)) {
    await this.outcomesConfirmed();
    if (this.hasDiverged) return this.handBack();
    return this.host.link.call('FailRun', { ...this.under, error: toFailure(error), final, step: failedStepOf(error) });
  }

  private async handBack(): Promise<unknown> {
    if (this.parked.every(({ until }) => !until)) {
      // With no wait to name, it is right whatever becomes of those outcomes. They are evidence, so it outlasts them.
      await this.behindOutcomes(() => this.host.link.call('HandBack', this.under));
      return this.outcomesConfirmed();
    }
    await this.outcomesConfirmed();
    const untils = this.parked.map(({ until }) => until);
    // If any branch could go on elsewhere, the run must not wait for the others.
    const mustWait = !this.ending && !this.hasDiverged && untils.every((until) => until !== undefined);
    const waits = mustWait ? untils : [];
    const isTooMany = waits.length > MAX_WAITS;
    const resumeAt = Math.min(
      isTooMany ? this.host.runtime.monotonic() + LOOK_AGAIN_MS : Infinity,
      ...waits.map((until) => ('monotonicMs' in until ? until.monotonicMs : Infinity)),
    );
    // A drain may have cut a branch short between two calls, so the next worker looks for itself.
    const waitingFor =
      this.host.draining.aborted && resumeAt === Infinity
        ? []
        : waits.flatMap((until) => ('wait' in until ? [until.wait] : []));
    const resumeAfterMs =
      resumeAt === Infinity ? undefined : Math.max(1, Math.ceil(resumeAt - this.host.runtime.monotonic()));
    return this.host.link.call('HandBack', {
      ...this.under,
      waitingFor: waitingFor.slice(0, MAX_WAITS),
      resumeAfterMs,
    });
  }
}
