/**
 * Aborts on the first of these signals, with its name as the reason, and ignores the rest: under `npm start` one
 * Ctrl-C arrives twice, from the terminal and again from npm.
 */
export function stopSignal(names = ['SIGTERM', 'SIGINT']): AbortSignal {
  const controller = new AbortController();
  for (const name of names) process.on(name, () => controller.abort(name));
  return controller.signal;
}
