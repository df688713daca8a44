import { defineEffect, Worker } from 'handback/worker';
import { shareControlPlane } from '../../../test/e2e/stage.js';
import { defineSend } from '../../../test/fixtures/send.js';
import { freePort } from '../../../test/support/control-plane.js';
import { waitUntil } from '../../../test/support/processes.js';

const test = shareControlPlane();

/** Runs that note their beginning, and last until `end(name)`. */
function gatedRuns() {
  const ends = new Map();
  return {
    runs: { job: (run, name) => run.step('work', () => new Promise((resolve) => ends.set(name, resolve))) },
    begun: async (count) => (await waitUntil(`${count} runs to begin`, () => ends.size >= count), [...ends.keys()]),
    end: (name) => ends.get(name)(),
  };
}

describe('a worker', () => {
  test('runs no more at once than its concurrency', async (stage) => {
    const { runs, begun, end } = gatedRuns();
    for (const name of 'abc') await stage.submit('job', name);
    await stage.embedWorker({ runs, concurrency: 2, drainMs: 0 });

    expect(await begun(2)).toEqual(['a', 'b']);
    expect(await stage.list('/runs?state=PENDING')).toMatchObject([{ input: 'c' }]);
    end('b');
    expect(await begun(3)).toEqual(['a', 'b', 'c']);
  });

  test('takes runs that share a concurrency key one at a time, in order', async (stage) => {
    const { runs, begun, end } = gatedRuns();
    await Promise.all([1, 2].map(() => stage.embedWorker({ runs, drainMs: 0 })));
    for (const name of ['a1', 'a2', 'a3', 'b1']) await stage.submit('job', name, { concurrencyKey: name[0] });

    expect((await begun(2)).sort()).toEqual(['a1', 'b1']);
    end('a1');
    expect((await begun(3)).slice(2)).toEqual(['a2']);
    end('a2');
    expect((await begun(4)).slice(2)).toEqual(['a2', 'a3']);
  });

  test('leaves the runs of a version that it does not resume', async (stage) => {
    const runsOf = (version) => ({ job: (run) => run.waitForSignal('go').then(() => [run.version, version]) });
    const v1 = await stage.embedWorker({ version: 'v1', runs: runsOf('v1') });
    const runId = await stage.submit('job');
    await stage.waitFor(`/runs/${runId}`, 'WAITING');
    await v1.drain();
    await stage.embedWorker({ version: 'v2', resumes: [], runs: runsOf('v2') });
    await stage.client.signal(runId, 'go');

    expect(await stage.waitForAttention('no-worker-for-version')).toMatchObject({ runId });
    await stage.embedWorker({ version: 'v3', resumes: ['v1'], runs: runsOf('v3') });
    expect(await stage.result(runId)).toEqual(['v1', 'v3']);
  });

  for (const method of ['RegisterWorker', 'IntendEffect', 'ReportOutcome', 'RecordStep', 'CompleteRun']) {
    test(`that loses the answer to ${method} reconnects, and nothing happens twice`, async (stage) => {
      const send = defineSend(stage.provider.url, { lookup: false });
      const proxy = await stage.startProxy();
      const cut = proxy.cutAfterRequest({ containing: method });
      let steps = 0;
      const job = async (run) => run.effect('send', send, await run.step('plan', () => ++steps));
      await stage.embedWorker({ address: proxy.address, runs: { job } });

      expect(await stage.run('job')).toMatchObject({ id: 'id-1', input: 1 });
      await cut;
      await waitUntil('the reconnection', () => stage.warnings.some((it) => it.includes('answers again')));
      expect([steps, stage.provider.requests.length]).toEqual([1, 1]);
      expect(await stage.list('/workers')).toHaveLength(1);
      expect(await stage.list('/ownership')).toHaveLength(1);
    });
  }

  test('skips an address that is down, and leaves one that falls silent, with its claims', async (stage) => {
    const { runs, begun, end } = gatedRuns();
    const proxy = await stage.startProxy();
    const address = [`127.0.0.1:${await freePort()}`, proxy.address, stage.controlPlane.address];
    await stage.embedWorker({ address, runs, leaseMs: 60_000 });
    const runId = await stage.submit('job', 'a');
    await begun(1);

    proxy.blackhole();
    end('a');

    await stage.result(runId);
    expect(await stage.list('/ownership')).toMatchObject([{ ended: 'completed' }]);
  });

  test('waits for a control plane that is not there yet, and can be drained meanwhile', async (stage) => {
    const proxy = await stage.startProxy();
    proxy.refuse();
    const options = { address: proxy.address, runs: { job: () => 'done' } };
    const started = stage.embedWorker(options);
    const impatient = new Worker({ ...options, handleSignals: false, logger: { warn() {} } });
    void impatient.run();
    await waitUntil('a warning', () => stage.warnings.length > 0);

    await impatient.drain();
    proxy.restore();
    await started;
    expect([await stage.run('job'), impatient.id]).toEqual(['done', undefined]);
  });

  test('warns once of a lookup that it was not given', async (stage) => {
    const send = defineSend(stage.provider.url);
    await stage.embedWorker({ runs: { job: (run) => run.effect('send', send, {}) } });
    await Promise.all([stage.run('job'), stage.run('job')]);
    expect(stage.warnings).toEqual([expect.stringMatching(/provider\.send.*"effects"/)]);
  });
});

describe('options', () => {
  const runs = { job() {} };
  const perform = () => {};

  it.each([
    [undefined, '"runs" must be'],
    [{ runs: {} }, '"runs" must be'],
    [{ runs, drainMS: 5 }, 'no option "drainMS"'],
    [{ runs, concurrency: '4' }, '"concurrency" must be a whole number'],
    [{ runs, drainMs: NaN }, '"drainMs" must be a whole number'],
    [{ runs, address: 'http://127.0.0.1:7420' }, 'gRPC host and port'],
    [{ runs, pool: 'a/b' }, 'not a pool name'],
    [{ runs, resumes: ['v1'] }, 'needs a "version"'],
    [{ runs, effects: [1, 2].map(() => defineEffect({ name: 'same', perform })) }, 'Two effects are named "same"'],
  ])('of a worker are refused at once: %j', (options, message) => {
    const refusal = { code: 'INVALID_OPTION', message: expect.stringContaining(message) };
    expect(() => new Worker(options)).toThrow(expect.objectContaining(refusal));
  });

  it.each([
    [{ perform }, '"name" must be'],
    [{ name: 'a' }, '"perform" must be a function'],
    [{ name: 'a', perform, dedupWindow: 5 }, 'no option "dedupWindow"'],
    [{ name: 'a', perform, kind: 'email' }, 'tool, browser or delivery'],
  ])('of an effect are refused at once: %j', (definition, message) => {
    expect(() => defineEffect(definition)).toThrow(message);
  });
});
