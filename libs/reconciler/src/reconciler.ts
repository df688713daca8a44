import { setMaxListeners } from 'node:events';
import {
  catchError,
  defer,
  EMPTY,
  expand,
  filter,
  finalize,
  from,
  fromEvent,
  map,
  merge,
  mergeAll,
  mergeMap,
  Observable,
  of,
  Subject,
  switchMap,
  take,
  takeUntil,
  tap,
} from 'rxjs';
import {
  canLookUp,
  findWorker,
  isWithGateway,
  mustAccept,
  mustOwn,
  providerOf,
  recordLookup,
  settlesAfterMs,
  type Effect,
  type Recorded,
} from '#domain';
import { SYSTEM, Unavailable, type Caller, type Environment, type Writer } from '#engine';
import { backoffMs } from '#runtime';
import { inconclusive, questionAbout, type Answer, type Lookup, type Question } from './lookup.js';
import type { ProviderLimits } from './provider-limits.js';
import { WorkerLookups, type AssignedQuestion } from './worker-lookups.js';

interface ReconcilerOptions extends Pick<Environment, 'runtime' | 'logger'> {
  limits: ProviderLimits;
  /** The control plane's own lookups, by effect type. They come before any worker's, and may name whom they call. */
  lookups: ReadonlyMap<string, Lookup & { provider?: string }>;
}

/** One effect's stay in UNKNOWN. */
interface Case {
  effect: Effect;
  /** How often the provider has been asked, or was found not to be askable. */
  rounds: number;
  wasAsked?: boolean;
}

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5 * 60_000;

/**
 * The saga: while an effect is UNKNOWN, ask its provider with back-off and hand each answer to the rules. It keeps
 * nothing of its own, so a new writer's reconciler simply starts from the pool's UNKNOWN effects.
 */
export class Reconciler {
  private readonly cases = new Map<string, Case>();
  private readonly workers: WorkerLookups;
  /** The effect types that each newly registered worker can look up. */
  private readonly offeredTypes = new Subject<string[]>();
  private readonly stopping = new AbortController();

  constructor(
    private readonly writer: Writer,
    private readonly options: ReconcilerOptions,
  ) {
    this.workers = new WorkerLookups(options.runtime);
    setMaxListeners(0, this.stopping.signal);
    const becameUnknown = writer.committed.pipe(
      tap((events) => events.forEach((event) => this.react(event))),
      map((events) => events.filter((event) => event.type === 'EffectUnknown')),
      filter((events) => events.length > 0),
      mergeAll(),
      map(({ key }) => writer.pool.effects.get(key)),
      filter((effect) => effect !== undefined),
      finalize(() => this.stop()),
    );
    merge(from([...writer.pool.unknown]), becameUnknown)
      .pipe(
        mergeMap((effect) => this.reconcile({ effect, rounds: 0 })),
        takeUntil(fromEvent(this.stopping.signal, 'abort')),
      )
      .subscribe();
  }

  async claimLookups(workerId: string, max: number, caller: Caller, waitMs: number): Promise<AssignedQuestion[]> {
    const worker = await this.writer.read((pool, context) => {
      const found = findWorker(pool, workerId, context);
      mustOwn(found, caller.actor);
      mustAccept(found);
      return found;
    });
    return this.stopping.signal.aborted ? [] : this.workers.claim(worker, max, caller, waitMs);
  }

  /** The worker that is looking this effect up. */
  askedAbout(key: string): string | undefined {
    return this.workers.askedAbout(key);
  }

  openQuestion(lookupId: string, caller: Caller): Question | undefined {
    this.mustHaveBeenAsked(lookupId, caller);
    return this.workers.openQuestion(lookupId);
  }

  answerLookup(lookupId: string, answer: Answer, caller: Caller): void {
    this.mustHaveBeenAsked(lookupId, caller);
    this.workers.answer(lookupId, answer);
  }

  private react(event: Recorded): void {
    this.workers.react(event);
    if (event.type === 'WorkerRegistered') this.offeredTypes.next(event.lookupTypes);
  }

  private mustHaveBeenAsked(lookupId: string, { actor }: Caller): void {
    mustOwn(this.writer.pool.workers.get(this.workers.askedOf(lookupId) ?? ''), actor);
  }

  private reconcile(it: Case): Observable<unknown> {
    const { key } = it.effect;
    this.cases.set(key, it);
    return of(undefined).pipe(
      expand(() => (this.isOpen(it) ? this.nextRound(it).pipe(switchMap(() => this.ask(it))) : EMPTY)),
      finalize(() => this.cases.get(key) === it && this.cases.delete(key)),
    );
  }

  private isOpen(it: Case): boolean {
    return it.effect.state === 'UNKNOWN' && this.cases.get(it.effect.key) === it && !this.stopping.signal.aborted;
  }

  /** Emits once, when it is time to ask. */
  private nextRound({ effect, rounds }: Case): Observable<unknown> {
    const earlier = rounds + effect.attempts.length - 1;
    const backoff = earlier && backoffMs(earlier, FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
    const untilSettledMs = settlesAfterMs(effect) - this.writer.attemptAgeMs(effect.key);
    const timer = new Observable<void>((subscriber) =>
      this.options.runtime.after(untilSettledMs > 0 ? Math.min(backoff, untilSettledMs) : backoff, () =>
        subscriber.next(),
      ),
    );
    const offered = this.offeredTypes.pipe(filter((types) => types.includes(effect.type)));
    return (this.lookupFor(effect) ? timer : merge(timer, offered)).pipe(take(1));
  }

  private ask(it: Case): Observable<unknown> {
    const { limits, logger } = this.options;
    const { effect } = it;
    it.rounds++;
    if (isWithGateway(effect, this.writer.attemptAgeMs(effect.key))) return of(undefined);
    const turn = () =>
      limits.inTurn(
        this.providerOf(effect),
        () => this.isOpen(it),
        this.stopping.signal,
        () => this.lookUp(it),
      );
    return defer(turn).pipe(
      catchError((err: unknown) => {
        if (!(err instanceof Unavailable))
          logger.error({ pool: this.writer.name, key: effect.key, err }, 'a lookup was not recorded');
        return of(undefined);
      }),
    );
  }

  private async lookUp(it: Case): Promise<void> {
    const { limits } = this.options;
    const { effect } = it;
    const lookup = this.lookupFor(effect);
    // Only a lookup begun after the attempt has had all its time can show that it settled, so measure first.
    const command = {
      key: effect.key,
      attempt: effect.attempts.length,
      attemptAgeMs: this.writer.attemptAgeMs(effect.key),
    };
    const answer =
      lookup && (await this.within(lookup, questionAbout(effect, limits.of(this.providerOf(effect)).timeoutMs)));
    if (answer?.retryAfterMs) limits.pause(this.providerOf(effect), answer.retryAfterMs);
    const cannotBeAsked = !lookup && !effect.policy.hasLookup;
    if (answer || cannotBeAsked) await this.writer.execute(recordLookup, { ...command, answer }, SYSTEM);
    // Time spent with nobody to ask must not put off the first real question.
    if (lookup && !it.wasAsked) Object.assign(it, { wasAsked: answer !== undefined, rounds: 1 });
  }

  private within(lookup: Lookup, question: Question): Promise<Answer | undefined> {
    return new Promise((resolve) => {
      const abort = new AbortController();
      const end = (answer?: Answer) => {
        cancelTimer();
        this.stopping.signal.removeEventListener('abort', stop);
        resolve(answer);
        abort.abort();
      };
      const stop = () => end();
      const cancelTimer = this.options.runtime.after(question.timeoutMs, () =>
        end(inconclusive(`No answer within ${question.timeoutMs} ms.`)),
      );
      this.stopping.signal.addEventListener('abort', stop);
      lookup(question, abort.signal).then(end, (error: unknown) =>
        end(inconclusive(error instanceof Error ? error.message : 'The lookup failed.')),
      );
    });
  }

  private providerOf(effect: Effect): string {
    return this.options.lookups.get(effect.type)?.provider ?? providerOf(effect);
  }

  private lookupFor({ type }: Effect): Lookup | undefined {
    const own = this.options.lookups.get(type);
    if (own) return own;
    for (const worker of this.writer.pool.workers.values()) if (canLookUp(worker, type)) return this.workers.lookup;
    return undefined;
  }

  private stop(): void {
    this.stopping.abort();
    this.workers.stop();
  }
}
