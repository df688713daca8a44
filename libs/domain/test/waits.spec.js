import { beginWait, cancelRun, completeRun, handBack, sendSignal, wakeRun, wakeTimeOf } from '#domain';
import { claimEnded, payload, Scenario, START } from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

const runId = 'run-1';
const nap = { kind: 'sleep', name: 'nap' };
const approval = { kind: 'signal', name: 'approval' };
const yes = { runId, name: 'approval', value: payload('yes'), digest: 'yes' };

function suspend(claim, ...waits) {
  for (const wait of waits) s.given(beginWait, { ...claim, ...wait });
  s.given(handBack, { ...claim, waitingFor: waits });
}

describe('a sleep', () => {
  it('counts from the first call, holds no worker, and wakes on time', () => {
    const claim = s.running();
    const command = { ...claim, ...nap, timeoutMs: 100 };
    s.when(beginWait, command).thenRecords({ type: 'WaitStarted', runId, token: 1, ...nap, until: START + 100 });
    s.after(60)
      .when(beginWait, command)
      .thenChangesNothing()
      .andAnswers({ until: START + 100 });
    s.when(handBack, { ...claim, waitingFor: [nap] }).thenRecords(
      claimEnded(claim, 'handed-back', { waitingFor: ['sleep:nap'] }),
    );
    expect(wakeTimeOf(s.pool, s.pool.runs.get(runId))).toBe(START + 100);
    s.after(39).when(wakeRun, { runId }).thenChangesNothing();
    expect(s.claimAll()).toEqual([]);
    s.after(1)
      .when(wakeRun, { runId })
      .thenRecords({ type: 'WaitElapsed', runId, ...nap });
    s.when(wakeRun, { runId }).thenChangesNothing();
    s.when(beginWait, { ...command, ...s.claim() })
      .thenChangesNothing()
      .andAnswers({ ended: 'elapsed' });
  });

  it('must be begun before the run waits for it', () => {
    s.when(handBack, { ...s.running(), waitingFor: [nap] }).thenRefused('WAIT_NOT_FOUND');
  });

  it('does not wake a cancelled run', () => {
    suspend(s.running(), { ...nap, timeoutMs: 100 });
    s.given(cancelRun, { runId });
    s.after(100).when(wakeRun, { runId }).thenChangesNothing();
    s.forget();
    s.when(wakeRun, { runId }).thenChangesNothing();
  });
});

describe('a signal', () => {
  it('wakes only a run that waits for that name', () => {
    suspend(s.running(), approval);
    s.given(sendSignal, { ...yes, name: 'other' });
    expect(s.stateOf()).toBe('WAITING');
    s.when(sendSignal, yes).thenRecords({ type: 'SignalSent', ...yes });
    expect(s.stateOf()).toBe('PENDING');
  });

  it('is kept for a run that has not begun to wait', () => {
    s.submit();
    s.given(sendSignal, yes);
    s.when(beginWait, { ...s.claim(), ...approval })
      .thenChangesNothing()
      .andAnswers({ ended: 'signalled', value: yes.value });
  });

  it('is not missed when it comes just before the hand-back', () => {
    const claim = s.running();
    s.given(beginWait, { ...claim, ...approval });
    s.given(sendSignal, yes);
    s.when(handBack, { ...claim, waitingFor: [approval] }).thenRecords(claimEnded(claim, 'handed-back'));
    expect(s.stateOf()).toBe('PENDING');
  });

  it('has one value, also once its run is forgotten', () => {
    const claim = s.running();
    s.given(sendSignal, yes);
    const expectOneValue = () => {
      s.when(sendSignal, yes).thenChangesNothing();
      s.when(sendSignal, { ...yes, digest: 'no' }).thenRefused('SIGNAL_ALREADY_SENT');
    };
    expectOneValue();
    s.given(completeRun, claim);
    s.forget();
    expectOneValue();
    s.when(sendSignal, { ...yes, name: 'other' }).thenRefused('RUN_ENDED');
    s.when(sendSignal, { ...yes, runId: 'other' }).thenRefused('RUN_NOT_FOUND');
  });

  it('is too late once the time is up, even if the timer has not fired', () => {
    suspend(s.running(), { ...approval, timeoutMs: 100 });
    s.after(100)
      .when(sendSignal, yes)
      .thenRefused('WAIT_ELAPSED', { type: 'WaitElapsed', runId, ...approval });
    expect(s.stateOf()).toBe('PENDING');
  });

  it('ends the wait for whichever comes first', () => {
    suspend(s.running(), { ...nap, timeoutMs: 100 }, approval);
    s.given(sendSignal, yes);
    expect(s.stateOf()).toBe('PENDING');
    expect(wakeTimeOf(s.pool, s.pool.runs.get(runId))).toBeUndefined();
  });

  it('does not wake a run that has an UNKNOWN effect', () => {
    const call = s.intend(s.running());
    s.report(call, 'unknown');
    suspend(call, approval);
    s.given(sendSignal, yes);
    expect(s.claimAll()).toEqual([]);
  });

  it('does not keep a run from retrying the very message that asks for it', () => {
    const call = s.intend(s.running(), { name: 'ask for approval' });
    s.report(call, 'unknown');
    suspend(call, approval);
    s.resolve(call, 'retry');
    expect(s.stateOf()).toBe('PENDING');
  });
});
