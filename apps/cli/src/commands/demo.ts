import type { Command } from 'commander';
import { withPrivateStore } from '../demo/private-store.js';
import { describeReport } from '../demo/report.js';
import { EXIT } from '../exit.js';
import { examples } from '../help.js';
import { print, printJson } from '../output.js';
import { notBlank } from '../parse.js';

interface Options {
  store?: string;
  json?: boolean;
}

export function demo(program: Command): void {
  program
    .command('demo')
    .summary('watch a rolling deploy survive a missed deadline and a SIGKILL')
    .description(
      'Roll workers from v1 to v2 under load, with one clean drain, one that misses its deadline and one SIGKILL. ' +
        'Then count effects at a stand-in provider that is not idempotent, and exit with 1 on any duplicate or ' +
        'missing one. It uses free ports and a temporary folder, and ignores HANDBACK_* variables.',
    )
    .option(
      '--store <path|esdb://…>',
      'a new SQLite file to keep, or an EventStoreDB to use under a random namespace',
      notBlank,
    )
    .option('--json', 'print the report as JSON, for programs')
    .addHelpText('after', examples('handback demo', "handback demo --store 'esdb://127.0.0.1:2113?tls=false'"))
    .action(run);
}

async function run(options: Options): Promise<void> {
  const { rollOut } = await import('../demo/rollout.js');
  await withPrivateStore('demo', options.store, async (store, signal) => {
    const { namespace, ...report } = await rollOut(store, signal);
    if (options.json) printJson(report);
    else print(describeReport(report));
    if (!report.passed) process.exitCode = EXIT.error;
    return namespace;
  });
}
