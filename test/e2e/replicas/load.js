import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from 'handback/client';
import { openEventLog } from '#event-log';
import { waitUntil } from '../../support/processes.js';
import { startProvider } from '../../support/provider.js';
import { startWorker } from '../../support/workers.js';

const LANES = 4;
const SENDS_PER_RUN = 3;
const PAUSE_MS = 40;
const PATIENCE_MS = 90_000;

/** With no lookup and no deduplication, an effect that became UNKNOWN would stay so, and its run would never end. */
const EFFECT = { lookup: false, timeoutMs: 2 * PATIENCE_MS };

/**
 * Keeps two worker processes and an SDK client busy through `fault(load)`, with one call held open at the provider
 * throughout. Then it checks the provider, and the log in the store, against what the client was told.
 */
export async function expectNoHarmFrom(replicas, fault, addresses = replicas.map(({ address }) => address)) {
  const provider = await startProvider();
  const workers = await Promise.all(
    [addresses, addresses.toReversed()].map((address) =>
      startWorker(replicas[0], { provider, address, effect: EFFECT }),
    ),
  );
  const load = new Load(new Client({ address: addresses, timeoutMs: PATIENCE_MS }), provider);
  try {
    const held = provider.holdAfterApplying({ match: ({ input }) => input.runId === 'held' });
    const heldRun = load.runOnce('held');
    await held.reached();
    await load.progress();
    await fault(load);
    await load.progress();
    held.release();
    await Promise.all([heldRun, load.finish()]);
    for (const status of await Promise.all(workers.map((worker) => worker.stop()))) expect(status.code).toBe(0);
  } finally {
    load.close();
    await provider.close();
  }

  const told = [...load.outputs].flatMap(([runId, ids]) => ids.map((id, index) => `${runId} ${index} ${id}`));
  const applied = provider.applied.map(({ id, input }) => `${input.runId} ${input.index} ${id}`);
  expect(told).toHaveLength(load.acknowledged.length * SENDS_PER_RUN);
  expect(applied.sort()).toEqual(told.sort());

  const events = await eventsOf(replicas[0]);
  const ofType = (...types) => events.filter(({ type }) => types.includes(type));
  const runIdsOf = (type) => ofType(type).map(({ runId }) => runId);
  expect(runIdsOf('RunSubmitted').sort()).toEqual([...load.acknowledged, 'makes-the-pool'].sort());
  expect(runIdsOf('RunCompleted').sort()).toEqual(load.acknowledged.sort());
  expect(ofType('WorkerLost', 'EffectUnknown')).toEqual([]);
  expect(ofType('ClaimEnded').filter(({ reason }) => reason !== 'handed-back')).toEqual([]);
  return events;
}

class Load {
  acknowledged = [];
  outputs = new Map();
  #client;
  #lanes;
  #finishedByLane = Array(LANES).fill(0);
  #isOn = true;
  #failure;

  constructor(client, provider) {
    this.#client = client;
    this.provider = provider;
    this.#lanes = this.#finishedByLane.map((_, lane) => this.#keepRunning(lane));
  }

  runOnce(runId) {
    const run = async () => {
      await this.#client.submit('sendMany', { count: SENDS_PER_RUN }, { runId });
      this.acknowledged.push(runId);
      this.outputs.set(runId, await this.#client.result(runId));
    };
    return run().catch((error) => (this.#failure ??= error));
  }

  /** Resolves when every lane has finished a few more runs. */
  async progress() {
    const goals = this.#finishedByLane.map((finished) => finished + 5);
    const isThere = () => this.#failure ?? this.#finishedByLane.every((finished, lane) => finished >= goals[lane]);
    await waitUntil('more runs to finish', isThere, { timeoutMs: PATIENCE_MS });
    if (this.#failure) throw this.#failure;
  }

  async finish() {
    this.#isOn = false;
    await Promise.all(this.#lanes);
    if (this.#failure) throw this.#failure;
  }

  close() {
    this.#isOn = false;
    this.#client.close();
  }

  async #keepRunning(lane) {
    while (this.#isOn && !this.#failure) {
      await this.runOnce(`run-${lane}-${this.#finishedByLane[lane]}`);
      this.#finishedByLane[lane]++;
      await sleep(PAUSE_MS);
    }
  }
}

async function eventsOf({ store, namespace }) {
  const log = await openEventLog({ store, namespace });
  const read = async () => {
    const events = [];
    for await (const page of log.read('pool-default', 0)) events.push(...page.events.map((line) => JSON.parse(line)));
    return events;
  };
  return waitUntil('the log to be read', read).finally(() => log.close());
}
