import { claimRuns, type ClaimRuns, type Decision, type Granted, type Recorded } from '#domain';
import type { Cancel } from '#runtime';
import type { Caller } from './caller.js';
import type { Desk } from './desk.js';
import { SetMap } from './set-map.js';

type Claimed = Decision<Granted[]>;

interface Poll {
  command: ClaimRuns;
  caller: Caller;
  runTypes: string[];
  answer: (decision: Claimed) => void;
  cancelTimer: Cancel;
}

const NOTHING: Claimed = { events: [], answer: [] };
const isEmpty = (decision: Claimed) => 'answer' in decision && decision.answer.length === 0;

/** Workers that wait for a run. A run is claimed in the very append that makes it claimable. */
export class ClaimPolls {
  private readonly byType = new SetMap<Poll>();
  private readonly byWorker = new SetMap<Poll>();
  private readonly toRefuse = new Set<string>();

  constructor(private readonly desk: Desk) {}

  claim(command: ClaimRuns, caller: Caller, waitMs: number, answer: Poll['answer']): void {
    const { workerId, requestId } = command;
    for (const earlier of this.byWorker.get(workerId)) {
      // Its connection may be dead without our knowing, and what it was granted would be heard by nobody.
      const isRepeat = requestId !== undefined && earlier.command.requestId === requestId;
      if (isRepeat && earlier.caller.actor === caller.actor) this.end(earlier, NOTHING);
    }
    const decision = this.desk.decide(claimRuns, command, caller.actor);
    if (waitMs === 0 || !isEmpty(decision)) return answer(decision);
    const { runTypes } = this.desk.pool.workers.get(workerId)!;
    const cancelTimer = caller.waitAtMost(this.desk.runtime, waitMs, () => this.end(poll, NOTHING));
    const poll: Poll = { command, caller, runTypes, answer, cancelTimer };
    this.byWorker.add(workerId, poll);
    for (const type of runTypes) this.byType.add(type, poll);
  }

  react(event: Recorded): void {
    if (event.type === 'DrainStarted' || event.type === 'WorkerLost') this.toRefuse.add(event.workerId);
  }

  /** Offers the claimable runs to whoever has waited longest. */
  serve(): void {
    for (const workerId of this.toRefuse) for (const poll of this.byWorker.get(workerId)) this.retry(poll);
    this.toRefuse.clear();
    for (const lane of this.desk.pool.queue.lanes()) {
      for (const poll of this.byType.get(lane.type)) {
        if (!lane.runs.oldest) break;
        this.retry(poll);
      }
    }
  }

  stop(): void {
    for (const poll of this.byWorker.all()) this.end(poll, NOTHING);
  }

  private retry(poll: Poll): void {
    const decision = this.desk.decide(claimRuns, poll.command, poll.caller.actor);
    if (!isEmpty(decision)) this.end(poll, decision);
  }

  private end(poll: Poll, decision: Claimed): void {
    poll.cancelTimer();
    this.byWorker.delete(poll.command.workerId, poll);
    for (const type of poll.runTypes) this.byType.delete(type, poll);
    poll.answer(decision);
  }
}
