import {
  acquireSession,
  beginWait,
  cancelRun,
  claimRuns,
  completeRun,
  failRun,
  handBack,
  intendEffect,
  loseWorker,
  recordRejections,
  recordStep,
  releaseRun,
  releaseSession,
  saveCheckpoint,
  sendSignal,
  wakeRun,
} from '#domain';
import { BY_ADA, claimEnded, ERROR, held, payload, refund, Scenario, SIGNED } from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

const ids = (claims) => claims.map(({ runId }) => runId);

describe('claiming', () => {
  it('grants the oldest runs of its types, up to the number asked for, each with a greater token', () => {
    s.submit('other', { type: 'billing' });
    for (const runId of ['c', 'b', 'a']) s.submit(runId);
    const workerId = s.worker({ version: 'v1' });
    s.when(claimRuns, { workerId, max: 2 }).thenRecords(
      { type: 'RunClaimed', runId: 'c', token: 1, workerId, version: 'v1' },
      { type: 'RunClaimed', runId: 'b', token: 2, workerId, version: 'v1' },
    );
  });

  it('gives a run one owner', () => {
    s.running();
    expect(s.when(claimRuns, { workerId: s.worker() }).thenChangesNothing().answer).toEqual([]);
  });

  it.each([
    ['DRAINING', (claim) => s.drain(claim)],
    ['QUIESCED', (claim) => s.drain(claim, 0)],
    ['STOPPED', (claim) => s.lose(claim)],
  ])('is refused to a worker that is %s', (_, leave) => {
    const claim = s.running();
    s.submit('waiting');
    leave(claim);
    s.forget();
    s.when(claimRuns, { workerId: claim.workerId }).thenRefused('WORKER_NOT_ACCEPTING');
  });

  it('gives a repeat its first answer, even once the drain has begun', () => {
    s.submit('a');
    s.submit('b');
    const command = { workerId: s.worker(), requestId: 'request-1' };
    const first = s.given(claimRuns, command);
    s.when(claimRuns, command).thenChangesNothing().andAnswers(first);
    s.drain(command);
    s.when(claimRuns, command).thenChangesNothing().andAnswers(first);
  });

  it('hands the next owner all that the run has recorded', () => {
    const claim = s.running('run-1', { input: payload('ticket') });
    s.given(recordStep, { ...claim, name: 'plan', result: payload('refund it') });
    s.given(saveCheckpoint, { ...claim, data: payload(3), digest: '3' });
    s.report(s.intend(claim), 'succeeded', { result: payload('ok') });
    s.given(sendSignal, { runId: 'run-1', name: 'approval', value: payload(true), digest: 'yes' });
    s.given(handBack, claim);
    expect(s.given(claimRuns, { workerId: s.worker() })).toMatchObject([
      {
        token: 2,
        input: payload('ticket'),
        checkpoint: payload(3),
        failures: 0,
        steps: [{ name: 'plan', result: payload('refund it') }],
        effects: [{ name: 'refund', state: 'SUCCEEDED', result: payload('ok') }],
        waits: [{ name: 'approval', ended: 'signalled', value: payload(true) }],
      },
    ]);
  });
});

describe('handing back', () => {
  it('is refused while a call is in flight', () => {
    s.when(handBack, s.intend(s.running())).thenRefused('CALL_IN_FLIGHT');
  });

  it('is safe to repeat, and leaves the next claim alone', () => {
    const claim = s.running();
    s.when(handBack, claim).thenRecords(claimEnded(claim, 'handed-back'));
    s.claim();
    s.when(handBack, claim).thenChangesNothing();
  });

  it('is never a failed attempt, through ten deploys', () => {
    s.submit('run-1', { maxAttempts: 1 });
    for (let deploy = 0; deploy < 10; deploy++) s.given(handBack, s.claim());
    expect(s.pool.runs.get('run-1')).toMatchObject({ state: 'PENDING', failures: 0, crashes: 0 });
  });
});

describe('the fence', () => {
  const rules = [
    recordStep,
    saveCheckpoint,
    intendEffect,
    beginWait,
    acquireSession,
    releaseSession,
    handBack,
    completeRun,
    failRun,
  ];
  const command = (claim) => refund(claim, { kind: 'sleep', session: 'shop', digest: 'x', error: ERROR });

  it.each(rules)('%p refuses an ended token before, during and after the next claim, naming who held it', (rule) => {
    const old = s.running();
    const expectRefusal = () => expect(s.when(rule, command(old)).thenRefused('STALE_TOKEN').stale).toEqual(old);
    s.lose(old);
    expectRefusal();
    const next = s.claim();
    expectRefusal();
    s.given(completeRun, next);
    s.forget();
    expectRefusal();
  });

  it.each(rules)("%p refuses another run's token, and an unknown run", (rule) => {
    s.running('a');
    const { token } = s.running('b');
    s.when(rule, command({ runId: 'a', token })).thenRefused('STALE_TOKEN');
    s.when(rule, command({ runId: 'c', token })).thenRefused('RUN_NOT_FOUND');
  });

  it('names the holder of a token from long ago', () => {
    const old = s.running();
    s.drain(old, 0);
    for (let deploy = 0; deploy < 20; deploy++) s.given(handBack, s.claim());
    expect(s.when(completeRun, old).thenRefused('STALE_TOKEN').stale).toEqual(old);
  });

  it('counts rejections against the worker, even after it has stopped', () => {
    const old = s.running();
    s.lose(old);
    s.when(recordRejections, { ...old, count: 3 }).thenRecords({ type: 'StaleTokenRejected', ...old, count: 3 });
    expect(s.pool.workers.get(old.workerId).staleRejections).toBe(3);
  });
});

describe('versions', () => {
  it('a run is resumed only by its own version, one that lists it, or one that lists none', () => {
    s.submit();
    s.given(handBack, s.claim(s.worker({ version: 'v1' })));
    expect(s.claimAll(s.worker({ version: 'v3', resumes: ['v2'] }))).toEqual([]);
    for (const options of [{ version: 'v2', resumes: ['v1'] }, { version: 'v9' }, { version: 'v1', resumes: [] }]) {
      s.given(handBack, s.claim(s.worker(options)));
    }
    expect(s.pool.runs.get('run-1').version).toBe('v1');
  });

  it('a stranded run does not hold up newer ones', () => {
    s.submit('old');
    s.given(handBack, s.claim(s.worker({ version: 'v1' })));
    s.submit('new');
    expect(ids(s.claimAll(s.worker({ version: 'v2', resumes: [] })))).toEqual(['new']);
  });
});

describe('concurrency keys', () => {
  beforeEach(() => {
    for (const runId of ['a1', 'a2', 'b1', 'a3']) s.submit(runId, { concurrencyKey: runId[0] });
  });

  it('let one run of a key go at a time, in order, and it keeps its turn while it waits', () => {
    const [a1, ...others] = s.claimAll();
    expect(ids([a1, ...others])).toEqual(['a1', 'b1']);
    s.given(handBack, { ...a1, resumeAfterMs: 10 });
    expect(s.claimAll()).toEqual([]);
    s.after(10).given(wakeRun, a1);
    s.given(completeRun, s.claim());
    expect(ids(s.claimAll())).toEqual(['a2']);
  });

  it('skip a run that was cancelled in the line', () => {
    const [a1] = s.claimAll();
    s.given(cancelRun, { runId: 'a2' });
    expect(s.claimAll()).toEqual([]);
    s.given(failRun, { ...a1, error: ERROR });
    expect(ids(s.claimAll())).toEqual(['a3']);
  });
});

describe('quarantine', () => {
  /** One worker after another claims all that it can, and dies if that includes poison. */
  function serve(workers) {
    for (let count = 0; count < workers; count++) {
      const claims = s.claimAll();
      if (claims.some(({ runId }) => runId.startsWith('poison'))) s.lose(claims[0]);
    }
  }

  it('holds a run that keeps killing workers, until an operator releases it', () => {
    s.submit('poison');
    serve(4);
    const claim = s.claim();
    const command = { workerId: claim.workerId, reason: 'lease-expired' };
    s.when(loseWorker, command).thenRecords(claimEnded(claim, 'worker-lost'), held(claim, 'quarantined'), {
      type: 'WorkerLost',
      ...command,
    });
    expect(s.claimAll()).toEqual([]);
    const release = { runId: 'poison', ...BY_ADA };
    s.when(releaseRun, release)
      .thenRecords({ type: 'RunReleased', runId: 'poison', ...SIGNED })
      .andAnswers({ state: 'PENDING' });
    s.when(releaseRun, release).thenChangesNothing();
  });

  it('spares the runs that only shared a worker with it', () => {
    for (const runId of ['before', 'poison', 'after']) s.submit(runId);
    serve(10);
    expect(['before', 'poison', 'after'].map((runId) => s.stateOf(runId))).toEqual([
      'RUNNING',
      'QUARANTINED',
      'RUNNING',
    ]);
  });

  it('spares a slow run while one poisonous run after another joins it', () => {
    s.submit('slow');
    for (let count = 0; count < 5; count++) {
      s.submit(`poison-${count}`);
      serve(1);
    }
    expect(s.stateOf('slow')).not.toBe('QUARANTINED');
  });

  it('spares a run that makes progress between crashes', () => {
    s.submit();
    for (let crash = 0; crash < 10; crash++) {
      const claim = s.claim();
      s.given(recordStep, { ...claim, name: `step-${crash}` });
      s.lose(claim);
    }
    expect(s.stateOf()).toBe('PENDING');
  });
});
