import { decide, holdUnreadableRun } from '#domain';
import { Scenario } from './scenario.js';

const hold = (scenario, { runId, token }) =>
  decide(scenario.pool, holdUnreadableRun, { runId, token, cause: 'Gone.' }, { ...scenario.context, actor: 'other' });

it("holds the run and ends its claim, though the worker is another actor's", () => {
  const scenario = new Scenario();
  expect(hold(scenario, scenario.running()).events).toMatchObject([
    { type: 'RunHeld', reason: 'unreadable' },
    { type: 'ClaimEnded', reason: 'handed-back' },
  ]);
});

it('leaves a claim that has a call in flight to its worker', () => {
  const scenario = new Scenario();
  expect(hold(scenario, scenario.intend(scenario.running())).events).toMatchObject([{ type: 'RunHeld' }]);
});
