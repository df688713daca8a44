import { Option, type Command } from 'commander';
import { Names } from '#forensics';
import { apiCommand, limitOption, type ApiOptions } from './api-options.js';
import type { Api } from './api.js';
import { parseTime } from './duration.js';
import { CliError } from './exit.js';
import { note, print, printJson } from './output.js';
import { notBlank } from './parse.js';
import { plural, shellWord } from './text.js';

// What the commands that look into the past have in common.

export interface PageOptions extends ApiOptions {
  limit: number;
  after?: string;
}

export interface Page<Item> {
  items: Item[];
  more: boolean;
  /** For `--after`. */
  next?: string;
}

const PAGE_SIZE = 1000;
const IDS_SHOWN = 10;

export const pagedCommand = (program: Command, name: string): Command =>
  apiCommand(program, name)
    .addOption(limitOption())
    .option('--after <cursor>', 'go on from where an earlier list stopped', notBlank);

export const timeOption = (flag: string, description: string): Option =>
  new Option(`${flag} <time>`, `${description}: 2030-01-31T12:00:00Z, or 2h for that long ago`).argParser(parseTime);

export const workerOption = (description: string): Option =>
  new Option('--worker <worker>', `${description}, by id or name`).argParser(notBlank);

/** It asks for no more than the limit, so that the last cursor is exactly where the list stops. */
export async function pageOf<Item>(
  { limit, after }: PageOptions,
  ask: (paging: { after?: string; limit: number }) => Promise<{ items: Item[]; next?: string }>,
): Promise<Page<Item>> {
  const items: Item[] = [];
  do {
    const page = await ask({ after, limit: Math.min(limit - items.length, PAGE_SIZE) });
    items.push(...page.items);
    after = page.next;
  } while (after !== undefined && items.length < limit);
  return { items, more: after !== undefined, next: after };
}

export async function printPage<Item>(
  page: Page<Item>,
  { json, pool }: ApiOptions,
  what: string,
  linesOf: (items: Item[]) => string[] | Promise<string[]>,
): Promise<void> {
  if (json) return printJson(page);
  print(page.items.length > 0 ? await linesOf(page.items) : `No ${what} in pool ${pool}.`);
  if (page.next !== undefined) note(`There are more. Raise --limit, or go on with --after ${shellWord(page.next)}`);
}

export const isNotFound = (error: unknown): boolean => error instanceof CliError && error.code.endsWith('_NOT_FOUND');

/** The id of the worker with this id, or of the only one with this name, stopped ones included. */
export async function workerIdOf(api: Api, idOrName: string): Promise<string> {
  try {
    return (await api.call('GetWorker', { workerId: idOrName })).workerId;
  } catch (error) {
    if (!isNotFound(error)) throw error;
  }
  const { items } = await api.list('ListWorkers', { name: idOrName });
  if (items.length > 0) return onlyWorker(idOrName, items);
  const advice = 'See "handback workers --all", and check --pool.';
  throw new CliError('WORKER_NOT_FOUND', `No worker has the id or the name "${idOrName}". ${advice}`);
}

/** `named` is newest first. */
export function onlyWorker(name: string, named: { workerId: string }[]): string {
  if (named.length === 1) return named[0]!.workerId;
  const ids = named.slice(0, IDS_SHOWN).map(({ workerId }) => workerId);
  throw new CliError(
    'AMBIGUOUS_WORKER',
    `${plural(named.length, 'worker')} have been named "${name}". Give an id. The newest are: ${ids.join(', ')}.`,
  );
}

/** A mistyped run or worker is an error, where an empty list would say that nothing happened. */
export async function filterOf(api: Api, { run, worker }: { run?: string; worker?: string }) {
  if (run !== undefined) await api.call('GetRun', { runId: run });
  return { runId: run, workerId: worker === undefined ? undefined : await workerIdOf(api, worker) };
}

/** The names and versions of the workers that a list mentions. Each is asked for once. */
export class Roster {
  readonly names = new Names(true);
  private readonly known = new Map<string, { name: string; version?: string } | undefined>();

  constructor(private readonly api: Api) {}

  async meet(items: object[]): Promise<this> {
    for (const { workerId } of items as { workerId?: string }[]) {
      if (workerId === undefined || this.known.has(workerId)) continue;
      const worker = await this.api.call('GetWorker', { workerId }).catch((error: unknown) => {
        if (!isNotFound(error)) throw error;
      });
      this.known.set(workerId, worker ? { name: worker.name, version: worker.version } : undefined);
      if (worker) this.names.addWorker(worker);
    }
    return this;
  }

  /** For `table`. */
  readonly columns = {
    WORKER: ({ workerId }: { workerId?: string }) => workerId,
    NAME: ({ workerId = '' }: { workerId?: string }) => this.known.get(workerId)?.name,
    VERSION: ({ workerId = '' }: { workerId?: string }) => this.known.get(workerId)?.version,
  };
}
