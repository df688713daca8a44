/** Whether an error from `fetch`, with redirects off, shows that no byte of the request left this machine. */
export const neverConnected = (error: unknown): boolean => error instanceof TypeError && failedToConnect(error.cause);

function failedToConnect(error: unknown): boolean {
  if (error instanceof AggregateError) return error.errors.every(failedToConnect);
  const { syscall, code } = Object(error) as NodeJS.ErrnoException;
  return syscall === 'connect' || syscall === 'getaddrinfo' || code === 'UND_ERR_CONNECT_TIMEOUT';
}
