import { jest } from '@jest/globals';
import { systemRuntime } from '#runtime';
import { settingsOf, WorkerCore } from '#worker/core';

beforeEach(() => jest.useFakeTimers());
afterEach(() => jest.useRealTimers());

it('hands back a claim that was granted to a late repeat of an old poll, once the open poll has ended', async () => {
  const stray = { runId: 'unheard', token: 7 };
  const handedBack = [];
  const answers = {
    RegisterWorker: () => ({ workerId: 'w', leaseMs: 3000 }),
    Heartbeat: () => ({ state: 'ACCEPTING', lost: false, claims: handedBack.length > 0 ? [] : [stray] }),
    ClaimRuns: ({ waitMs }) => new Promise((resolve) => setTimeout(resolve, waitMs, { claims: [] })),
    HandBack: (claim) => handedBack.push(claim),
  };
  const link = { call: async (method, request) => answers[method](request) };
  void new WorkerCore(settingsOf({ runs: { job() {} } }), link, systemRuntime).run();

  await jest.advanceTimersByTimeAsync(10_000);
  expect(handedBack).toEqual([]);
  await jest.advanceTimersByTimeAsync(15_000);
  expect(handedBack).toEqual([stray]);
});
