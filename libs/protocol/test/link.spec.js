import { jest } from '@jest/globals';
import { HandbackError, Link, PING } from '#protocol';
import { systemRuntime } from '#runtime';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

function linkTo(serve) {
  const listeners = [];
  const dial = (_address, listener) => {
    listeners.push(listener);
    return { send: (batch) => serve(JSON.parse(batch), listener), close() {} };
  };
  const runtime = { ...systemRuntime, soon: (action) => void setTimeout(action) };
  return { listeners, link: new Link({ addresses: ['here:1'], dial, runtime, idleMs: Infinity }) };
}

it('waits longer and longer for a reply that is slow to arrive, although smaller ones get through first', async () => {
  const { link, listeners } = linkTo((calls, { onBatch }) => {
    for (const [id, method] of calls)
      setTimeout(onBatch, method === 'ClaimRuns' ? 7000 : 0, JSON.stringify([[id, {}]]));
  });
  const answered = jest.fn();
  void link.call('ClaimRuns', {}).then(answered);
  for (let second = 0; second < 60 && answered.mock.calls.length === 0; second++) {
    const dials = listeners.length;
    await jest.advanceTimersByTimeAsync(1000);
    if (listeners.length > dials) void link.call('Heartbeat', {});
  }
  expect(answered).toHaveBeenCalled();
});

it('fails calls when the stream is refused from the start, and dials again if it has been served before', async () => {
  let isRefusing = true;
  const { link } = linkTo((calls, { onBatch, onClose }) => {
    if (isRefusing) onClose('404', new HandbackError('NOT_A_CONTROL_PLANE', 'No such service.'));
    else onBatch(calls.length === 0 ? PING : JSON.stringify(calls.map(([id]) => [id, 'answer'])));
  });
  const outcomes = [];
  const call = async () => {
    void link
      .call('GetRun', {})
      .catch(({ code }) => code)
      .then((outcome) => outcomes.push(outcome));
    await jest.advanceTimersByTimeAsync(1000);
  };
  await call();
  isRefusing = false;
  await call();
  isRefusing = true;
  await call();
  isRefusing = false;
  await jest.advanceTimersByTimeAsync(1000);
  expect(outcomes).toEqual(['NOT_A_CONTROL_PLANE', 'answer', 'answer']);
});
