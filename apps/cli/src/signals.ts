/**
 * Aborts on the first SIGTERM or SIGINT, with its name as the reason, and ignores the rest: under `npm start` one
 * Ctrl-C arrives twice, from the terminal and again from npm.
 */
export function stopSignal(): AbortSignal {
  const controller = new AbortController();
  for (const name of ['SIGTERM', 'SIGINT']) process.on(name, () => controller.abort(name));
  return controller.signal;
}
