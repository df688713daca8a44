import { setMaxListeners } from 'node:events';
import { HandbackError, isAccessRefusal, MAX_CLAIMS_PER_CALL, toFailure, type Link, type wire } from '#protocol';
import { deferred, renewed, sleep, type Runtime } from '#runtime';
import type { AnyEffect } from './effect-definition.js';
import { Execution, type Slot } from './execution.js';
import type { AroundPerform, Host, Logger } from './host.js';
import { Lookups } from './lookups.js';
import type { Settings } from './options.js';
import { RunHandle } from './run-handle.js';

export type WorkerState = 'ACCEPTING' | 'DRAINING' | 'QUIESCED' | 'STOPPED';

const POLL_MS = 20_000;
/** Heartbeats also bring news of drains and cancellations, so a long lease does not space them out further. */
const LONGEST_BEAT_MS = 1000;
const LOOKUPS_PER_POLL = 32;
const PAUSE_AFTER_ERROR_MS = 1000;
const FORGOTTEN: wire.Standing = { state: 'STOPPED', lost: true, claims: [] };

/** A worker's life under one id: it heartbeats, claims runs and answers lookups until it is stopped or lost. */
export class Registration implements Host {
  readonly logger: Logger;
  readonly aroundPerform?: AroundPerform;
  /** As the control plane last said. */
  state: WorkerState = 'ACCEPTING';
  /** Whether the control plane has ever said that this worker is being drained. */
  wasDrained = false;
  isLost = false;
  /** Why the control plane will have no more of this worker's access token. */
  refusal?: HandbackError;
  private readonly notAccepting = new AbortController();
  private readonly closing = new AbortController();
  private executions = new Map<number, Execution>();
  private readonly lookups: Lookups;
  private readonly warnedOf = new Set<string>();
  private readonly closed = deferred();
  private readonly claiming: Promise<void>;
  private readonly slot: Slot = {
    vacate: () => {
      this.busySlots--;
      this.slotFreed?.();
      this.slotFreed = undefined;
    },
    forget: ({ claim }) => {
      this.executions.delete(claim.token);
      if (this.executions.size === 0) this.lastClaimEnded?.();
    },
  };
  private slotFreed?: () => void;
  private lastClaimEnded?: () => void;
  private busySlots = 0;
  private pollsSent = 0;
  private openPoll?: number;
  private suspectedStrays = new Map<number, number>();
  private leaseEndsAt = -Infinity;

  constructor(
    readonly link: Link,
    readonly runtime: Runtime,
    private readonly settings: Settings,
    readonly granted: wire.RegisterWorkerResponse,
  ) {
    this.logger = settings.logger;
    this.aroundPerform = settings.aroundPerform;
    this.lookups = new Lookups(link, runtime, settings.effects);
    setMaxListeners(0, this.draining);
    void this.repeat(this.closing.signal, () => this.beat());
    this.claiming = this.repeat(this.draining, () => this.claim());
    if ([...settings.effects.values()].some(({ lookup }) => lookup))
      void this.repeat(this.draining, () => this.takeLookups());
  }

  get draining(): AbortSignal {
    return this.notAccepting.signal;
  }

  /** Resolves when it is STOPPED, or closed. */
  get ended(): Promise<void> {
    return this.closed.promise;
  }

  hasLease(): boolean {
    return this.runtime.monotonic() < this.leaseEndsAt;
  }

  async renewLease(): Promise<void> {
    const sentAt = this.runtime.monotonic();
    const known = [...this.executions.values()];
    const standing = await this.link
      .call('Heartbeat', { workerId: this.granted.workerId })
      .catch((error: HandbackError) => (error.code === 'WORKER_NOT_FOUND' ? FORGOTTEN : Promise.reject(error)));
    this.leaseEndsAt = Math.max(this.leaseEndsAt, sentAt + this.granted.leaseMs);
    const held = new Set(standing.claims.map(({ token }) => token));
    for (const execution of known)
      if (!held.has(execution.claim.token)) execution.drop('The claim on this run has ended.');
    this.noteStrays(standing.claims);
    this.note(standing);
  }

  /** Takes in what the control plane says of this worker. */
  note({ state, lost }: wire.Standing): void {
    if (state === 'ACCEPTING' || this.state === 'STOPPED' || (state === 'DRAINING' && this.state === 'QUIESCED'))
      return;
    this.state = state as WorkerState;
    this.isLost = lost;
    this.wasDrained ||= !lost;
    this.stopAccepting();
    if (state === 'QUIESCED') this.dropAll('The drain deadline has passed.');
    if (state === 'STOPPED') this.close('The worker has lost its lease.');
  }

  stopAccepting(): void {
    if (this.draining.aborted) return;
    this.notAccepting.abort();
    this.slotFreed?.();
    for (const execution of this.executions.values()) execution.endSoonIfIdle();
  }

  /** Once it has stopped accepting: resolves when every claim has ended. */
  async emptied(): Promise<void> {
    await this.claiming;
    if (this.executions.size > 0) await new Promise<void>((resolve) => (this.lastClaimEnded = resolve));
  }

  noteUse({ name, lookup }: AnyEffect): void {
    if (!lookup || this.settings.effects.has(name) || this.warnedOf.has(name)) return;
    this.warnedOf.add(name);
    this.logger.warn(
      `The lookup of ${name} will never run on this worker. Add its definition to the worker's "effects".`,
    );
  }

  dropAll(why: string): void {
    for (const execution of this.executions.values()) execution.drop(why);
    this.lookups.stop();
  }

  close(why: string): void {
    this.stopAccepting();
    this.closing.abort();
    this.dropAll(why);
    this.closed.resolve();
  }

  private async beat(): Promise<void> {
    this.executions = renewed(this.executions);
    await this.renewLease();
    await sleep(this.runtime, Math.min(this.granted.leaseMs / 3, LONGEST_BEAT_MS), this.closing.signal);
  }

  private async claim(): Promise<void> {
    const free = this.settings.concurrency - this.busySlots;
    if (free === 0) {
      await new Promise<void>((resolve) => (this.slotFreed = resolve));
      // Other runs may be ending in this same turn of the event loop, and one poll can ask for all their slots.
      return new Promise((resolve) => this.runtime.soon(resolve));
    }
    const { workerId } = this.granted;
    const request = {
      workerId,
      max: Math.min(free, MAX_CLAIMS_PER_CALL),
      waitMs: POLL_MS,
      requestId: String(++this.pollsSent),
    };
    this.openPoll = this.pollsSent;
    try {
      for (const claim of (await this.link.call('ClaimRuns', request)).claims) this.execute(claim);
    } finally {
      this.openPoll = undefined;
    }
  }

  private execute(claim: wire.Claim): void {
    const execution = new Execution(this, claim, this.slot);
    this.busySlots++;
    this.executions.set(claim.token, execution);
    execution.start(() => this.settings.runs[claim.type]!(new RunHandle(execution), claim.input));
  }

  /** Hands back claims that we hold and do not work on, so that none is orphaned. */
  private noteStrays(claims: wire.HeldClaim[]): void {
    const unworked = claims.filter(({ token }) => !this.executions.has(token));
    // A claim can begin and end while one heartbeat is on its way, so it takes two to be sure. And its answer may
    // still be coming, for as long as the poll is open during which we first heard of it.
    const strays = unworked.filter(({ token }) => {
      const poll = this.suspectedStrays.get(token);
      return poll !== undefined && poll !== this.openPoll;
    });
    this.suspectedStrays = new Map(
      unworked.map(({ token }) => [token, this.suspectedStrays.get(token) ?? this.openPoll ?? 0]),
    );
    for (const claim of strays) this.link.call('HandBack', claim).catch(() => {});
  }

  private async takeLookups(): Promise<void> {
    const request = { workerId: this.granted.workerId, max: LOOKUPS_PER_POLL, waitMs: POLL_MS };
    const { lookups } = await this.link.call('ClaimLookups', request);
    if (!this.closing.signal.aborted) for (const question of lookups) this.lookups.start(question);
  }

  private async repeat(until: AbortSignal, action: () => Promise<void>): Promise<void> {
    while (!until.aborted) {
      await action().catch(async (error: unknown) => {
        const code = error instanceof HandbackError ? error.code : undefined;
        if (isAccessRefusal(code)) {
          this.refusal = error as HandbackError;
          this.close('The access token was refused.');
        } else if (code === 'WORKER_NOT_ACCEPTING' || code === 'WORKER_NOT_FOUND') this.stopAccepting();
        else if (!until.aborted) this.logger.warn(toFailure(error).message);
        await sleep(this.runtime, PAUSE_AFTER_ERROR_MS, until);
      });
    }
  }
}
