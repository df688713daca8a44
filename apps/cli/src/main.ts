#!/usr/bin/env node
import { createRequire } from 'node:module';
import { Command } from 'commander';
import { serve } from './commands/serve.js';
import { exitOnError } from './exit.js';

// A command's file is loaded on every start, so it imports Nest, the drivers and the SDKs only inside its action.
const COMMANDS = [serve];

// Compose files and unit files pass a variable that has no value as an empty one.
for (const [name, value] of Object.entries(process.env)) {
  if (name.startsWith('HANDBACK_') && value === '') delete process.env[name];
}

// A reader such as `head` may leave early. The command goes on, so that its work and its exit status are the same.
for (const stream of [process.stdout, process.stderr]) {
  stream.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code !== 'EPIPE') exitOnError(error);
  });
}

const { version, description } = createRequire(import.meta.url)('handback/package.json') as Record<string, string>;
const program = new Command('handback')
  .description(`${description}.`)
  .version(version!)
  .configureOutput({ outputError: () => {} })
  .exitOverride();
for (const addTo of COMMANDS) addTo(program);

let path = 'handback';
program.hook('preSubcommand', (_, command) => void (path += ` ${command.name()}`));
await program.parseAsync().catch((error: unknown) => exitOnError(error, path));
