import {
  acquireSession,
  cancelRun,
  claimRuns,
  completeRun,
  drainWorker,
  enforceDeadline,
  failRun,
  handBack,
  intendEffect,
  loseWorker,
  recordStep,
  registerWorker,
  reportOutcome,
  safeToStop,
  standingOf,
  stopWorker,
} from '#domain';
import { claimEnded, ERROR, outcome, quiesced, refund, Scenario, START, succeeded, unknown } from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

describe('registering', () => {
  const command = { requestId: 'start', name: 'agent', version: 'v1', runTypes: ['support'] };

  it('makes an id, and gives a repeat the same worker even after it is forgotten', () => {
    const fields = { name: 'agent', version: 'v1', runTypes: ['support'] };
    const { answer } = s.when(registerWorker, command).thenRecords({
      type: 'WorkerRegistered',
      workerId: expect.any(String),
      ...fields,
      lookupTypes: [],
      leaseMs: 10_000,
    });
    s.when(registerWorker, command).thenChangesNothing().andAnswers(answer);
    s.lose(answer);
    s.forget();
    s.when(registerWorker, command).thenChangesNothing().andAnswers(answer);
  });

  it('treats the name as only a label', () => {
    expect(s.worker({ name: 'same' })).not.toBe(s.worker({ name: 'same' }));
  });

  it.each([claimRuns, drainWorker, stopWorker])('%p refuses an id that it never made', (rule) => {
    s.when(rule, { workerId: 'nobody', deadlineMs: 1 }).thenRefused('WORKER_NOT_FOUND');
  });
});

describe('a drain', () => {
  const started = (workerId, deadlineAt, by = 'operator') => ({ type: 'DrainStarted', workerId, deadlineAt, by });

  it('quiesces an idle worker at once', () => {
    const workerId = s.worker();
    s.when(drainWorker, { workerId, deadlineMs: 100, by: 'worker' })
      .thenRecords(started(workerId, START + 100, 'worker'), quiesced({ workerId }))
      .andAnswers({ state: 'QUIESCED' });
    s.when(drainWorker, { workerId, deadlineMs: 1 }).thenChangesNothing().andAnswers({ state: 'QUIESCED' });
  });

  it('has a deadline that can be brought forward but never extended', () => {
    const { workerId } = s.running();
    s.when(drainWorker, { workerId, deadlineMs: 100 }).thenRecords(started(workerId, START + 100));
    s.after(30)
      .when(drainWorker, { workerId, deadlineMs: 100 })
      .thenChangesNothing()
      .andAnswers({ state: 'DRAINING', deadlineInMs: 70 });
    s.when(drainWorker, { workerId, deadlineMs: 10 }).thenRecords({
      type: 'DrainShortened',
      workerId,
      deadlineAt: START + 40,
    });
  });

  it('refuses new intents and retries, but records the steps and calls in flight', () => {
    const claim = s.running();
    const { runId, token } = claim;
    const call = s.intend(claim);
    s.report(s.intend(claim, { name: 'again' }), 'not-applied');
    s.drain(claim);
    s.when(intendEffect, refund(claim, { name: 'new' })).thenRefused('WORKER_NOT_ACCEPTING');
    s.when(intendEffect, refund(claim, { name: 'again' })).thenRefused('WORKER_NOT_ACCEPTING');
    s.when(recordStep, { runId, token, name: 'plan' }).thenRecords({
      type: 'StepRecorded',
      runId,
      token,
      name: 'plan',
    });
    s.when(reportOutcome, outcome(call, 'succeeded')).thenRecords(succeeded(call, 'worker'));
  });

  it('ends with the last hand-back', () => {
    s.submit('a');
    s.submit('b');
    const [a, b] = s.claimAll();
    s.drain(a);
    s.when(handBack, a).thenRecords(claimEnded(a, 'handed-back'));
    s.after(5).when(handBack, b).thenRecords(claimEnded(b, 'handed-back'), quiesced(b));
    expect(s.pool.workers.get(a.workerId).drain).toMatchObject({
      handedBack: 2,
      unknownCount: 0,
      quiescedAt: START + 5,
    });
  });

  it.each([
    ['completes', completeRun, (claim) => [{ type: 'RunCompleted', ...claim }]],
    ['fails', failRun, (claim) => [{ type: 'RunFailed', ...claim, error: ERROR }]],
    ['is cancelled', cancelRun, (claim) => [claimEnded(claim, 'cancelled'), { type: 'RunCancelled', runId: 'run-1' }]],
  ])('ends when the last run %s', (_, rule, events) => {
    const claim = s.running();
    s.drain(claim);
    s.when(rule, { ...claim, error: ERROR }).thenRecords(...events(claim), quiesced(claim));
  });

  it('at its deadline marks open effects UNKNOWN, then ends the claim, and records QUIESCED last', () => {
    const claim = s.running();
    const { workerId } = claim;
    const calls = ['tool', 'browser', 'delivery'].map((kind) => s.intend(claim, { name: kind, kind }));
    s.drain(claim);
    s.after(20_000)
      .when(enforceDeadline, { workerId })
      .thenRecords(
        { type: 'DrainDeadlineReached', workerId },
        ...calls.map((call) => unknown(call, 'deadline')),
        claimEnded(claim, 'deadline'),
        quiesced(claim),
      );
    expect(s.pool.workers.get(workerId).drain).toMatchObject({ deadlineReached: true, unknownCount: 3 });
    expect(s.pool.runs.get('run-1')).toMatchObject({ state: 'WAITING', crashes: 0, failures: 0 });
    s.when(enforceDeadline, { workerId }).thenChangesNothing();
  });

  it('of no time at all reaches its deadline at once', () => {
    const claim = s.running();
    const { workerId } = claim;
    s.when(enforceDeadline, { workerId }).thenChangesNothing();
    s.when(drainWorker, { workerId, deadlineMs: 0 }).thenRecords(
      started(workerId, START),
      { type: 'DrainDeadlineReached', workerId },
      claimEnded(claim, 'deadline'),
      quiesced(claim),
    );
  });
});

describe('stopping', () => {
  it('is refused while the worker owns a run, and is safe to repeat', () => {
    const claim = s.running();
    const { workerId } = claim;
    s.drain(claim);
    s.when(stopWorker, { workerId }).thenRefused('WORKER_NOT_QUIESCED');
    s.given(handBack, claim);
    s.when(stopWorker, { workerId }).thenRecords({ type: 'WorkerStopped', workerId });
    s.forget();
    s.when(stopWorker, { workerId }).thenChangesNothing().andAnswers({ state: 'STOPPED', lost: false });
  });

  it('takes an idle worker through every state', () => {
    const workerId = s.worker();
    s.when(stopWorker, { workerId }).thenRecords(
      { type: 'DrainStarted', workerId, deadlineAt: START, by: 'worker' },
      quiesced({ workerId }),
      { type: 'WorkerStopped', workerId },
    );
  });
});

describe('the end of a lease', () => {
  it('makes open effects UNKNOWN, ends the claims and marks the worker lost', () => {
    const call = s.intend(s.running());
    const command = { workerId: call.workerId, reason: 'lease-expired' };
    expect(standingOf(s.pool, command, s.context).claims).toEqual([{ runId: 'run-1', token: 1 }]);
    s.when(loseWorker, command).thenRecords(unknown(call, 'worker-lost'), claimEnded(call, 'worker-lost'), {
      type: 'WorkerLost',
      ...command,
    });
    expect(standingOf(s.pool, command, s.context)).toEqual({ state: 'STOPPED', lost: true, claims: [] });
    s.when(loseWorker, command).thenChangesNothing();
    s.forget();
    s.when(loseWorker, command).thenChangesNothing();
  });

  it('never makes a draining worker QUIESCED', () => {
    const claim = s.running();
    const command = { workerId: claim.workerId, reason: 'disconnected' };
    s.drain(claim);
    s.when(loseWorker, command).thenRecords(claimEnded(claim, 'worker-lost'), { type: 'WorkerLost', ...command });
  });
});

describe('the four conditions', () => {
  const blocked = ({ workerId }) =>
    Object.entries(safeToStop(s.pool, workerId)).flatMap(([name, { safe }]) => (safe ? [] : [name]));

  it.each([
    ['tool', 'toolDispatch'],
    ['browser', 'browserSession'],
    ['delivery', 'outboundDelivery'],
  ])('a %s call blocks %s until it has an outcome or is UNKNOWN', (kind, condition) => {
    const claim = s.running();
    const call = s.intend(claim, { kind });
    expect(blocked(claim)).toEqual(['runExecution', condition]);
    expect(safeToStop(s.pool, claim.workerId)[condition].blockers).toEqual([
      { runId: 'run-1', key: call.key, name: 'refund', since: START },
    ]);
    s.report(call, 'unknown');
    expect(blocked(claim)).toEqual(['runExecution']);
    s.given(handBack, claim);
    expect(blocked(claim)).toEqual([]);
  });

  it('a browser lease blocks its own worker, and ends with the claim', () => {
    const claim = s.running();
    s.given(acquireSession, { ...claim, session: 'shop' });
    expect(blocked(claim)).toEqual(['runExecution', 'browserSession']);
    s.given(handBack, claim);
    expect(blocked(claim)).toEqual([]);
    expect(blocked(s.claim())).toEqual(['runExecution']);
  });
});
