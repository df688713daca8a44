import { Checker, describeBreach } from '#drill/checker';
import { LogUnavailable, openEventLog, StoreError } from '#event-log';

/**
 * Runs the checker over every pool of a store, and throws at the first broken promise. Resolves with the number of
 * events, or with nothing if the store cannot be read, as when the test has ruined it or ended its server.
 */
export async function verifyStore({ store, dataDir, namespace }) {
  let log;
  try {
    log = await openEventLog({ store: store ?? undefined, dataDir, namespace });
    let events = 0;
    for await (const page of log.read('pools', 0)) {
      for (const line of page.events) events += await verifyPool(log, JSON.parse(line).pool);
    }
    return events;
  } catch (error) {
    if (error instanceof LogUnavailable || error instanceof StoreError) return undefined;
    throw error;
  } finally {
    await log?.close();
  }
}

async function verifyPool(log, pool) {
  const checker = new Checker();
  for await (const { from, events } of log.read(`pool-${pool}`, 0)) {
    events.forEach((line, index) => {
      const breach = checker.check({ ...JSON.parse(line), revision: from + index });
      if (breach) throw new Error(`Pool ${pool}: ${describeBreach(breach)}\n${line}`);
    });
  }
  return checker.verdict().events;
}
