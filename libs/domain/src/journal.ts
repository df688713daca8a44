import type { Effect } from './effect.js';
import type { Recorded } from './events.js';
import type { Failure, Payload } from './payload.js';
import { waitId, type WaitKind } from './run.js';

export interface Step {
  name: string;
  result?: Payload;
  error?: Failure;
}

export interface Wait {
  kind: WaitKind;
  name: string;
  until?: number;
  details?: Payload;
  /** A signal can end its wait before the run has begun it. */
  ended?: 'elapsed' | 'signalled';
  value?: Payload;
  digest?: string;
}

export interface Progress {
  id: string;
  index: number;
  at: number;
  value?: Payload;
}

/** What a run has done so far, by name. A handler that runs again gets these in place of doing the work. */
export class Journal {
  readonly steps = new Map<string, Step>();
  readonly effects = new Map<string, Effect>();
  readonly waits = new Map<string, Wait>();
  /** By id, oldest first. */
  readonly progress = new Map<string, Progress>();
}

export function evolveJournal({ steps, waits, progress }: Journal, event: Recorded): void {
  switch (event.type) {
    case 'StepRecorded':
      steps.set(event.name, { name: event.name, result: event.result, error: event.error });
      break;
    case 'RunAttemptFailed':
      // The next attempt would only replay this failure. One that the handler caught stands, or it could take
      // another branch and make the same call under another name.
      if (event.step !== undefined && steps.get(event.step)?.error) steps.delete(event.step);
      break;
    case 'ProgressReported':
      progress.set(event.progressId, { id: event.progressId, index: event.index, at: event.at, value: event.value });
      break;
    case 'WaitStarted': {
      const { kind, name, until, details } = event;
      waits.set(waitId(kind, name), { kind, name, until, details });
      break;
    }
    case 'WaitElapsed':
      waits.get(waitId(event.kind, event.name))!.ended = 'elapsed';
      break;
    case 'SignalSent': {
      const { name, value, digest } = event;
      waits.set(waitId('signal', name), { kind: 'signal', name, ended: 'signalled', value, digest });
      break;
    }
    default:
  }
}
