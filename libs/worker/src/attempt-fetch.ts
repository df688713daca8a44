/** The `fetch` of one attempt. It keeps count, so as to know whether any request can have left this machine. */
export class AttemptFetch {
  private requests = 0;
  private neverConnected = 0;

  constructor(private readonly signal: AbortSignal) {}

  readonly fetch: typeof fetch = async (input, init) => {
    this.requests++;
    const own = init?.signal ?? (input instanceof Request ? input.signal : undefined);
    const signal = own ? AbortSignal.any([own, this.signal]) : this.signal;
    try {
      // After a redirect, a refused connection would say nothing about the first request.
      return await fetch(input, { ...init, signal, redirect: 'manual' });
    } catch (error) {
      if (error instanceof TypeError && failedToConnect(error.cause)) this.neverConnected++;
      throw error;
    }
  };

  get sentNothing(): boolean {
    return this.requests > 0 && this.neverConnected === this.requests;
  }
}

function failedToConnect(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(failedToConnect);
  const { syscall, code } = Object(error) as NodeJS.ErrnoException;
  return syscall === 'connect' || syscall === 'getaddrinfo' || code === 'UND_ERR_CONNECT_TIMEOUT';
}
