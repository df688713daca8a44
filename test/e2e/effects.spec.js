import { setTimeout as sleep } from 'node:timers/promises';
import { waitUntil } from '../support/processes.js';
import { shareControlPlane, testAlone } from './stage.js';

const test = shareControlPlane();

const hasFinding = (finding) => (effect) => effect.evidence.some((it) => it.finding === finding);

describe('an effect', () => {
  test('that lands after a lookup found nothing is not sent again, and succeeds', async (stage) => {
    const { provider } = stage;
    const doomed = await stage.startWorker();
    const slow = provider.holdBeforeApplying();
    const runId = await stage.submit('send');
    const { key } = await slow.reached();
    await doomed.kill();
    await stage.startWorker();

    expect(await stage.waitForAttention('no-grounds')).toMatchObject({ key });
    await waitUntil('a second lookup to find nothing', () => provider.lookups.length >= 2);
    slow.release();

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(provider.requests).toHaveLength(1);
    expect(await stage.list('/attention')).toEqual([]);
  });

  testAlone('that was accepted survives three restarts of everything, with its provider id', {}, async (stage) => {
    const { provider, controlPlane } = stage;
    const options = { effect: { kind: 'delivery' }, leaseMs: 1500 };
    let worker = await stage.startWorker(options);
    const accepted = provider.holdAfterApplying();
    const runId = await stage.submit('send', { text: 'Your order has shipped.' });
    const { key } = await accepted.reached();

    provider.lookupsLag = true;
    for (let restart = 1; restart <= 3; restart++) {
      await worker.kill();
      await controlPlane.restart();
      provider.lookupsLag = restart < 3;
      const lookupsBefore = provider.lookups.length;
      worker = await stage.startWorker(options);
      await waitUntil('the reconciler to ask', () => provider.lookups.length > lookupsBefore);
    }

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
    expect(await stage.get(`/effects/${key}`)).toMatchObject({ state: 'SUCCEEDED', attempt: 1, providerId: 'id-1' });
    expect(provider.requests).toHaveLength(1);
  });

  test('with no lookup is listed for an operator, whose verdict is recorded and resumes the run once', async (stage) => {
    const { provider } = stage;
    const manualCheck = 'Search the dashboard for the key.';
    await stage.startWorker({ effect: { lookup: false, manualCheck } });
    const reset = provider.resetAfterApplying();
    const runId = await stage.submit('sendMany', { count: 2 });
    const { key } = await reset.reached();

    const listed = await stage.waitForAttention('no-lookup');
    expect(listed).toMatchObject({ runId, key, attempt: 1, manualCheck });
    await stage.waitFor('/effects?state=UNKNOWN', ({ items }) => items[0].ageMs > listed.ageMs);
    expect(await stage.waitFor(`/runs/${runId}`, 'WAITING')).toMatchObject({ waitingFor: [`effect:${key}`] });

    const verdict = { attempt: 1, verdict: 'succeeded', operator: 'ada', reason: 'Seen there', result: { id: 'seen' } };
    await Promise.all([1, 2].map(() => stage.post(`/effects/${key}/resolve`, verdict)));

    expect(await stage.result(runId)).toEqual(['seen', 'id-2']);
    const { evidence } = await stage.get(`/effects/${key}`);
    expect(evidence.filter(({ source }) => source === 'operator')).toMatchObject([
      { finding: 'succeeded', operator: 'ada', note: 'Seen there' },
    ]);
    expect(await stage.list(`/ownership?runId=${runId}`)).toHaveLength(2);
    expect(provider.requests).toHaveLength(2);
  });

  test('whose connection is refused is retried, with the same key', async (stage) => {
    const { provider } = stage;
    await stage.startWorker({ effect: { lookup: false, retryDelayMs: 50, maxAttempts: 20 } });
    await provider.goAway();
    const runId = await stage.submit('send');
    const [{ key }] = (await stage.waitFor('/effects', ({ items }) => items[0]?.attempt >= 2)).items;
    await provider.comeBack();

    expect(await stage.result(runId)).toMatchObject({ id: 'id-1', key });
    expect(await stage.eventTypes({ key })).not.toContain('EffectUnknown');
    expect(provider.requests).toHaveLength(1);
  });

  for (const [what, fault, applied, unknownReason] of [
    ['is reset after the write', 'resetAfterApplying', 1, 'reported'],
    ['is reset, unbeknown to us, before the write', 'resetBeforeApplying', 0, 'reported'],
    ['times out', 'holdAfterApplying', 1, expect.stringMatching(/reported|timeout/)],
    ['is answered with no id', 'answerWithoutId', 1, 'no-provider-id'],
  ]) {
    test(`that ${what} is UNKNOWN, and its run waits on no worker`, async (stage) => {
      const { provider } = stage;
      const worker = await stage.startWorker({ effect: { kind: 'delivery', lookup: false, timeoutMs: 2500 } });
      const met = provider[fault]();
      const runId = await stage.submit('send');
      const { key } = await met.reached();

      await stage.waitFor(`/runs/${runId}`, 'WAITING');
      expect(await stage.waitForAttention('no-lookup')).toMatchObject({ key });
      expect(await stage.get(`/effects/${key}`)).toMatchObject({ state: 'UNKNOWN', attempt: 1, unknownReason });
      expect(await stage.get(`/workers/${worker.workerId}`)).toMatchObject({ claims: [] });
      expect([provider.requests.length, provider.count(key)]).toEqual([1, applied]);
    });
  }

  testAlone(
    'whose lookup times out stays UNKNOWN, until one is answered',
    { config: { providers: { provider: { timeoutMs: 500 } } } },
    async (stage) => {
      const { provider } = stage;
      await stage.startWorker();
      const lookups = provider.hangLookups();
      const reset = provider.resetAfterApplying();
      const runId = await stage.submit('send');
      const { key } = await reset.reached();

      expect(await stage.waitForAttention('lookup-inconclusive')).toMatchObject({ key });
      expect(await stage.get(`/effects/${key}`)).toMatchObject({ state: 'UNKNOWN' });
      lookups.release();

      expect(await stage.result(runId)).toMatchObject({ id: 'id-1' });
      expect(provider.requests).toHaveLength(1);
    },
  );

  testAlone(
    'is not settled by another message with the same text',
    ({ url }) => {
      // This search leaves the key out, as one does whose provider ignores the parameter.
      const lookup = { path: '/effects', items: '/items', keyField: '/key', providerId: '/id' };
      return { config: { providers: { provider: { baseUrl: url, lookups: { 'provider.send': lookup } } } } };
    },
    async (stage) => {
      const { provider } = stage;
      const message = { text: 'Your code is 1234.' };
      await stage.startWorker({ effect: { kind: 'delivery', lookup: false } });
      await stage.run('send', message);
      const lost = provider.resetBeforeApplying();
      await stage.submit('send', message);
      const { key } = await lost.reached();

      await waitUntil('two lookups', () => provider.lookups.length >= 2);
      const effect = await stage.waitFor(`/effects/${key}`, (it) => it.evidence.some((e) => e.source === 'lookup'));
      expect(effect.state).toBe('UNKNOWN');
      expect(hasFinding('succeeded')(effect)).toBe(false);
      expect(provider.requests).toHaveLength(2);
    },
  );

  test('that outlives its expiry in an outage is marked and not sent, and the rest of the backlog is', async (stage) => {
    const { provider } = stage;
    await stage.startWorker({ effect: { kind: 'delivery', retryDelayMs: 100, maxAttempts: 20 } });
    await provider.goAway();
    const soon = Date.now() + 1000;
    const expiries = [soon, soon, soon + 600_000, soon, soon + 600_000];
    const runIds = await Promise.all(expiries.map((expiresAt) => stage.submit('send', { expiresAt })));
    await stage.waitFor('/effects', ({ items }) => items.length === expiries.length);
    await sleep(soon - Date.now() + 1);
    await provider.comeBack();

    const ends = await Promise.all(runIds.map((runId) => stage.result(runId).catch(({ failure }) => failure)));
    const [expired, sent] = [{ code: 'EFFECT_EXPIRED' }, { id: expect.any(String) }];
    expect(ends).toMatchObject([expired, expired, sent, expired, sent]);
    expect(await stage.list('/effects?state=FAILED')).toMatchObject(Array(3).fill({ error: expired }));
    expect(provider.requests.map(({ input }) => input.expiresAt)).toEqual([soon + 600_000, soon + 600_000]);
  });
});
