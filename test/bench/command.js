// What the benchmarks share as commands: their options, their report and their end.
import { Command, InvalidArgumentError } from 'commander';
import { cleanUp } from '../support/processes.js';
import { machine } from './figures.js';

export const benchmark = (description) =>
  new Command().description(description).option('--json', 'print JSON instead of tables');

export function count(text) {
  if (/^[1-9]\d*$/.test(text)) return Number(text);
  throw new InvalidArgumentError('Give a whole number above 0.');
}

export const someOf = (names) => (text) => {
  const chosen = text.split(',');
  if (chosen.every((name) => names.includes(name))) return chosen;
  throw new InvalidArgumentError(`Choose from: ${names.join(', ')}.`);
};

/** A row of the `targets` table. */
export const target = (what, measured, wanted, isMet) => ({ what, measured, wanted, isMet });

/**
 * Prints the tables that `measure` resolves with, and cleans up. A missed target is only reported, since it depends
 * on the machine. The command fails when `measure` throws, as it does if an effect is miscounted.
 */
export async function report({ json }, measure) {
  try {
    const tables = Object.entries(await measure()).filter(([, rows]) => rows.length > 0);
    if (json) return console.log(JSON.stringify({ machine: machine(), ...Object.fromEntries(tables) }, null, 2));
    console.log(machine());
    for (const [title, rows] of tables) {
      console.log(`\n${title}`);
      console.table(rows);
    }
  } finally {
    await cleanUp();
  }
}
