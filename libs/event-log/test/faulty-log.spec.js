import { setImmediate as nextTurn } from 'node:timers/promises';
import { FaultyLog } from '../../../test/support/faulty-log.js';
import { MemoryLog } from '../../../test/support/memory-log.js';
import { codeOf, events, follower, readAll } from './helpers.js';

// Other suites pass for nothing if these faults do not happen.
describe('the fault-injecting log', () => {
  let store, log;
  beforeEach(() => (log = new FaultyLog((store = new MemoryLog()).connect())));

  it.each([
    ['failBeforeWrite', 0],
    ['failAfterWrite', 1],
  ])('spends %s on the first append that matches', async (fault, written) => {
    const lines = events(1);
    const reached = log[fault]({ match: 's', code: 'STORE_FULL' });
    await log.append('other', 0, events(1));
    expect(await codeOf(() => log.append('s', 0, lines))).toBe('STORE_FULL');
    expect([await reached, await store.length('s')]).toEqual([{ stream: 's', from: 0, events: lines }, written]);
    await log.append('s', 0, lines);
  });

  it.each([false, true])('holds an append until it is released, with afterWrite %s', async (afterWrite) => {
    const held = log.holdAppend({ afterWrite });
    const append = log.append('s', 0, events(1));
    await held.reached;
    expect(await Promise.race([append, nextTurn('held')])).toBe('held');
    expect(await store.length('s')).toBe(Number(afterWrite));
    held.release();
    await append;
    expect(await store.length('s')).toBe(1);
  });

  it('fails calls and silences followers while it is unreachable', async () => {
    const following = follower(log, 's');
    const outage = log.goUnreachable();
    await store.append('s', 0, events(1));
    for (const call of [() => log.append('s', 1, events(1)), () => readAll(log, 's'), () => log.length('s')]) {
      expect(await codeOf(call)).toBe('STORE_UNAVAILABLE');
    }
    await nextTurn();
    expect(following.lines).toEqual([]);
    outage.release();
    await following.has(1);
    expect(await readAll(log, 's')).toEqual(following.lines);
  });
});
