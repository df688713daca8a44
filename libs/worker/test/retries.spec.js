import { defineEffect, Fatal, NotApplied } from 'handback/worker';
import { shareControlPlane } from '../../../test/e2e/stage.js';
import { defineSend } from '../../../test/fixtures/send.js';
import { waitUntil } from '../../../test/support/processes.js';

const test = shareControlPlane();

describe('a step', () => {
  test('is tried again, with a pause that doubles', async (stage) => {
    const times = [];
    const flaky = () => (times.push(performance.now()) < 3 ? Promise.reject(new Error('Busy.')) : 'third');
    await stage.embedWorker({ runs: { job: (run) => run.step('ask', flaky, { maxAttempts: 3, retryDelayMs: 100 }) } });

    expect(await stage.run('job')).toBe('third');
    expect(times[1] - times[0]).toBeGreaterThan(95);
    expect(times[2] - times[1]).toBeGreaterThan(195);
  });

  test('that outlasts its time limit is aborted, and each attempt has its own', async (stage) => {
    const signals = [];
    const hang = ({ signal }) => new Promise(() => signals.push(signal));
    const options = { timeoutMs: 50, maxAttempts: 2, retryDelayMs: 0 };
    await stage.embedWorker({ runs: { job: (run) => run.step('ask', hang, options) } });

    await expect(stage.run('job')).rejects.toMatchObject({ failure: { code: 'STEP_TIMEOUT' } });
    expect(signals.map(({ reason }) => reason.name)).toEqual(['TimeoutError', 'TimeoutError']);
  });

  test('that throws Fatal is not tried again, and neither is its run', async (stage) => {
    let calls = 0;
    const hopeless = () => (calls++, Promise.reject(new Fatal('No such order.')));
    await stage.embedWorker({ runs: { job: (run) => run.step('ask', hopeless, { maxAttempts: 5 }) } });
    const runId = await stage.submit('job', {}, { maxAttempts: 5 });

    await expect(stage.result(runId)).rejects.toMatchObject({ failure: { code: 'FATAL', message: 'No such order.' } });
    expect([calls, (await stage.client.status(runId)).failures]).toEqual([1, 1]);
  });
});

describe('a run that fails', () => {
  test('is tried again, with the step that failed it but not what had succeeded', async (stage) => {
    const send = defineSend(stage.provider.url, { lookup: false });
    const job = async (run) => {
      const { id } = await run.effect('charge', send, {});
      return run.step('ask', () => (run.attempt < 3 ? Promise.reject(new Error('Busy.')) : [id, run.attempt]));
    };
    await stage.embedWorker({ runs: { job } });

    expect(await stage.run('job', {}, { maxAttempts: 3, retryDelayMs: 10 })).toEqual(['id-1', 3]);
    expect(stage.provider.requests).toHaveLength(1);
  });

  test('on its last attempt ends with that error', async (stage) => {
    await stage.embedWorker({ runs: { job: (run) => Promise.reject(new Error(`Attempt ${run.attempt}.`)) } });

    const ended = stage.run('job', {}, { maxAttempts: 2, retryDelayMs: 10 });
    await expect(ended).rejects.toMatchObject({ code: 'RUN_FAILED', failure: { message: 'Attempt 2.' } });
  });

  test('first lets its call in flight finish', async (stage) => {
    const send = defineSend(stage.provider.url, { lookup: false });
    const call = stage.provider.holdAfterApplying();
    const job = (run) => Promise.all([run.effect('send', send, {}), call.reached().then(() => JSON.parse('{'))]);
    await stage.embedWorker({ runs: { job } });
    const runId = await stage.submit('job');
    const { key } = await call.reached();
    await stage.waitFor(`/effects/${key}`, ({ since }) => Date.now() > Date.parse(since) + 300);

    call.release();
    await expect(stage.result(runId)).rejects.toMatchObject({ code: 'RUN_FAILED' });
    expect(await stage.eventTypes({ key })).toEqual(['EffectIntended', 'EffectSucceeded']);
  });
});

describe('an effect that was not applied', () => {
  test('waits as long as the provider asked, on no worker', async (stage) => {
    const times = [];
    const perform = () => {
      if (times.push(Date.now()) === 1) throw new NotApplied('Slow down.', { retryAfterMs: 1500 });
    };
    const send = defineEffect({ name: 'send', perform });
    await stage.embedWorker({ runs: { job: (run) => run.effect('send', send) } });
    const runId = await stage.submit('job');

    await stage.result(runId);
    expect(times[1] - times[0]).toBeGreaterThanOrEqual(1500);
    expect(await stage.list(`/ownership?runId=${runId}`)).toHaveLength(2);
  });

  test('is known as such by a refused connection, even under a test runner’s own globals', async (stage) => {
    const send = defineSend(stage.provider.url, { lookup: false, maxAttempts: 2, retryDelayMs: 0 });
    await stage.embedWorker({ runs: { job: (run) => run.effect('send', send, {}) } });
    await stage.provider.goAway();
    await stage.submit('job');

    const { items } = await stage.waitFor('/effects', (page) => /FAILED|UNKNOWN/.test(page.items[0].state));
    expect(items).toMatchObject([
      { state: 'FAILED', attempt: 2, error: { message: expect.stringContaining('ECONNREFUSED') } },
    ]);
  });

  test('is not assumed from a refused connection after a request that got through', async (stage) => {
    const { provider } = stage;
    const send = defineSend(provider.url);
    const perform = async (input, context) => {
      await send.perform(input, context);
      await provider.goAway();
      return send.perform(input, context);
    };
    await stage.embedWorker({ runs: { job: (run) => run.effect('send', defineEffect({ name: 'two', perform })) } });
    await stage.submit('job');

    expect(await stage.waitForAttention('no-lookup')).toMatchObject({ attempt: 1 });
    expect(provider.requests).toHaveLength(1);
  });
});

describe('a cancelled run', () => {
  test('has its signals aborted, and makes no further call', async (stage) => {
    const send = defineSend(stage.provider.url, { lookup: false });
    const signals = [];
    const job = async (run) => {
      const think = ({ signal }) =>
        new Promise((resolve) => signals.push(run.signal, Object.assign(signal, { onabort: resolve })));
      await run.step('think', think);
      await run.effect('send', send, {});
    };
    const worker = await stage.embedWorker({ runs: { job } });
    const runId = await stage.submit('job');
    await waitUntil('the step to begin', () => signals.length > 0);

    await stage.client.cancel(runId, { reason: 'The customer left.' });
    await expect(stage.result(runId)).rejects.toMatchObject({
      code: 'RUN_CANCELLED',
      failure: { message: 'The customer left.' },
    });
    await waitUntil('both signals to abort', () => signals.every(({ aborted }) => aborted));
    await worker.drain();
    expect(stage.provider.requests).toEqual([]);
  });
});
