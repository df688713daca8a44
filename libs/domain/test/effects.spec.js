import { completeRun, handBack, intendEffect, recordLookup, releaseRun, reportOutcome, timeOutAttempt } from '#domain';
import {
  BY_ADA,
  ERROR,
  evidence,
  failed,
  held,
  lookup,
  outcome,
  payload,
  refund,
  retryable,
  Scenario,
  START,
  succeeded,
  unknown,
} from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

describe('an intent', () => {
  it.each(['tool', 'browser', 'delivery'])('records a %s effect and its policy before it allows a dispatch', (kind) => {
    const claim = s.running();
    const policy = { timeoutMs: 500, maxAttempts: 2, dedupWindowMs: 9000, settleMs: 70, manualCheck: 'Look it up.' };
    const effect = { name: 'refund', type: 'payments.refund', kind, input: payload(10), inputDigest: 'ten-euros' };
    s.when(intendEffect, refund(claim, { ...effect, ...policy }))
      .thenRecords({
        type: 'EffectIntended',
        ...claim,
        key: expect.stringMatching(/^hb_[0-9a-f]{40}$/),
        attempt: 1,
        effect: { ...effect, policy },
      })
      .andAnswers({ attempt: 1, state: 'INTENDED', dispatch: true, timeoutMs: 500 });
  });

  it('gives a repeat its first answer, even once the drain has begun', () => {
    const claim = s.running();
    const first = s.given(intendEffect, refund(claim));
    s.drain(claim);
    s.when(intendEffect, refund(claim)).thenChangesNothing().andAnswers(first);
    s.when(intendEffect, refund(claim, { attempt: 1 }))
      .thenChangesNothing()
      .andAnswers(first);
  });

  it('does not take a delayed repeat for the next attempt', () => {
    const call = s.intend(s.running());
    const repeat = refund(call, { attempt: 1 });
    s.report(call, 'not-applied');
    s.when(intendEffect, repeat).thenChangesNothing().andAnswers({ dispatch: false });
    s.intend(call);
    s.when(intendEffect, repeat).thenChangesNothing().andAnswers({ dispatch: false });
  });

  it('allows no second attempt while the first is in flight, and none out of turn', () => {
    const call = s.intend(s.running());
    s.when(intendEffect, refund(call, { attempt: 2 }))
      .thenChangesNothing()
      .andAnswers({ dispatch: false });
    s.when(intendEffect, refund(call, { attempt: 3 })).thenRefused('WRONG_ATTEMPT');
  });

  it('refuses attempt 0 of a new effect, and does not crash', () => {
    s.when(intendEffect, refund(s.running(), { attempt: 0 })).thenRefused('WRONG_ATTEMPT');
  });

  it.each([
    ['succeeded', { result: payload('ok'), providerId: 're_1' }, 'SUCCEEDED'],
    ['succeeded', { resultError: 'It is circular.' }, 'SUCCEEDED'],
    ['failed', { error: { code: 'card_declined', message: 'No.' } }, 'FAILED'],
  ])('gives the next owner the outcome %s %j, and no dispatch', (status, details, state) => {
    const call = s.intend(s.running());
    s.report(call, status, details);
    s.lose(call);
    s.when(intendEffect, refund(s.claim()))
      .thenChangesNothing()
      .andAnswers({ key: call.key, state, dispatch: false, ...details });
  });

  it.each([{ inputDigest: 'twenty-euros' }, { type: 'payments.charge' }])(
    'parks the run if a name comes back with %j',
    (change) => {
      const claim = s.running();
      s.report(s.intend(claim), 'succeeded');
      s.when(intendEffect, refund(claim, change)).thenRefused('EFFECT_INPUT_CHANGED', held(claim, 'input-changed'));
      s.when(intendEffect, refund(claim, change)).thenRefused('EFFECT_INPUT_CHANGED');
      s.when(intendEffect, refund(claim, { name: 'other' })).thenRefused('RUN_HELD');
      s.when(completeRun, claim).thenRefused('RUN_HELD');
      s.given(handBack, claim);
      expect([s.stateOf(), s.claimAll()]).toEqual(['PARKED', []]);
      s.given(releaseRun, { runId: 'run-1', ...BY_ADA });
      expect(s.stateOf()).toBe('PENDING');
    },
  );

  it('is refused to a run with an UNKNOWN effect, which waits and holds no worker', () => {
    const call = s.intend(s.running());
    s.report(call, 'unknown');
    s.when(intendEffect, refund(call, { name: 'other' })).thenRefused('RUN_HAS_UNKNOWN_EFFECT');
    s.when(intendEffect, refund(call, { attempt: 2 }))
      .thenChangesNothing()
      .andAnswers({ state: 'UNKNOWN', dispatch: false });
    s.given(handBack, call);
    expect([s.stateOf(), s.claimAll()]).toEqual(['WAITING', []]);
  });
});

describe('a key', () => {
  const keyOf = (identity, runId, name) => {
    const other = new Scenario(identity);
    return other.intend(other.running(runId), { name }).key;
  };

  it("derives from the pool's identity, the run id and the name", () => {
    expect(keyOf('p', 'ab', 'c')).toBe(keyOf('p', 'ab', 'c'));
    const keys = [keyOf('p', 'ab', 'c'), keyOf('q', 'ab', 'c'), keyOf('p', 'a', 'bc'), keyOf('p', 'ab', 'd')];
    expect(new Set(keys).size).toBe(4);
  });

  it('differs for names that were cut in the middle of different emoji', () => {
    expect(keyOf('p', 'run', 'send \ud83d')).not.toBe(keyOf('p', 'run', 'send \ud83e'));
  });
});

describe('an outcome', () => {
  it('of success is recorded once', () => {
    const call = s.intend(s.running());
    const receipt = { result: payload('ok'), providerId: 're_1' };
    const answer = { state: 'SUCCEEDED', superseded: false };
    s.when(reportOutcome, outcome(call, 'succeeded', receipt))
      .thenRecords(succeeded(call, 'worker', receipt))
      .andAnswers(answer);
    s.when(reportOutcome, outcome(call, 'succeeded', receipt))
      .thenChangesNothing()
      .andAnswers(answer);
  });

  it.each([
    ['failed', 'rejected', (call) => failed(call, 'EFFECT_REJECTED')],
    ['not-applied', 'not-applied', (call) => retryable(call, 'not-applied')],
    ['unsent', 'unsent', (call) => retryable(call, 'not-applied')],
    ['unknown', 'unknown', (call) => unknown(call, 'reported')],
  ])('of %s is judged once', (status, finding, verdict) => {
    const call = s.intend(s.running());
    const command = outcome(call, status, { error: ERROR });
    const { answer } = s
      .when(reportOutcome, command)
      .thenRecords(evidence(call, 'worker', finding, { error: ERROR }), verdict(call));
    s.when(reportOutcome, command).thenChangesNothing().andAnswers(answer);
  });

  it('must name a real attempt, with its token', () => {
    const call = s.intend(s.running());
    s.when(reportOutcome, outcome({ ...call, key: 'hb_0' }, 'succeeded')).thenRefused('EFFECT_NOT_FOUND');
    for (const attempt of [0, 2])
      s.when(reportOutcome, outcome({ ...call, attempt }, 'succeeded')).thenRefused('WRONG_ATTEMPT');
    s.when(reportOutcome, outcome({ ...call, token: 2 }, 'not-applied')).thenRefused('STALE_TOKEN');
  });

  it('of a delivery is UNKNOWN until someone has its provider id', () => {
    const call = s.intend(s.running(), { kind: 'delivery' });
    const receipt = { providerId: 'msg_1' };
    s.when(reportOutcome, outcome(call, 'succeeded')).thenRecords(
      evidence(call, 'worker', 'unknown'),
      unknown(call, 'no-provider-id'),
    );
    s.when(recordLookup, lookup(call, 'succeeded')).thenRecords(evidence(call, 'lookup', 'inconclusive'));
    s.when(recordLookup, lookup(call, 'succeeded', receipt)).thenRecords(
      evidence(call, 'lookup', 'succeeded', receipt),
      succeeded(call, 'lookup', receipt),
    );
  });

  it('that does not come in time leaves UNKNOWN, and the timer speaks only for its own attempt', () => {
    const first = s.intend(s.running());
    s.report(first, 'not-applied');
    const second = s.intend(first);
    s.when(timeOutAttempt, first).thenChangesNothing();
    s.when(timeOutAttempt, second).thenRecords(unknown(second, 'timeout'));
    s.when(timeOutAttempt, second).thenChangesNothing();
  });
});

describe('the limits on attempts', () => {
  it('are those of the first intent', () => {
    const claim = s.running();
    s.report(s.intend(claim, { maxAttempts: 2 }), 'not-applied');
    const call = s.intend(claim, { maxAttempts: 9 });
    s.when(reportOutcome, outcome(call, 'not-applied')).thenRecords(
      evidence(call, 'worker', 'not-applied'),
      failed(call, 'ATTEMPTS_EXHAUSTED'),
    );
  });

  it('do not count an attempt that was held back, but not without end', () => {
    const claim = s.running();
    const states = Array.from({ length: 11 }, () => s.report(s.intend(claim, { maxAttempts: 1 }), 'unsent').state);
    expect(states).toEqual([...Array(10).fill('RETRYABLE'), 'FAILED']);
  });

  it('never turn what may have happened into a failure', () => {
    const call = s.orphan({ maxAttempts: 1, dedupWindowMs: 3_600_000, expiresAfterMs: 10 });
    s.when(recordLookup, lookup(call)).thenChangesNothing();
    expect(s.after(10).when(recordLookup, lookup(call)).thenChangesNothing().answer).toBe('UNKNOWN');
  });

  it('mark an expired effect and do not send it', () => {
    const call = s.intend(s.running(), { expiresAfterMs: 100 });
    s.report(call, 'not-applied');
    s.after(100)
      .when(intendEffect, refund(call))
      .thenRecords(failed(call, 'EFFECT_EXPIRED'))
      .andAnswers({ dispatch: false });
    expect(s.given(intendEffect, refund(call, { name: 'late', expiresAt: START }))).toMatchObject({
      dispatch: false,
      state: 'FAILED',
      error: { code: 'EFFECT_EXPIRED' },
    });
  });
});
