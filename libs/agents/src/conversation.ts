import { digestOf, HandbackError } from '#protocol';
import type { Run, StepOptions } from '#worker';
import { any, checkOptions, invalidOption, isName, isWhole, RetryAdvice, RunHandle } from '#worker/core';
import type { ToolPolicies } from './policy.js';
import { callToolForModel, type ToolCall } from './tool-call.js';
import { decodeTurn, encodeTurn } from './turn-codec.js';

export interface DurableOptions {
  /** Begins the names of its steps and effects. Each agent in a run needs its own. Default `agent`. */
  name?: string | undefined;
  policies?: ToolPolicies;
  /** Retries and a time limit for each call of the model. */
  turns?: StepOptions;
}

/** Whether a model's error is worth another attempt, and the least pause before it. */
export type Advise = (error: unknown) => { mayRetry: boolean; pauseMs?: number };

const OPTIONS = { name: isName, policies: any, turns: any };
const TURN_OPTIONS = { maxAttempts: isWhole(1), retryDelayMs: isWhole(0), timeoutMs: isWhole(1) };
/** A replay is a chain of promises that are all ready, and would keep the worker's heartbeats waiting. */
const PAUSE_EVERY_MS = 25;

const namesInUse = new WeakMap<Run, Set<string>>();

/**
 * One agent's turns and tool calls, in one pass over a run. Turn 3 is the step `agent/3`, and the second call that it
 * asks for is `agent/3/2`: the names come from the record, and never from ids that a model makes up.
 */
export class Conversation {
  readonly policies: ToolPolicies;
  private readonly name: string;
  private readonly turnOptions: StepOptions;
  /** The names of the latest turn's calls, by call id. */
  private readonly calls = new Map<string, string>();
  private turns = 0;
  private isInTurn = false;
  private pausedAt = performance.now();

  constructor(
    private readonly run: Run,
    options: DurableOptions,
    turnDefaults: StepOptions,
    private readonly advise: Advise,
  ) {
    if (!(run instanceof RunHandle)) throw invalidOption('The first argument must be the "run" that the handler got.');
    checkOptions('A durable agent', options, OPTIONS);
    checkOptions('"turns"', options.turns ?? {}, TURN_OPTIONS);
    this.name = options.name ?? 'agent';
    this.policies = options.policies ?? {};
    this.turnOptions = { ...turnDefaults, ...options.turns };
    const names = namesInUse.get(run) ?? new Set();
    if (names.has(this.name)) throw sharedName(this.name);
    namesInUse.set(run, names.add(this.name));
  }

  /**
   * Records what `ask` returns, and gives the record. The retries happen inside the step, out of the framework's
   * sight, so that every pass sees the same turns.
   */
  async turn<Output>(ask: (signal: AbortSignal) => Promise<Output>): Promise<Output> {
    if (this.isInTurn) throw sharedName(this.name);
    this.isInTurn = true;
    this.calls.clear();
    const work = ({ signal }: { signal: AbortSignal }) =>
      ask(signal).then(encodeTurn, (error: unknown) => {
        if (error instanceof RetryAdvice) throw error;
        const { mayRetry, pauseMs } = this.advise(error);
        throw new RetryAdvice(error, mayRetry, pauseMs);
      });
    try {
      if (performance.now() - this.pausedAt > PAUSE_EVERY_MS) {
        await RunHandle.pause(this.run);
        this.pausedAt = performance.now();
      }
      return decodeTurn(await this.run.step(`${this.name}/${++this.turns}`, work, this.turnOptions)) as Output;
    } finally {
      this.isInTurn = false;
    }
  }

  /** Takes note of the turn's next call, and gives the id that the framework must know it by: one that is not taken. */
  expectCall(id: string, isTaken = (it: string) => this.calls.has(it)): string {
    const position = this.calls.size + 1;
    let unique = id;
    while (isTaken(unique)) unique = `${unique}_${this.turns}_${position}`;
    this.calls.set(unique, `${this.name}/${this.turns}/${position}`);
    return unique;
  }

  async call(id: string, call: ToolCall): Promise<unknown> {
    // Before the first turn, a framework makes the calls that the run's own input has left open.
    const name = this.turns === 0 ? `${this.name}/0/${digestOf(id)}` : this.calls.get(id);
    if (name === undefined) throw new Error('The call was not made: no recorded turn asked for it.');
    // Other code, with another schema or guardrail, turned this call down, and the model has long since heard that.
    const isPast = RunHandle.wasBegun(this.run, `${this.name}/${this.turns + 1}`);
    const wasPassedOver = isPast && !RunHandle.wasBegun(this.run, name);
    return callToolForModel(this.run, name, { ...call, wasPassedOver });
  }
}

const sharedName = (name: string) =>
  new HandbackError('DUPLICATE_NAME', `Two agents in this run are named "${name}". Give each its own "name".`);
