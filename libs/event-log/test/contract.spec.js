import { randomUUID } from 'node:crypto';
import { LogUnavailable, MAX_APPEND_BYTES, MAX_APPEND_EVENTS, RevisionConflict } from '#event-log';
import { anyEsdb } from '../../../test/support/esdb.js';
import { FaultyLog } from '../../../test/support/faulty-log.js';
import { MemoryLog } from '../../../test/support/memory-log.js';
import { describeWithEsdb } from '../../../test/support/programs.js';
import { event, events, follower, newNamespace, open, pagesOf, readAll } from './helpers.js';

describe('the SQLite log', () => contract(() => open({})));
describe('the in-memory log', () => contract(() => new MemoryLog()));
describe('the fault-injecting log, with no fault', () => contract(() => new FaultyLog(new MemoryLog())));
describeWithEsdb('the EventStoreDB log', () => {
  let server;
  beforeAll(async () => (server = await anyEsdb()));
  afterAll(() => server?.stop());
  contract(() => open({ store: server.url, namespace: newNamespace() }));
});

const bytesOf = (lines) => Buffer.byteLength(lines.join(''));
const padTo = (bytes, fields) =>
  event({ ...fields, pad: 'x'.repeat(bytes - bytesOf([event({ ...fields, pad: '' })])) });

function contract(openLog) {
  let log;
  beforeEach(async () => (log = await openLog()));

  async function given(stream, ...batches) {
    let from = 0;
    for (const batch of batches) {
      await log.append(stream, from, batch);
      from += batch.length;
    }
    return batches.flat();
  }

  describe('append', () => {
    it('keeps each stream in order and apart from the others', async () => {
      const a = await given('a', events(2), events(3));
      const b = await given('a-b', events(1));
      expect([await readAll(log, 'a'), await readAll(log, 'a-b')]).toEqual([a, b]);
      expect([await log.length('a'), await log.length('a-b')]).toEqual([5, 1]);
    });

    it.each([0, 1, 3])('refuses revision %i of a stream of two, and writes nothing', async (from) => {
      const lines = await given('s', events(2));
      await expect(log.append('s', from, events(2))).rejects.toThrow(RevisionConflict);
      expect(await readAll(log, 's')).toEqual(lines);
    });

    it('refuses to start a stream past revision 0', async () => {
      await expect(log.append('s', 1, events(1))).rejects.toThrow(RevisionConflict);
    });

    it('takes a repeat without writing, even after later appends', async () => {
      const batches = [events(2), events(3), events(1)];
      const lines = await given('s', ...batches);
      await given('s', ...batches);
      expect(await readAll(log, 's')).toEqual(lines);
    });

    it('refuses an append that repeats only at its start', async () => {
      const lines = await given('s', events(2));
      await expect(log.append('s', 0, [lines[0], event()])).rejects.toThrow(RevisionConflict);
      await expect(log.append('s', 0, [...lines, event()])).rejects.toThrow(RevisionConflict);
      expect(await readAll(log, 's')).toEqual(lines);
    });

    it('checks the revision of an append of no events', async () => {
      await log.append('s', 0, []);
      await given('s', events(2));
      await log.append('s', 2, []);
      for (const from of [0, 1, 3]) await expect(log.append('s', from, [])).rejects.toThrow(RevisionConflict);
      expect(await log.length('s')).toBe(2);
    });

    it('lets exactly one of several contenders win', async () => {
      const batches = Array.from({ length: 8 }, () => events(3));
      const results = await Promise.allSettled(batches.map((batch) => log.append('s', 0, batch)));
      expect(results.filter(({ reason }) => reason instanceof RevisionConflict)).toHaveLength(7);
      expect(await readAll(log, 's')).toEqual(batches[results.findIndex(({ status }) => status === 'fulfilled')]);
    });

    it('takes one event of the greatest size', async () => {
      const lines = await given('s', [padTo(MAX_APPEND_BYTES)]);
      expect(await readAll(log, 's')).toEqual(lines);
    });

    const escaped = (length) => '\u0001'.repeat(length);
    it.each([
      ['a run id of escapes', { runId: escaped(90) }],
      ['a run id of 256 two-byte characters', { runId: 'é'.repeat(256) }],
      ['a run id of 256 escapes', { runId: escaped(256), causationId: escaped(256) }],
      ['a long stream name and a cause', { causationId: escaped(90) }],
    ])('takes the fullest append whose metadata holds %s', async (_, ids) => {
      const fields = { type: 'T'.repeat(100), ...ids };
      const count = Math.min(
        MAX_APPEND_EVENTS,
        Math.floor(MAX_APPEND_BYTES / bytesOf([event({ ...fields, pad: '' })])),
      );
      const lines = Array.from({ length: count }, () => padTo(Math.floor(MAX_APPEND_BYTES / count), fields));
      await given('s'.repeat(256), lines);
      expect(await readAll(log, 's'.repeat(256))).toEqual(lines);
    });

    it('refuses what is over a limit, or not one line, as a mistake of the caller', async () => {
      for (const lines of [events(MAX_APPEND_EVENTS + 1), [padTo(MAX_APPEND_BYTES + 1)], [`${event()}\n`]]) {
        await expect(log.append('s', 0, lines)).rejects.toThrow(RangeError);
      }
      expect(await log.length('s')).toBe(0);
    });
  });

  describe('read', () => {
    it('finds a stream that does not exist empty', async () => {
      expect(await pagesOf(log.read('s', 0))).toEqual([]);
      expect(await log.length('s')).toBe(0);
    });

    it('gives back the very text', async () => {
      const withBody = (body) => `{"id":"${randomUUID()}","type":"Noté",${body}}`;
      const lines = await given('strøm', [
        withBody('"input":{"__proto__":{"admin":true},"constructor":1}'),
        withBody('"input":{"b":1,"10":2,"2":3}'),
        withBody('"input":[1e21,1.0,-0,12345678901234567890]'),
        event({ runId: 'half \ud83d', input: '\udc00 \u0000 \n \r \u2028 \ufeff \ufffd 😀 日本語' }),
        event({ runId: '😀', workerId: null, causationId: 7 }),
      ]);
      expect(await readAll(log, 'strøm')).toEqual(lines);
    });

    it('reads any range, within and across appends', async () => {
      const lines = await given('s', events(3), events(1), events(3));
      for (let from = 0; from <= 8; from++) {
        for (const limit of [0, 1, 2, 5, 100]) {
          expect(await readAll(log, 's', from, limit)).toEqual(lines.slice(from, from + limit));
        }
      }
    });

    it.each([
      ['many events', () => [events(500), events(500), events(300)]],
      ['large events', () => Array.from({ length: 8 }, () => [padTo(300_000)])],
    ])('splits %s into bounded pages that say where they start', async (_, batches) => {
      const lines = await given('s', ...batches());
      let next = 1;
      for await (const page of log.read('s', 1)) {
        expect(page.from).toBe(next);
        expect(page.events).toEqual(lines.slice(next, (next += page.events.length)));
        expect(page.events.length).toBeLessThanOrEqual(MAX_APPEND_EVENTS);
        expect(bytesOf(page.events)).toBeLessThan(2 * MAX_APPEND_BYTES);
      }
      expect(next).toBe(lines.length);
    });

    it('lets the reader append between pages, and stop early', async () => {
      await given('s', events(500), events(500));
      for await (const page of log.read('s', 0)) {
        await log.append('copy', 0, page.events.slice(0, 1));
        break;
      }
      expect(await log.length('copy')).toBe(1);
    });
  });

  describe('follow', () => {
    it.each([0, 2, 3, 5])('gives the past and then the future from revision %i', async (from) => {
      const lines = await given('s', events(3));
      const following = follower(log, 's', from);
      await following.has(3 - from);
      for (let n = 3; n < 9; n++) {
        lines.push(event());
        await log.append('s', n, lines.slice(n));
      }
      await following.has(9 - from);
      expect(following.lines).toEqual(lines.slice(from));
      expect(following.revisions).toEqual([...lines.keys()].slice(from));
    });

    it('waits for a stream to begin', async () => {
      const following = follower(log, 's');
      await given('other', events(1));
      const lines = await given('s', events(500), events(500), events(500));
      await following.has(lines.length);
      expect(following.lines).toEqual(lines);
    });

    it('ends without an error when its signal aborts, or has already', async () => {
      await given('s', events(1));
      const following = follower(log, 's');
      await following.has(1);
      await expect(following.stop()).resolves.toBeUndefined();
      expect(await pagesOf(log.follow('s', 0, AbortSignal.abort()))).toEqual([]);
    });
  });

  it('forgets old events when allowed to, and keeps counting', async () => {
    await log.keepLast('s', 2);
    const lines = await given('s', ...events(6).map((line) => [line]));
    const pages = await pagesOf(log.read('s', 0));
    expect([pages[0].from, pages.flatMap((page) => page.events)]).toEqual([4, lines.slice(4)]);
    expect(await log.length('s')).toBe(6);
    const following = follower(log, 's');
    await following.has(2);
    expect(following.revisions).toEqual([4, 5]);
  });

  it('forgets the start of a stream when asked, and goes on at the same revisions', async () => {
    const lines = await given('s', ...events(300).map((line) => [line]));
    await log.forget('s', 298);
    const pages = await pagesOf(log.read('s', 0));
    expect([pages[0].from, pages.flatMap((page) => page.events)]).toEqual([298, lines.slice(298)]);
    await log.append('s', 300, events(1));
    expect(await log.length('s')).toBe(301);
  });

  it('ends its followers and fails later calls once it is closed', async () => {
    await given('s', events(1));
    const following = follower(log, 's');
    await following.has(1);
    await log.close();
    await following.done;
    await expect(log.append('s', 1, events(1))).rejects.toThrow(LogUnavailable);
    await expect(log.length('s')).rejects.toThrow(LogUnavailable);
    await expect(readAll(log, 's')).rejects.toThrow(LogUnavailable);
  });
}
