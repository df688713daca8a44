import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { anyEsdb } from '../support/esdb.js';
import { runHandback, tempDir } from '../support/processes.js';
import { describeWith, describeWithEsdb } from '../support/programs.js';

const SLOW = { timeoutMs: 280_000 };
const [P, NA] = ['passed', 'not-applicable'];

async function drill(...args) {
  const { code, stdout, stderr } = await runHandback(['drill', '--json', ...args], SLOW);
  if (stdout === '') throw new Error(stderr);
  const report = JSON.parse(stdout);
  const grid = Object.fromEntries(report.boundaries.map(({ name, checks }) => [name, checks.map((it) => it.status)]));
  return { code, report, grid };
}

const WITHOUT_BROWSER = {
  'after-claim': [P, P, NA, NA, NA],
  'after-intent': [P, P, P, P, P],
  'after-dispatch': [P, P, P, P, P],
  'after-drain-deadline': [P, P, P, P, P],
};

describeWith('chromium', 'the built-in drill', () => {
  it('passes at all five boundaries, the fourth in Chromium', async () => {
    const junit = join(tempDir(), 'reports', 'drill.xml');
    const { code, report, grid } = await drill('--junit', junit);

    expect(grid).toEqual({ ...WITHOUT_BROWSER, 'after-browser-mutation': [P, P, P, P, NA] });
    expect(report).toMatchObject({ ok: true, log: { status: P } });
    expect(code).toBe(0);
    expect(report.boundaries[3].checks[2].cases).toMatchObject([
      { pass: 'kill', evidence: expect.stringContaining('The provider counts 1 booking.') },
      { pass: 'freeze', evidence: expect.stringContaining('The provider counts 1 booking.') },
    ]);
    const xml = readFileSync(junit, 'utf8');
    expect(xml).toContain('<testsuite name="after-claim" tests="10" failures="0" skipped="6">');
    expect(xml).toContain('<testcase classname="after-intent" name="fenced: freeze at &quot;charge&quot;">');
  }, 300_000);
});

describeWithEsdb('the built-in drill on EventStoreDB', () => {
  it('passes, and shows a boundary that needs a missing browser as skipped', async () => {
    const esdb = await anyEsdb();
    try {
      const { code, grid } = await drill('--store', esdb.url, '--chromium', join(tempDir(), 'no-browser'));
      expect(grid).toEqual({ ...WITHOUT_BROWSER, 'after-browser-mutation': Array(5).fill('skipped') });
      expect(code).toBe(0);
    } finally {
      await esdb.stop();
    }
  }, 300_000);
});
