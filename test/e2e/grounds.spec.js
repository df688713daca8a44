import { defineSend } from '../fixtures/send.js';
import { waitUntil } from '../support/processes.js';
import { shareControlPlane } from './stage.js';

const test = shareControlPlane();

/** Starts a run of one effect with these options, and resolves once its first request has met the fault. */
async function sendInto(stage, fault, options) {
  const send = defineSend(stage.provider.url, { retryDelayMs: 10, ...options });
  await stage.embedWorker({ effects: [send], runs: { send: (run) => run.effect('send', send, {}) } });
  const runId = await stage.submit('send');
  const { key } = await fault.reached();
  const grounds = async () => (await stage.get(`/effects/${key}`)).attempts.map((attempt) => attempt.grounds);
  return { runId, key, grounds };
}

describe('a second attempt', () => {
  test('is made when the first was not applied', async (stage) => {
    const { provider } = stage;
    const { runId, key, grounds } = await sendInto(stage, provider.refuse(429, { times: 2 }), { lookup: false });

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(await grounds()).toEqual([[], ['not-applied'], ['not-applied', 'not-applied']]);
    expect(provider.requests).toMatchObject([1, 2, 3].map((attempt) => ({ key, attempt })));
    expect(provider.count(key)).toBe(1);
  });

  test('is made when the provider deduplicates the key', async (stage) => {
    const { provider } = stage;
    provider.deduplicates = true;
    const options = { lookup: false, dedupWindowMs: 3_600_000 };
    const { runId, key, grounds } = await sendInto(stage, provider.resetAfterApplying(), options);

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(await grounds()).toEqual([[], ['deduplicated']]);
    expect([provider.requests.length, provider.count(key)]).toEqual([2, 1]);
  });

  test('is not made when the provider’s window would end before the attempt does', async (stage) => {
    const options = { lookup: false, dedupWindowMs: 20_000, timeoutMs: 30_000 };
    const { runId, key } = await sendInto(stage, stage.provider.resetAfterApplying(), options);

    await stage.waitFor(`/runs/${runId}`, 'WAITING');
    expect(await stage.waitForAttention('no-lookup')).toMatchObject({ key });
    expect(stage.provider.requests).toHaveLength(1);
  });

  test('is made when the tool has sealed the first, which then cannot land', async (stage) => {
    const { provider } = stage;
    const slow = provider.holdBeforeApplying();
    const options = { lookup: 'seal', timeoutMs: 2000, ignoresAbort: true };
    const { runId, key, grounds } = await sendInto(stage, slow, options);

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    slow.release();
    await stage.waitFor(`/effects/${key}`, (it) => it.evidence.some(({ finding }) => finding === 'not-applied'));
    expect(await grounds()).toEqual([[], ['sealed']]);
    expect(provider.count(key)).toBe(1);
    expect(await stage.list('/attention')).toEqual([]);
  });

  test('is made when the first has settled, and not on an earlier "absent"', async (stage) => {
    const { provider } = stage;
    const options = { timeoutMs: 2000, settleMs: 1000 };
    const { runId, key, grounds } = await sendInto(stage, provider.resetBeforeApplying(), options);

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(await grounds()).toEqual([[], ['settled']]);
    const [first, second] = (await stage.get(`/effects/${key}`)).attempts.map(({ at }) => Date.parse(at));
    expect(second - first).toBeGreaterThanOrEqual(2999);
    expect(provider.lookups.length).toBeGreaterThan(1);
    expect(provider.count(key)).toBe(1);
  });

  test('is made on an operator’s word', async (stage) => {
    const { provider } = stage;
    const { runId, key, grounds } = await sendInto(stage, provider.resetBeforeApplying(), { maxAttempts: 1 });
    await stage.waitForAttention('no-grounds');

    await stage.post(`/effects/${key}/resolve`, { attempt: 1, verdict: 'retry', operator: 'ada', reason: 'Not there' });

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(await grounds()).toEqual([[], ['operator']]);
    expect([provider.requests.length, provider.count(key)]).toEqual([2, 1]);
  });

  test('that is rejected says nothing of the first, which landed', async (stage) => {
    const { provider } = stage;
    provider.lookupsLag = true;
    const reset = provider.resetAfterApplying();
    const rejected = provider.refuse(422);
    const { runId, key } = await sendInto(stage, reset, { dedupWindowMs: 3_600_000 });
    await rejected.reached();

    await stage.waitFor(`/effects/${key}`, ({ state, attempt }) => state === 'UNKNOWN' && attempt === 2);
    const lookupsBefore = provider.lookups.length;
    await waitUntil('another lookup', () => provider.lookups.length > lookupsBefore);
    provider.lookupsLag = false;

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect([provider.requests.length, provider.count(key)]).toEqual([2, 1]);
  });
});
