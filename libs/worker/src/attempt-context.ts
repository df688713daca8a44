import type { PerformContext } from './effect-definition.js';

/** What `perform` is given. `signal` and `fetch` are made when they are read, and `{ ...context }` reads them too. */
export class AttemptContext implements PerformContext {
  static readonly #SIGNAL = AttemptContext.#lazy('signal');
  static readonly #FETCH = AttemptContext.#lazy('fetch');

  readonly key: string;
  readonly attempt: number;
  readonly runId: string;
  readonly token: number;
  declare readonly signal: AbortSignal;
  declare readonly fetch: typeof fetch;
  readonly #source: PerformContext;

  constructor(source: PerformContext) {
    this.#source = source;
    this.key = source.key;
    this.attempt = source.attempt;
    this.runId = source.runId;
    this.token = source.token;
    Object.defineProperty(this, 'signal', AttemptContext.#SIGNAL);
    Object.defineProperty(this, 'fetch', AttemptContext.#FETCH);
  }

  static #lazy(name: 'signal' | 'fetch'): PropertyDescriptor {
    return {
      enumerable: true,
      get(this: AttemptContext) {
        return this.#source[name];
      },
    };
  }
}
