import { grantPermit, intendEffect, reportOutcome } from '#domain';
import { Installation, newIntent } from './installation.js';

let site, replica, presented;
beforeEach(async () => {
  site = new Installation({ shared: false });
  replica = await site.startWriter();
  const claim = await replica.claimNew(await replica.register(), 'run');
  const { key } = await replica.ask(intendEffect, newIntent(claim, { gateway: 'payments' }));
  presented = { key, attempt: 1, token: claim.token };
});

const askForPermit = (permitId) => replica.ask(grantPermit, { ...presented, provider: 'payments', permitId });

describe('a permit', () => {
  it("is granted to an attempt's first request alone", async () => {
    const answers = [await askForPermit('first'), await askForPermit('second'), await askForPermit('first')];
    expect(answers.map(({ granted }) => granted)).toEqual([true, false, true]);
    expect(site.events('PermitGranted')).toHaveLength(1);
  });

  it('is refused once the attempt is closed, though its claim lives and it has time left', async () => {
    await replica.ask(reportOutcome, { ...presented, status: 'unknown' });
    expect(site.events('EffectRetryable')).toMatchObject([{ grounds: ['sealed'] }]);
    await expect(askForPermit('late')).rejects.toMatchObject({ code: 'ATTEMPT_CLOSED' });
  });
});
