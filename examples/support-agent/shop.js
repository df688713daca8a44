// A stand-in for a shop's orders, payments and mail. What it does is appended to files, so it outlives any worker.
import { randomUUID } from 'node:crypto';
import { appendFile, mkdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const { SHOP_DIR = join(import.meta.dirname, '.shop'), SHOP_LATENCY_MS = 300 } = process.env;
await mkdir(SHOP_DIR, { recursive: true });

export const ORDERS = new Map([
  ['A-17', { orderId: 'A-17', item: 'Teapot', cents: 2400, email: 'ada@example.com' }],
  ['B-42', { orderId: 'B-42', item: 'Espresso machine', cents: 64_000, email: 'bo@example.com' }],
]);

function service(file) {
  const path = join(SHOP_DIR, file);
  return {
    async find(key) {
      const lines = (await readFile(path, { encoding: 'utf8', flag: 'a+' })).split('\n').filter(Boolean);
      return lines.map((line) => JSON.parse(line)).find((record) => record.key === key);
    },
    async add(key, fields) {
      const record = { id: randomUUID(), key, ...fields };
      await appendFile(path, `${JSON.stringify(record)}\n`);
      // It has happened, and the worker does not know yet.
      await sleep(Number(SHOP_LATENCY_MS));
      return record;
    },
  };
}

const refunds = service('refunds.jsonl');

/** Drops repeats of a key, as payment providers do. */
export const payments = {
  find: refunds.find,
  refund: async (key, fields) => (await refunds.find(key)) ?? refunds.add(key, fields),
};

const outbox = service('mail.jsonl');

/** Sends whatever it is given, as most mail services do. The key is only a label to search by. */
export const mail = { find: outbox.find, send: outbox.add };
