import { hash } from 'node:crypto';
import { defineEffect } from 'handback/worker';
import { shareControlPlane } from './stage.js';

const test = shareControlPlane();

const LIMIT_BYTES = 8 * 2 ** 20;
/** A string whose JSON has exactly this many bytes, not all of them ASCII. */
const ofBytes = (letter, bytes = LIMIT_BYTES) => `é${letter.repeat(bytes - 4)}`;
/** Jest would try to print the difference of two such strings. */
const digest = (text) => hash('sha256', text);

test('8 MiB pass as input, result, checkpoint and output, and come back on resume', async (stage) => {
  let performed = 0;
  const fetchAll = defineEffect({ name: 'big', perform: () => (performed++, ofBytes('r')) });
  const seen = {};
  await stage.embedWorker({
    runs: {
      async big(run, input) {
        const result = await run.effect('fetch', fetchAll);
        if (!run.lastCheckpoint) await run.checkpoint(ofBytes('c'));
        await run.waitForSignal('go');
        Object.assign(seen, { input: digest(input), result: digest(result), checkpoint: digest(run.lastCheckpoint) });
        return ofBytes('o');
      },
    },
  });
  expect(Buffer.byteLength(JSON.stringify(ofBytes('i')))).toBe(LIMIT_BYTES);

  const runId = await stage.submit('big', ofBytes('i'));
  await stage.waitFor('/runs?state=WAITING', ({ items }) => items.length === 1);
  await stage.client.signal(runId, 'go');

  expect(digest(await stage.result(runId))).toBe(digest(ofBytes('o')));
  const [input, result, checkpoint] = ['i', 'r', 'c'].map((letter) => digest(ofBytes(letter)));
  expect(seen).toEqual({ input, result, checkpoint });
  expect(performed).toBe(1);
});

test('one byte more is refused, with both sizes', async (stage) => {
  const tooLarge = ofBytes('x', LIMIT_BYTES + 1);
  const echo = defineEffect({ name: 'echo', perform: (input) => input ?? tooLarge });
  await stage.embedWorker({
    runs: {
      effectInput: (run) => run.effect('echo', echo, tooLarge),
      effectResult: (run) => run.effect('echo', echo),
      step: (run) => run.step('large', () => tooLarge),
      checkpoint: (run) => run.checkpoint(tooLarge),
      output: () => tooLarge,
    },
  });
  const message = expect.stringMatching(new RegExp(`${LIMIT_BYTES + 1}.*${LIMIT_BYTES}`));

  await expect(stage.submit('output', tooLarge)).rejects.toMatchObject({ code: 'PAYLOAD_TOO_LARGE', message });
  const overHttp = stage.post('/runs', { type: 'output', input: tooLarge });
  await expect(overHttp).rejects.toMatchObject({ status: 413, code: 'PAYLOAD_TOO_LARGE' });
  for (const type of ['effectInput', 'effectResult', 'step', 'checkpoint', 'output']) {
    const code = type === 'effectResult' ? 'RESULT_NOT_STORED' : 'PAYLOAD_TOO_LARGE';
    await expect(stage.run(type)).rejects.toMatchObject({ failure: { code, message } });
  }
  expect(await stage.list('/effects')).toMatchObject([{ state: 'SUCCEEDED', resultError: message }]);
});
