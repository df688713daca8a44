import type { Context, Decides } from '../decide.js';
import type { Step } from '../journal.js';
import type { Payload } from '../payload.js';
import type { Pool } from '../pool.js';
import { mustHaveRoom, ownedRun, type UnderClaim } from './find.js';

/** The first record under a name stands. */
export function* recordStep(pool: Pool, command: UnderClaim & Step, context: Context): Decides {
  const run = ownedRun(pool, command, context);
  const { runId, token, name, result, error } = command;
  if (pool.journals.get(runId)!.steps.has(name)) return;
  mustHaveRoom(run);
  yield { type: 'StepRecorded', runId, token, name, result, error };
}

export function* saveCheckpoint(
  pool: Pool,
  command: UnderClaim & { data?: Payload; digest: string },
  context: Context,
): Decides {
  const run = ownedRun(pool, command, context);
  const { runId, token, data, digest } = command;
  if (run.checkpoint?.digest !== digest) yield { type: 'CheckpointSaved', runId, token, data, digest };
}
