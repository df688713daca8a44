import * as domain from '#domain';
import { BY_ADA, ERROR, lookup, outcome, payload, refund, resolution, Scenario } from './scenario.js';

function randomFrom(seed) {
  let state = Math.imul(seed, 0x9e3779b1) >>> 0;
  return () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

const POLICIES = [{}, { dedupWindowMs: 4000 }, { settleMs: 100 }, { maxAttempts: 2 }, { expiresAfterMs: 2000 }];

/**
 * Commands in a random order, stale ones included, against a provider whose requests can land at any time. Everyone
 * tells the truth about it, so any duplicate in `landed` is the rules' fault.
 */
export function randomHistory(seed, commands, afterEach = () => {}) {
  const random = randomFrom(seed);
  const pick = (list) => list[Math.floor(random() * list.length)];
  const recent = (list) => pick(list.slice(-6));
  const s = new Scenario();
  const [workers, runs, claims, calls] = [[s.worker()], [s.submit()], [], []];
  /** When each key took effect. */
  const landed = new Map();
  const run = (rule, command) => s.decide(rule, command).answer;
  const using = (list, action) => () => list.length > 0 && action(recent(list));
  const barRequests = ({ key }) => calls.forEach((it) => it.key === key && (it.fate ??= 'dropped'));

  function land(call) {
    if (call.fate) return;
    const { dedupWindowMs = 0 } = s.whole.effects.get(call.key).policy;
    // The promise to deduplicate is worth nothing unless requests end within their time.
    if (dedupWindowMs && s.now > call.at + 1000) return void (call.fate = 'dropped');
    call.fate = 'landed';
    const times = landed.get(call.key) ?? [];
    if (!times.some((time) => s.now < time + dedupWindowMs)) landed.set(call.key, [...times, s.now]);
  }

  function intend(claim) {
    const name = pick(['a', 'b', 'c']);
    const options = { name, type: `provider.${name}`, timeoutMs: 1000, ...pick(POLICIES) };
    if (random() < 0.01) options.inputDigest = 'changed';
    if (name === 'c') Object.assign(options, pick([{ kind: 'delivery' }, { kind: 'browser', session: 'shop' }]));
    const { key, attempt, dispatch } = run(domain.intendEffect, refund(claim, options)) ?? {};
    if (!dispatch || calls.some((it) => it.key === key && it.attempt === attempt)) return;
    calls.push({ ...claim, key, attempt, at: s.now });
  }

  function report(call) {
    if (random() < 0.4) land(call);
    if (random() < 0.3) return run(domain.reportOutcome, outcome(call, 'unknown'));
    call.fate ??= 'dropped';
    if (call.fate === 'landed')
      return run(domain.reportOutcome, outcome(call, 'succeeded', { providerId: `id-${call.key}` }));
    run(domain.reportOutcome, outcome(call, pick(['not-applied', 'not-applied', 'unsent', 'failed'])));
  }

  function reconcile() {
    const effect = pick([...s.pool.unknown]);
    if (!effect) return;
    const call = { key: effect.key, attempt: effect.attempts.length };
    const how = pick(['absent', 'inconclusive', undefined, 'sealed', 'settled', 'operator']);
    if (how === undefined || how === 'inconclusive') return run(domain.recordLookup, lookup(call, how));
    if (landed.has(call.key))
      return run(domain.recordLookup, lookup(call, 'succeeded', { providerId: `id-${call.key}` }));
    if (how === 'absent' || (how === 'settled' && !effect.policy.settleMs)) {
      return run(domain.recordLookup, lookup(call, 'absent', { attemptAgeMs: effect.policy.settleMs ? 1099 : 1e6 }));
    }
    barRequests(call);
    if (how === 'operator') return run(domain.resolveEffect, resolution(call, pick(['retry', 'failed'])));
    run(domain.recordLookup, lookup(call, how === 'sealed' ? how : 'absent', { attemptAgeMs: 1100 }));
  }

  function wait(claim) {
    const it = { kind: pick(['sleep', 'signal']), name: pick(['x', 'y']), timeoutMs: pick([undefined, 200]) };
    run(domain.beginWait, { ...claim, ...it });
    run(domain.handBack, { ...claim, waitingFor: [it] });
  }

  const submit = () =>
    runs.push(
      s.submit(`run-${runs.length + 1}`, {
        type: pick(['support', 'billing']),
        maxAttempts: 2,
        retryDelayMs: 100,
        concurrencyKey: pick([undefined, undefined, 'k']),
      }),
    );
  const register = () =>
    workers.push(
      s.worker({
        name: pick(['red', 'blue']),
        version: pick(['v1', 'v2']),
        runTypes: ['support', 'billing'],
        resumes: pick([undefined, undefined, []]),
      }),
    );
  const claim = (workerId) =>
    run(domain.claimRuns, { workerId, max: 2 })?.forEach(({ runId, token }) => claims.push({ runId, token, workerId }));

  const actions = [
    [4, submit],
    [4, register],
    [10, using(workers, claim)],
    [25, using(claims, intend)],
    [18, using(calls, report)],
    [4, using(calls, land)],
    [8, reconcile],
    [2, using(calls, (call) => run(domain.timeOutAttempt, call))],
    [2, using(claims, (it) => run(domain.recordStep, { ...it, name: pick(['p', 'q']), result: payload(s.now) }))],
    [1, using(claims, (it) => run(domain.saveCheckpoint, { ...it, data: payload(s.now), digest: `${s.now}` }))],
    [3, using(claims, (it) => run(pick([domain.acquireSession, domain.releaseSession]), { ...it, session: 'shop' }))],
    [
      6,
      using(claims, (it) => run(pick([domain.handBack, domain.completeRun, domain.failRun]), { ...it, error: ERROR })),
    ],
    [1, using(claims, wait)],
    [1, using(claims, (it) => run(domain.recordRejections, { ...it, count: 2 }))],
    [1, using(runs, (runId) => run(domain.sendSignal, { runId, name: pick(['x', 'y']), digest: pick(['1', '2']) }))],
    [4, using(runs, (runId) => run(pick([domain.wakeRun, domain.releaseRun]), { runId, ...BY_ADA }))],
    [1, using(runs, (runId) => run(domain.cancelRun, { runId }))],
    [1, using(workers, (workerId) => run(domain.drainWorker, { workerId, deadlineMs: 500 }))],
    [
      3,
      using(workers, (workerId) =>
        run(pick([domain.enforceDeadline, domain.stopWorker, domain.loseWorker]), {
          workerId,
          reason: 'lease-expired',
        }),
      ),
    ],
    [2, () => s.forget()],
    [1, () => random() < 0.1 && run(domain.restorePool, {})],
  ].flatMap(([weight, action]) => Array(weight).fill(action));

  for (let count = 0; count < commands; count++) {
    s.after(pick([0, 0, 10, 150]));
    pick(actions)();
    afterEach(s, landed);
  }
  return { s, landed };
}
