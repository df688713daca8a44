import { completeRun, dismissConflict, intendEffect, loseWorker, recordLookup, reportOutcome } from '#domain';
import {
  BY_ADA,
  claimEnded,
  conflict,
  evidence,
  lookup,
  outcome,
  refund,
  Scenario,
  SIGNED,
  succeeded,
} from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

const receipt = { providerId: 're_1' };
const lateSuccess = (call) => s.when(reportOutcome, outcome(call, 'succeeded', receipt));
const itsEvidence = (call) => evidence(call, 'worker', 'succeeded', receipt);

describe('a late outcome', () => {
  it('settles its attempt, and gives its worker no control', () => {
    const call = s.orphan();
    lateSuccess(call).thenRecords(itsEvidence(call), succeeded(call, 'worker', receipt));
    s.when(completeRun, call).thenRefused('STALE_TOKEN');
    expect(s.stateOf()).toBe('PENDING');
  });

  it('is not overwritten when the lease ends just after it', () => {
    const call = s.intend(s.running());
    const command = { workerId: call.workerId, reason: 'lease-expired' };
    s.report(call, 'succeeded');
    s.when(loseWorker, command).thenRecords(claimEnded(call, 'worker-lost'), { type: 'WorkerLost', ...command });
  });

  it('of success cancels RETRYABLE', () => {
    const call = s.orphan();
    s.resolve(call, 'retry');
    lateSuccess(call).thenRecords(itsEvidence(call), succeeded(call, 'worker', receipt));
    s.when(intendEffect, refund(s.claim()))
      .thenChangesNothing()
      .andAnswers({ dispatch: false, ...receipt });
  });

  it('of success outweighs a later attempt that is then rejected', () => {
    const first = s.orphan({ dedupWindowMs: 3_600_000 });
    s.look(first);
    const second = s.intend(s.claim());
    lateSuccess(first).thenRecords(itsEvidence(first));
    s.when(reportOutcome, outcome(second, 'failed'))
      .thenRecords(evidence(second, 'worker', 'rejected'), succeeded(first, 'worker', receipt))
      .andAnswers({ state: 'SUCCEEDED', superseded: true, ...receipt });
  });

  it('leaves the run the result that it was already given', () => {
    const call = s.orphan();
    s.look(call, 'succeeded', { providerId: 'found' });
    lateSuccess(call).thenRecords(itsEvidence(call)).andAnswers({ superseded: true, providerId: 'found' });
  });
});

describe('a conflict', () => {
  it('is recorded when an attempt that was retried turns out to have succeeded', () => {
    const first = s.orphan();
    s.resolve(first, 'retry');
    s.report(s.intend(s.claim()), 'succeeded');
    lateSuccess(first).thenRecords(itsEvidence(first), conflict(first));
    lateSuccess(first).thenChangesNothing();
  });

  it('is recorded when the first retry was deduplicated but the second was not', () => {
    const first = s.orphan({ timeoutMs: 1000, dedupWindowMs: 10_000 });
    s.look(first);
    const second = s.intend(s.claim());
    s.lose(second);
    s.after(60_000).resolve(second, 'retry');
    s.report(s.intend(s.claim()), 'succeeded');
    lateSuccess(first).thenRecords(itsEvidence(first), conflict(first));
  });

  it.each([
    ['failed', 'worker', 'succeeded', 'succeeded'],
    ['failed', 'lookup', 'succeeded', 'succeeded'],
    ['succeeded', 'worker', 'failed', 'rejected'],
    ['succeeded', 'worker', 'not-applied', 'not-applied'],
    ['succeeded', 'lookup', 'failed', 'failed'],
  ])(
    'is recorded against the verdict %s when the %s says %s, and the verdict stands',
    (verdict, source, status, finding) => {
      const call = s.orphan();
      const { state } = s.resolve(call, verdict);
      const [rule, command] = source === 'worker' ? [reportOutcome, outcome] : [recordLookup, lookup];
      s.when(rule, command(call, status)).thenRecords(evidence(call, source, finding), conflict(call));
      expect(s.pool.effects.get(call.key).state).toBe(state);
    },
  );

  it('is recorded when the tool seals an attempt that an operator has just called a success', () => {
    const call = s.orphan();
    s.resolve(call, 'succeeded');
    s.when(recordLookup, lookup(call, 'sealed')).thenRecords(evidence(call, 'lookup', 'sealed'), conflict(call));
  });

  it('outlives its run, and is shown until an operator dismisses it', () => {
    const call = s.orphan();
    const { runId, key } = call;
    s.resolve(call, 'failed');
    s.given(completeRun, s.claim());
    s.forget();
    lateSuccess(call).thenRecords(itsEvidence(call), conflict(call));
    expect(s.attention()).toMatchObject([{ reason: 'conflict', runId, key }]);
    s.when(dismissConflict, { key, ...BY_ADA }).thenRecords({
      type: 'ConflictDismissed',
      runId,
      key,
      attempt: 1,
      ...SIGNED,
    });
    s.when(dismissConflict, { key, ...BY_ADA }).thenChangesNothing();
    s.when(dismissConflict, { key: 'hb_0', ...BY_ADA }).thenRefused('EFFECT_NOT_FOUND');
    expect(s.attention()).toEqual([]);
  });
});
