import {
  cancelRun,
  claimRuns,
  completeRun,
  failRun,
  intendEffect,
  recordLookup,
  recordStep,
  reportOutcome,
  saveCheckpoint,
  submitRun,
  wakeRun,
} from '#domain';
import {
  claimEnded,
  ERROR,
  evidence,
  failed,
  lookup,
  outcome,
  payload,
  refund,
  Scenario,
  succeeded,
  unknown,
} from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

describe('submitting', () => {
  const command = { runId: 'run-1', type: 'support', input: payload(1), inputDigest: 'one' };

  it('records the run once, however often it is repeated', () => {
    s.when(submitRun, command).thenRecords({ ...command, type: 'RunSubmitted', runType: 'support' });
    s.when(submitRun, command).thenChangesNothing().andAnswers({ runId: 'run-1' });
  });

  it.each([{ type: 'billing' }, { inputDigest: 'two' }])('refuses the same id with %j', (change) => {
    s.given(submitRun, command);
    s.when(submitRun, { ...command, ...change }).thenRefused('RUN_ID_TAKEN');
  });

  it('never reuses the id of a forgotten run', () => {
    s.given(submitRun, command);
    s.given(completeRun, s.claim());
    s.forget();
    s.when(submitRun, command).thenChangesNothing();
    s.when(submitRun, { ...command, inputDigest: 'two' }).thenRefused('RUN_ID_TAKEN');
  });
});

describe('steps and checkpoints', () => {
  it('the first result under a name stands', () => {
    const { runId, token } = s.running();
    const step = { runId, token, name: 'plan', result: payload(1) };
    s.when(recordStep, step).thenRecords({ type: 'StepRecorded', ...step });
    s.when(recordStep, { ...step, result: payload(2) }).thenChangesNothing();
  });

  it('a checkpoint is recorded when it differs from the last', () => {
    const { runId, token } = s.running();
    const [one, two] = [1, 2].map((n) => ({ runId, token, data: payload(n), digest: `${n}` }));
    s.when(saveCheckpoint, one).thenRecords({ type: 'CheckpointSaved', ...one });
    s.when(saveCheckpoint, one).thenChangesNothing();
    s.when(saveCheckpoint, two).thenRecords({ type: 'CheckpointSaved', ...two });
    s.given(saveCheckpoint, { ...one, sequence: 2 });
    s.when(saveCheckpoint, { ...two, sequence: 1 }).thenChangesNothing();
  });

  it('a run that has grown too large records nothing new, but can finish its call and end', () => {
    const claim = s.running();
    const call = s.intend(claim);
    s.given(recordStep, { ...claim, name: 'huge', result: { blob: 'b', bytes: 2 ** 27 } });
    s.when(recordStep, { ...claim, name: 'more' }).thenRefused('RUN_TOO_LARGE');
    s.when(intendEffect, refund(claim, { name: 'more' })).thenRefused('RUN_TOO_LARGE');
    s.when(reportOutcome, outcome(call, 'succeeded')).thenRecords(succeeded(call, 'worker'));
    s.when(completeRun, claim).thenRecords({ type: 'RunCompleted', ...claim });
  });
});

describe('completing', () => {
  it('is safe to repeat, even once the run is forgotten', () => {
    const command = { ...s.running(), output: payload('done') };
    s.when(completeRun, command).thenRecords({ type: 'RunCompleted', ...command });
    s.forget();
    s.when(completeRun, command).thenChangesNothing();
    s.when(failRun, { ...command, error: ERROR }).thenRefused('STALE_TOKEN');
  });

  it('is refused while an effect is in flight or UNKNOWN', () => {
    const call = s.intend(s.running());
    s.when(completeRun, call).thenRefused('CALL_IN_FLIGHT');
    s.report(call, 'unknown');
    s.when(completeRun, call).thenRefused('RUN_HAS_UNKNOWN_EFFECT');
  });

  it('gives up an effect that never happened', () => {
    const claim = s.running();
    const call = s.intend(claim);
    s.report(call, 'not-applied');
    s.when(completeRun, claim).thenRecords({ type: 'RunCompleted', ...claim }, failed(call, 'EFFECT_ABANDONED'));
  });
});

describe('failing', () => {
  it('retries after a doubling delay, until the attempts are spent', () => {
    s.submit('run-1', { maxAttempts: 3, retryDelayMs: 100 });
    for (const delayMs of [100, 200]) {
      const command = { ...s.claim(), error: ERROR };
      s.when(failRun, command).thenRecords({ type: 'RunAttemptFailed', ...command, resumeAt: s.now + delayMs });
      s.when(failRun, command).thenChangesNothing();
      s.after(delayMs - 1)
        .when(wakeRun, command)
        .thenChangesNothing();
      s.after(1).when(wakeRun, command).thenRecords({ type: 'RunResumed', runId: 'run-1' });
    }
    const last = { ...s.claim(), error: ERROR };
    s.when(failRun, last).thenRecords({ type: 'RunFailed', ...last });
  });

  it('does not retry a final failure', () => {
    const command = { ...s.running('run-1', { maxAttempts: 3 }), error: ERROR };
    s.when(failRun, { ...command, final: true }).thenRecords({ type: 'RunFailed', ...command });
  });

  it('lets the next attempt run the step that failed it again, and not one whose failure it had caught', () => {
    const claim = s.running('run-1', { maxAttempts: 2, retryDelayMs: 0 });
    s.given(recordStep, { ...claim, name: 'good' });
    s.given(recordStep, { ...claim, name: 'bad', error: ERROR });
    s.given(recordStep, { ...claim, name: 'caught', error: ERROR });
    s.given(failRun, { ...claim, error: ERROR, step: 'bad' });
    s.given(wakeRun, claim);
    const steps = [{ name: 'good' }, { name: 'caught', error: ERROR }];
    expect(s.given(claimRuns, { workerId: s.worker() })).toMatchObject([{ failures: 1, steps }]);
  });

  it('still wakes a run with no retry delay after a thousand failures', () => {
    s.submit('run-1', { maxAttempts: 2000, retryDelayMs: 0 });
    const workerId = s.worker();
    for (let failure = 0; failure < 1025; failure++) {
      s.given(failRun, { ...s.claim(workerId), error: ERROR });
      s.given(wakeRun, { runId: 'run-1' });
    }
    expect(s.stateOf()).toBe('PENDING');
  });

  it('leaves a call in flight to be reconciled', () => {
    const claim = s.running();
    const call = s.intend(claim);
    s.when(failRun, { ...claim, error: ERROR }).thenRecords(unknown(call, 'run-ended'), {
      type: 'RunFailed',
      ...claim,
      error: ERROR,
    });
    s.forget();
    s.when(recordLookup, lookup(call, 'succeeded')).thenRecords(
      evidence(call, 'lookup', 'succeeded'),
      succeeded(call, 'lookup'),
    );
    expect(s.stateOf()).toBe('FAILED');
  });
});

describe('cancelling', () => {
  const runId = 'run-1';

  it('takes a run out of the queue, once', () => {
    s.when(cancelRun, { runId }).thenRefused('RUN_NOT_FOUND');
    s.submit();
    s.when(cancelRun, { runId, reason: 'spam' }).thenRecords({ type: 'RunCancelled', runId, note: 'spam' });
    s.when(cancelRun, { runId }).thenChangesNothing().andAnswers({ state: 'CANCELLED' });
    expect(s.claimAll()).toEqual([]);
  });

  it('leaves an ended run as it is', () => {
    s.given(completeRun, s.running());
    s.when(cancelRun, { runId }).thenChangesNothing().andAnswers({ state: 'COMPLETED' });
  });

  it('ends the claim at once, and its call is reconciled but never retried', () => {
    const call = s.intend(s.running());
    s.when(cancelRun, { runId }).thenRecords(unknown(call, 'run-ended'), claimEnded(call, 'cancelled'), {
      type: 'RunCancelled',
      runId,
    });
    s.when(recordLookup, lookup(call, 'sealed')).thenRecords(
      evidence(call, 'lookup', 'sealed'),
      failed(call, 'EFFECT_ABANDONED'),
    );
  });

  it('does not call an effect failed that was only safe to retry', () => {
    const call = s.orphan({ dedupWindowMs: 3_600_000 });
    s.look(call);
    s.when(cancelRun, { runId }).thenRecords({ type: 'RunCancelled', runId }, unknown(call, 'grounds-lapsed'));
  });
});
