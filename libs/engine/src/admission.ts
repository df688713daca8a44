import {
  acquireSession,
  beginWait,
  claimRuns,
  intendEffect,
  recordStep,
  reportProgress,
  saveCheckpoint,
  sendSignal,
  submitRun,
} from '#domain';
import type { Settings } from './settings.js';
import { Unavailable } from './unavailable.js';

export interface Load {
  queuedBytes: number;
  /** Events that the projections have yet to store. */
  projectionLag: number;
  unfinishedRuns: number;
  isShortOfMemory: boolean;
}

const MAX_QUEUED_BYTES = 16 * 2 ** 20;
const MAX_PROJECTION_LAG = 100_000;

/** These go on to this many times the load at which submissions stop, since they are how the backlog shrinks. */
const WORK_IN_PROGRESS = new Set<unknown>([
  claimRuns,
  recordStep,
  reportProgress,
  saveCheckpoint,
  beginWait,
  acquireSession,
  intendEffect,
  sendSignal,
]);
const HEADROOM = 4;

/** Heartbeats, outcomes, drains and whatever else ends work are never refused for load. */
export const canBeShed = (rule: unknown): boolean => rule === submitRun || WORK_IN_PROGRESS.has(rule);

export function overloadFor(rule: unknown, load: Load, { maxLiveRuns }: Settings): Unavailable | undefined {
  const headroom = rule === submitRun ? 1 : HEADROOM;
  if (load.queuedBytes > headroom * MAX_QUEUED_BYTES)
    return overloaded('Commands come faster than the store takes them.');
  if (load.projectionLag > headroom * MAX_PROJECTION_LAG) return overloaded('The projections are too far behind.');
  if (rule !== submitRun) return undefined;
  if (load.unfinishedRuns >= maxLiveRuns)
    return overloaded(`The pool holds its limit of ${maxLiveRuns} unfinished runs.`);
  return load.isShortOfMemory ? overloaded('The control plane is short of memory.') : undefined;
}

const overloaded = (cause: string) =>
  new Unavailable('OVERLOADED', `${cause} Nothing was recorded. Try again shortly.`);
