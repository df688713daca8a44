import { effectStateAfter, isTerminal, type EffectState } from './effect.js';
import type { Recorded, RunSubmitted } from './events.js';
import type { Failure, Payload } from './payload.js';

export type RunEnd = 'COMPLETED' | 'FAILED' | 'CANCELLED';
export type RunState = 'PENDING' | 'RUNNING' | 'WAITING' | 'PARKED' | 'QUARANTINED' | RunEnd;
export type ClaimEnd = 'handed-back' | 'deadline' | 'worker-lost' | 'cancelled' | 'restored' | 'completed' | 'failed';
export type HoldReason = 'input-changed' | 'quarantined' | 'restored' | 'unreadable';
export type WaitKind = 'sleep' | 'signal';

export interface Claim {
  token: number;
  workerId: string;
  at: number;
  requestId?: string;
  /** Of its latest checkpoint. */
  checkpointSequence?: number;
}

export interface PastClaim {
  token: number;
  workerId: string;
  ended: ClaimEnd;
}

/** Chosen once, at submission, so that every replica and worker puts the run's spans in the same trace. */
export interface RunTrace {
  /** The run's own span, as a W3C `traceparent`. */
  span: string;
  /** The id of the submitter's span. */
  parentId?: string;
}

export interface Run {
  id: string;
  type: string;
  input?: Payload;
  inputDigest: string;
  maxAttempts: number;
  retryDelayMs: number;
  concurrencyKey?: string;
  trace?: RunTrace;
  /** The revision of its submission. Older runs are claimed first. */
  order: number;
  submittedAt: number;
  state: RunState;
  /** When it entered this state. */
  since: number;
  /** The version of the worker that began it. */
  version?: string;
  claim?: Claim;
  /** The latest few, newest last. The ownership projection has them all. */
  pastClaims: PastClaim[];
  failures: number;
  /** Workers lost under it since it last made progress. */
  crashes: number;
  checkpoint?: { data?: Payload; digest: string };
  /** How many progress reports it has made. */
  reports?: number;
  /** Its effects that are not terminal. */
  open: { key: string; state: EffectState }[];
  /** Browser sessions that it keeps across claims. It holds a session's lease while `token` is its claim's. */
  sessions: { name: string; token: number; firstToken: number }[];
  /** Ids of waits, any one of which wakes it. */
  waitingFor?: string[];
  resumeAt?: number;
  hold?: { reason: HoldReason; detail: string };
  /** The size of everything that a claim hands to the worker. */
  bytes: number;
  end?: RunEnd;
  output?: Payload;
  error?: Failure;
}

const PAST_CLAIMS_KEPT = 8;
/** About what a journal entry's name, key and digest take. */
const ENTRY_BYTES = 200;

export const waitId = (kind: WaitKind, name: string): string => `${kind}:${name}`;

export const hasUnknownEffect = (run: Run): boolean => run.open.some(({ state }) => state === 'UNKNOWN');

/** Nothing more can happen to it, so it may leave the writer's memory. */
export const isFinished = (run: Run): boolean => run.end !== undefined && run.open.length === 0;

export function newRun(event: Recorded<RunSubmitted>, revision: number): Run {
  return {
    id: event.runId,
    type: event.runType,
    input: event.input,
    inputDigest: event.inputDigest,
    maxAttempts: event.maxAttempts ?? 1,
    retryDelayMs: event.retryDelayMs ?? 1000,
    concurrencyKey: event.concurrencyKey,
    trace: event.trace,
    order: revision,
    submittedAt: event.at,
    state: 'PENDING',
    since: event.at,
    pastClaims: [],
    failures: 0,
    crashes: 0,
    open: [],
    sessions: [],
    bytes: event.input?.bytes ?? 0,
  };
}

/** Applies any event that names this run, its effects' included. */
export function evolveRun(run: Run, event: Recorded): void {
  apply(run, event);
  const effectState = effectStateAfter(event);
  if (effectState && 'key' in event) trackEffect(run, event.key, effectState);
  const state = stateOf(run);
  if (state === run.state) return;
  run.state = state;
  run.since = event.at;
}

function apply(run: Run, event: Recorded): void {
  switch (event.type) {
    case 'RunClaimed':
      run.claim = { token: event.token, workerId: event.workerId, at: event.at, requestId: event.requestId };
      run.version ??= event.version;
      break;
    case 'ClaimEnded':
      endClaim(run, event.reason);
      if (event.reason === 'worker-lost') run.crashes++;
      run.waitingFor = event.waitingFor;
      run.resumeAt = event.resumeAt;
      break;
    case 'StepRecorded':
    case 'EffectSucceeded':
      run.bytes += ENTRY_BYTES + (event.result?.bytes ?? 0);
      run.crashes = 0;
      break;
    case 'CheckpointSaved':
      run.bytes += (event.data?.bytes ?? 0) - (run.checkpoint?.data?.bytes ?? 0);
      run.checkpoint = { data: event.data, digest: event.digest };
      if (event.sequence) run.claim = { ...run.claim!, checkpointSequence: event.sequence };
      run.crashes = 0;
      break;
    case 'ProgressReported':
      run.bytes += ENTRY_BYTES + (event.value?.bytes ?? 0);
      run.reports = event.index;
      break;
    case 'WaitStarted':
      run.bytes += ENTRY_BYTES + (event.details?.bytes ?? 0);
      run.crashes = 0;
      break;
    case 'WaitElapsed':
      wakeIfWaiting(run, waitId(event.kind, event.name));
      break;
    case 'SignalSent':
      run.bytes += ENTRY_BYTES + (event.value?.bytes ?? 0);
      wakeIfWaiting(run, waitId('signal', event.name));
      break;
    case 'RunResumed':
      wake(run);
      break;
    case 'RunHeld':
      run.hold = { reason: event.reason, detail: event.detail };
      break;
    case 'RunReleased':
      // One that is released from quarantine stays a suspect, so that it takes no other run down again.
      run.crashes = Math.min(run.crashes, SUSPECT_AFTER_CRASHES);
      run.hold = undefined;
      break;
    case 'SessionAcquired': {
      const session = run.sessions.find(({ name }) => name === event.session);
      if (session) session.token = event.token;
      else run.sessions.push({ name: event.session, token: event.token, firstToken: event.token });
      break;
    }
    case 'SessionReleased':
      run.sessions = run.sessions.filter(({ name }) => name !== event.session);
      break;
    case 'RunAttemptFailed':
      endClaim(run, 'failed');
      run.failures++;
      run.error = event.error;
      run.resumeAt = event.resumeAt;
      break;
    case 'RunCompleted':
      endClaim(run, 'completed');
      run.end = 'COMPLETED';
      run.output = event.output;
      run.error = undefined;
      break;
    case 'RunFailed':
      endClaim(run, 'failed');
      run.failures++;
      run.end = 'FAILED';
      run.error = event.error;
      break;
    case 'RunCancelled':
      wake(run);
      run.hold = undefined;
      run.end = 'CANCELLED';
      run.error = { code: 'RUN_CANCELLED', message: event.note ?? 'The run was cancelled.' };
      break;
    default:
  }
}

/**
 * A crash does not say which of the worker's runs caused it. So a run that has been through two is a suspect, no
 * worker holds two suspects, and only the crashes that follow lead to quarantine.
 */
const SUSPECT_AFTER_CRASHES = 2;
export const QUARANTINE_AFTER_CRASHES = 5;
export const isSuspect = (run: Run): boolean => run.crashes >= SUSPECT_AFTER_CRASHES;
/** No newcomer may join it, or a stream of poisonous runs would get it quarantined. */
export const isOnLastChance = (run: Run): boolean => run.crashes >= QUARANTINE_AFTER_CRASHES - 1;

function stateOf(run: Run): RunState {
  if (run.end) return run.end;
  if (run.hold) return run.hold.reason === 'quarantined' ? 'QUARANTINED' : 'PARKED';
  if (run.claim) return 'RUNNING';
  return run.waitingFor || run.resumeAt !== undefined || hasUnknownEffect(run) ? 'WAITING' : 'PENDING';
}

function endClaim(run: Run, ended: ClaimEnd): void {
  const { token, workerId } = run.claim!;
  if (run.pastClaims.push({ token, workerId, ended }) > PAST_CLAIMS_KEPT) run.pastClaims.shift();
  run.claim = undefined;
}

function trackEffect(run: Run, key: string, state: EffectState): void {
  const index = run.open.findIndex((effect) => effect.key === key);
  if (index >= 0) run.open.splice(index, 1);
  if (!isTerminal(state)) run.open.push({ key, state });
}

function wakeIfWaiting(run: Run, id: string): void {
  if (run.waitingFor?.includes(id)) wake(run);
}

function wake(run: Run): void {
  run.waitingFor = undefined;
  run.resumeAt = undefined;
}
