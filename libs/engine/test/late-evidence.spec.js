import { completeRun, intendEffect, reportOutcome } from '#domain';
import { Installation, newIntent } from './installation.js';

it('records a late report once, though its effect has left the pool and the projections lag', async () => {
  const site = new Installation({ shared: false });
  const replica = await site.startWriter();
  const claim = await replica.claimNew(await replica.register(), 'run');
  const { key } = await replica.ask(intendEffect, newIntent(claim));
  const report = (status) => replica.ask(reportOutcome, { key, token: claim.token, attempt: 1, status });
  await report('failed');
  await replica.ask(completeRun, claim);
  await site.time.until(() => !replica.writer.pool.effects.has(key));

  replica.disk.projections().pause();
  await report('succeeded');
  const { length } = site.events();
  await report('succeeded');
  replica.disk.projections().resume();
  await site.time.advance(200);
  await report('succeeded');

  expect(site.events()).toHaveLength(length);
  expect(site.events('ConflictRecorded')).toHaveLength(1);
});
