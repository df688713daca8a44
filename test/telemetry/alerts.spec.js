import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { ROOT, tempDir } from '../support/processes.js';
import { describeWith } from '../support/programs.js';

const RULES = join(ROOT, 'deploy/prometheus/alerts.yaml');
const alerts = parse(readFileSync(RULES, 'utf8')).groups.flatMap(({ rules }) => rules.map(({ alert }) => alert));

// Samples are 15 s apart, in promtool's notation: `1x3` is four samples of 1, and `_x4` four missed ones.
const on = (replica, metric, labels, values) => ({
  series: `${metric}{job="handback",instance="${replica}",${labels}}`,
  values,
});
/** Replica a dies after `samples`, and b has the pool half a minute later. */
const takenOver = (metric, labels, value, samples, later = `${value}x400`) => [
  on('a', metric, `pool="p",${labels}`, `${value}x${samples - 1} stale`),
  on('b', metric, `pool="p",${labels}`, `_x${samples + 2} ${later}`),
];
const troubleAt = (trouble, seconds) =>
  takenOver('handback_last_drain_trouble_timestamp_seconds', `trouble="${trouble}"`, seconds, 8);

/** How many times each alert fires, at which times. */
const STORIES = {
  HandbackEffectUnknownTooLong: {
    series: [
      on('a', 'handback_oldest_unknown_age_seconds', 'pool="p"', '0+15x63 stale'),
      on('b', 'handback_oldest_unknown_age_seconds', 'pool="p"', '_x66 990+15x13 0x20'),
    ],
    firing: { '14m': 0, '15m30s': 1, '16m15s': 1, '16m30s': 1, '19m': 1, '22m': 0 },
  },
  HandbackConflict: {
    series: [
      ...takenOver('handback_attention_items', 'reason="conflict"', 1, 8, '1x9 0x20'),
      on('b', 'handback_attention_items', 'pool="p",reason="no-lookup"', '5x40'),
    ],
    firing: { '15s': 1, '2m15s': 1, '2m30s': 1, '7m': 0 },
  },
  HandbackRunHeld: {
    series: [
      ...takenOver('handback_runs', 'state="QUARANTINED"', 1, 8, '1x9 0x20'),
      on('b', 'handback_runs', 'pool="p",state="WAITING"', '5x40'),
    ],
    firing: { '2m15s': 1, '7m': 0 },
  },
  HandbackFenceAcceptedOldToken: { series: troubleAt('fence-accepted', 1), firing: { '2m15s': 1, '59m': 1, '61m': 0 } },
  HandbackDrainMissedDeadline: { series: troubleAt('deadline-missed', 1), firing: { '2m15s': 1, '29m': 1, '31m': 0 } },
  HandbackWorkerLostWhileDraining: {
    // Only the replica that took over was ever scraped with it.
    series: takenOver(
      'handback_last_drain_trouble_timestamp_seconds',
      'trouble="lost-while-draining"',
      0,
      140,
      '2100x200',
    ),
    firing: { '34m': 0, '36m': 1, '66m': 0 },
  },
  HandbackDown: {
    // A restart of a minute, then not ready, then gone.
    series: [on('a', 'handback_ready', '', '1x3 stale _x3 1x3 0x11 stale')],
    firing: { '1m45s': 0, '4m': 0, '5m30s': 1, '9m': 1 },
  },
  HandbackPoolHasNoWriter: {
    series: [
      on('a', 'handback_pool_writable', 'pool="p"', '1x7 stale'),
      on('b', 'handback_pool_writable', 'pool="p"', '0x9 1x9 0x20'),
    ],
    firing: { '1m45s': 0, '2m15s': 0, '4m': 0, '7m30s': 1 },
  },
  HandbackWorkNobodyCanTake: {
    series: [
      ...takenOver('handback_attention_items', 'reason="no-worker"', 3, 12),
      // The gap between two workers in a deploy.
      on('b', 'handback_attention_items', 'pool="q",reason="no-worker"', '9x7 0x40'),
    ],
    firing: { '4m': 0, '5m15s': 1 },
  },
  HandbackPoolNearlyFull: {
    series: [
      ...takenOver('handback_runs', 'state="PENDING"', 50, 12),
      ...takenOver('handback_runs', 'state="WAITING"', 40, 12, '40x15 0x40'),
      ...takenOver('handback_max_live_runs', '', 100, 12),
    ],
    firing: { '4m': 0, '5m30s': 1, '10m': 0 },
  },
  HandbackWebhookFailing: {
    // The counters start over at 10 minutes.
    series: [
      on('a', 'handback_webhook_requests_total', 'result="failed"', '0+1x39 0+1x39 39x40'),
      on('a', 'handback_webhook_requests_total', 'result="delivered"', '0x79 1x40'),
    ],
    firing: { '14m': 0, '16m': 1, '21m': 0 },
  },
};

describeWith('promtool', 'the alert rules', () => {
  const promtool = (...args) =>
    promisify(execFile)('promtool', args).then(
      ({ stdout }) => stdout,
      ({ stdout, stderr }) => stdout + stderr,
    );

  it('are valid', async () => {
    expect(await promtool('check', 'rules', '--lint-fatal', RULES)).toContain(`SUCCESS: ${alerts.length} rules found`);
  });

  it('each fire once when they should, through a restart or a takeover, and resolve', async () => {
    expect(Object.keys(STORIES)).toEqual(alerts);
    const tests = Object.entries(STORIES).map(([name, { series, firing }]) => ({
      name,
      interval: '15s',
      input_series: series,
      promql_expr_test: Object.entries(firing).map(([time, count]) => ({
        expr: `count(ALERTS{alertname="${name}",alertstate="firing"}) or vector(0)`,
        eval_time: time,
        exp_samples: [{ labels: '{}', value: count }],
      })),
    }));
    const file = join(tempDir(), 'alerts.test.json');
    writeFileSync(file, JSON.stringify({ rule_files: [RULES], evaluation_interval: '15s', tests }));

    expect(await promtool('test', 'rules', file)).toMatch(/^\s*SUCCESS\s*$/m);
  });
});
