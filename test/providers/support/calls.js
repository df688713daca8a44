import { randomBytes } from 'node:crypto';

export const newKey = () => `hb_${randomBytes(20).toString('hex')}`;

/** An effect with a new key, whose `perform` and `lookup` a test calls as a worker would. */
export function effectOf(definition, input, { key = newKey(), firstIntentAt = new Date(), signal } = {}) {
  const context = () => ({
    key,
    attempt: 1,
    token: 1,
    runId: 'run',
    firstIntentAt,
    signal: signal ?? AbortSignal.timeout(30_000),
    fetch: (url, init) => fetch(url, { ...init, redirect: 'manual' }),
  });
  const perform = async () => definition.perform(input, context());
  return {
    key,
    perform,
    /** The error that `perform` throws. Its `name` is `Rejected`, `NotApplied`, or else means "unknown". */
    failure: () =>
      perform().then(
        (result) => Promise.reject(new Error(`It succeeded, with ${JSON.stringify(result)}.`)),
        (error) => error,
      ),
    lookUp: () => definition.lookup(input, context()),
  };
}
