import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import type { Command } from 'commander';
import { describeReport } from '../demo/report.js';
import { CliError, EXIT, usageError } from '../exit.js';
import { examples } from '../help.js';
import { note, print, printJson } from '../output.js';
import { notBlank } from '../parse.js';
import { stopSignal } from '../signals.js';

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
  const signal = stopSignal(['SIGTERM', 'SIGINT', 'SIGHUP']);
  const { embeddedPath, isEsdb } = await import('#event-log');
  const isAddress = options.store !== undefined && isEsdb(options.store);
  const store = options.store && (isAddress ? options.store : mustBeNew(embeddedPath({ ...options, dataDir: '.' })));
  const { rollOut } = await import('../demo/rollout.js');
  const { namespace, ...report } = await rollOut(store, signal).catch((error: unknown) => {
    if (!signal.aborted) throw error;
    const status = 128 + constants.signals[signal.reason as NodeJS.Signals];
    throw new CliError('INTERRUPTED', 'The demo was stopped, and has cleaned up.', status);
  });

  if (options.json) printJson(report);
  else print(describeReport(report));
  if (store)
    note(
      isAddress ? `Its events stay in the store, under the namespace ${namespace}.` : `Its events stay in ${store}.`,
    );
  if (!report.passed) process.exitCode = EXIT.error;
}

function mustBeNew(path: string): string {
  if (existsSync(path)) throw usageError(`${path} exists, and the demo adds to no store. Give --store a new file.`);
  return path;
}
