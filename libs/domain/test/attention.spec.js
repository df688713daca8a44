import { cancelRun, handBack, intendEffect, releaseRun } from '#domain';
import { BY_ADA, refund, Scenario, START } from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

const reasons = (looksUp) => s.attention(looksUp).map(({ reason }) => reason);

describe("the operator's list", () => {
  it('leaves out runs that are owned, claimable or on a timer', () => {
    s.intend(s.running('owned'));
    s.given(handBack, { ...s.running('asleep'), resumeAfterMs: 100 });
    s.submit('claimable');
    expect(reasons()).toEqual([]);
  });

  it('shows an UNKNOWN effect with no lookup, with its age and manual check, until it is resolved', () => {
    const call = s.orphan({ manualCheck: 'Search the dashboard.' });
    s.after(500).worker();
    expect(s.attention()).toEqual([
      {
        reason: 'no-lookup',
        detail: expect.any(String),
        since: START,
        runId: 'run-1',
        key: call.key,
        attempt: 1,
        manualCheck: 'Search the dashboard.',
      },
    ]);
    s.resolve(call, 'succeeded');
    expect(reasons()).toEqual([]);
  });

  it('shows one that no live worker can look up', () => {
    s.orphan({ hasLookup: true });
    expect([reasons(), reasons(true)]).toEqual([['no-lookup-worker'], []]);
    const workerId = s.worker({ lookupTypes: ['payments.refund'] });
    expect(reasons()).toEqual([]);
    s.drain({ workerId });
    expect(reasons()).toEqual(['no-lookup-worker']);
  });

  it.each([
    ['absent', {}, ['no-grounds']],
    ['absent', { settleMs: 100 }, []],
    ['inconclusive', { settleMs: 100 }, ['lookup-inconclusive']],
  ])('after a lookup says %s, under the policy %j, shows %j', (status, policy, expected) => {
    s.look(s.orphan(policy), status);
    expect(reasons(true)).toEqual(expected);
  });

  it('shows a deduplicated effect only once its window is too short', () => {
    s.orphan({ timeoutMs: 1000, dedupWindowMs: 10_000 });
    expect(reasons()).toEqual([]);
    s.after(9000);
    expect(reasons()).toEqual(['no-lookup']);
  });

  it('shows the UNKNOWN effect of a cancelled run', () => {
    s.given(cancelRun, s.orphan());
    expect(reasons()).toEqual(['no-lookup']);
  });

  it('shows runs that no live worker can take, oldest first, until one can', () => {
    s.submit('begun');
    const claim = s.claim(s.worker({ version: 'v1' }));
    s.after(1).submit('unhandled', { type: 'billing' });
    s.after(1).drain(claim, 0);
    s.worker({ version: 'v2', resumes: [] });
    expect(s.attention()).toMatchObject([
      { runId: 'unhandled', reason: 'no-worker' },
      { runId: 'begun', reason: 'no-worker-for-version' },
    ]);
    s.worker({ version: 'v1', runTypes: ['support', 'billing'] });
    expect(reasons()).toEqual([]);
  });

  it('shows held runs until they are released or cancelled', () => {
    s.submit('poison');
    for (let crash = 0; crash < 5; crash++) s.lose(s.claim());
    const call = s.intend(s.running('changed'));
    s.after(1).decide(intendEffect, refund(call, { inputDigest: 'other' }));
    expect(reasons()).toEqual(['quarantined', 'input-changed']);
    s.given(releaseRun, { runId: 'poison', ...BY_ADA });
    s.report(call, 'succeeded');
    s.given(cancelRun, call);
    expect(reasons()).toEqual([]);
  });
});
