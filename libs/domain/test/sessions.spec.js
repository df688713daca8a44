import { acquireSession, cancelRun, intendEffect, releaseSession } from '#domain';
import { refund, Scenario } from './scenario.js';

let s;
beforeEach(() => {
  s = new Scenario();
});

const session = 'shop';
const click = { kind: 'browser', session };
const on = ({ runId, token }) => ({ runId, token, session });

describe('a browser session', () => {
  it('is leased once to one run, until that releases it', () => {
    const [a, b] = [on(s.running('a')), on(s.running('b'))];
    s.when(acquireSession, a)
      .thenRecords({ type: 'SessionAcquired', ...a })
      .andAnswers({ adopted: false });
    s.when(acquireSession, a).thenChangesNothing().andAnswers({ adopted: false });
    s.when(acquireSession, b).thenRefused('SESSION_BUSY');
    s.when(releaseSession, b).thenChangesNothing();
    s.when(releaseSession, a).thenRecords({ type: 'SessionReleased', ...a });
    s.when(releaseSession, a).thenChangesNothing();
    s.when(acquireSession, b).thenRecords({ type: 'SessionAcquired', ...b });
  });

  it('is not leased to a draining worker', () => {
    const claim = s.running();
    s.drain(claim);
    s.when(acquireSession, on(claim)).thenRefused('WORKER_NOT_ACCEPTING');
  });

  it('takes one mutation at a time, and is not released during one', () => {
    const claim = s.running();
    s.when(intendEffect, refund(claim, click)).thenRefused('SESSION_NOT_HELD');
    s.given(acquireSession, on(claim));
    const call = s.intend(claim, click);
    s.when(intendEffect, refund(claim, { ...click, name: 'next' })).thenRefused('SESSION_BUSY');
    s.when(releaseSession, on(claim)).thenRefused('SESSION_BUSY');
    s.report(call, 'succeeded');
    expect(s.intend(claim, { ...click, name: 'next' }).attempt).toBe(1);
  });

  it('must be adopted by the next owner before any mutation, a retry included', () => {
    const claim = s.running();
    s.given(acquireSession, on(claim));
    s.report(s.intend(claim, click), 'not-applied');
    s.lose(claim);
    const next = on(s.claim());
    s.when(intendEffect, refund(next, { session: undefined })).thenRefused('SESSION_NOT_HELD');
    s.when(acquireSession, next)
      .thenRecords({ type: 'SessionAcquired', ...next })
      .andAnswers({ adopted: true });
  });

  it('with an UNKNOWN mutation goes to no other run until that is reconciled, even if its own has ended', () => {
    const claim = s.running('a');
    s.given(acquireSession, on(claim));
    const call = s.intend(claim, click);
    s.given(cancelRun, claim);
    const other = on(s.running('b'));
    s.when(acquireSession, other).thenRefused('SESSION_BUSY');
    s.look(call, 'succeeded');
    s.when(acquireSession, other).thenRecords({ type: 'SessionAcquired', ...other });
  });
});
