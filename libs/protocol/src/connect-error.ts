/** Not `instanceof`: a test runner such as jest gives its modules other classes than those that `fetch` throws. */
export const causeOfFetchError = (error: unknown): unknown => {
  const { name, cause } = Object(error) as Error;
  return name === 'TypeError' ? cause : undefined;
};

/** Whether an error from `fetch`, with redirects off, shows that no byte of the request left this machine. */
export const neverConnected = (error: unknown): boolean => failedToConnect(causeOfFetchError(error));

function failedToConnect(error: unknown): boolean {
  const { name, errors, syscall, code } = Object(error) as AggregateError & NodeJS.ErrnoException;
  if (name === 'AggregateError') return errors.every(failedToConnect);
  return syscall === 'connect' || syscall === 'getaddrinfo' || code === 'UND_ERR_CONNECT_TIMEOUT';
}
