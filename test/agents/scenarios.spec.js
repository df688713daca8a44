import { fileURLToPath } from 'node:url';
import { shareControlPlane } from '../e2e/stage.js';
import { waitUntil } from '../support/processes.js';
import { booked } from './booking.js';
import { FRAMEWORKS } from './frameworks.js';
import { saying, startModel } from './model.js';

const test = shareControlPlane();
const script = fileURLToPath(new URL('worker.js', import.meta.url).href);
const book = (n, id) => ['book', { n }, id];

describe.each(Object.keys(FRAMEWORKS))('%s', (name) => {
  const start = (stage, model, options) =>
    stage.startWorker({ script, env: { FRAMEWORK: name, MODEL_URL: model.url }, ...options });

  test('never shows a timeout to a model that would repeat the call under a new id', async (stage) => {
    const model = await startModel(({ turn, messages }) =>
      messages.at(-1).content === '{"booked":1}' ? { text: 'Booked.' } : { calls: [book(1, `try-${turn}`)] },
    );
    stage.provider.holdAfterApplying();
    await start(stage, model, { effect: { timeoutMs: 1500 } });
    const runId = await stage.submit('agent');

    expect(await stage.result(runId)).toBe('Booked.');
    expect(await stage.eventTypes({ runId })).toContain('EffectUnknown');
    expect(model.results()).toEqual(['{"booked":1}']);
    expect(booked(stage.provider)).toEqual([1]);
  });

  test('reuses the stored turn and result when the model fails after a charge and a deploy follows', async (stage) => {
    let isDown = true;
    const model = await startModel(({ turn }) =>
      turn === 1 ? { calls: [book(1)] } : isDown ? { status: 400 } : { text: 'Charged.' },
    );
    const old = await start(stage, model);
    const runId = await stage.submit('agent', {}, { maxAttempts: 100, retryDelayMs: 200 });
    await stage.waitFor(`/runs/${runId}`, ({ failures }) => failures > 0);
    await old.stop();
    isDown = false;
    await start(stage, model);

    expect(await stage.result(runId)).toBe('Charged.');
    expect(model.turns().filter((turn) => turn === 1)).toHaveLength(1);
    expect(model.results()).toEqual(['{"booked":1}']);
    expect(booked(stage.provider)).toEqual([1]);
  });

  test('goes on once for an approval sent twice at once, and gives answers in reverse order to their own calls', async (stage) => {
    const model = await startModel(saying({ calls: [book(1), book(2)] }));
    await start(stage, model, { effect: { needsApproval: true } });
    const runId = await stage.submit('agent');
    await stage.waitFor(`/runs/${runId}`, 'WAITING');
    const [first, second] = await stage.client.approvals();
    expect([first, second]).toMatchObject([1, 2].map((n) => ({ runId, tool: 'book', input: { n } })));

    await Promise.all([stage.client, stage.newClient()].map((client) => client.answer(second, { approved: true })));
    await expect(stage.client.answer(second, { approved: false })).rejects.toMatchObject({
      code: 'SIGNAL_ALREADY_SENT',
    });
    await waitUntil('the approved call', () => stage.provider.applied.length > 0);
    expect(await stage.client.approvals({ runId })).toEqual([first]);
    await stage.client.answer(first, { approved: false, reason: 'Not this one.' });

    expect(await stage.result(runId)).toBe('Done.');
    expect(model.results()).toEqual([expect.stringMatching('not approved.*Not this one'), '{"booked":2}']);
    expect(model.turns()).toEqual([1, 2]);
    expect(booked(stage.provider)).toEqual([2]);
  });

  test('stores 100 tool calls on a large conversation in linear space', async (stage) => {
    const text = 'word '.repeat(200);
    const model = await startModel(({ turn }) => ({
      text,
      calls: turn > 20 ? undefined : [0, 1, 2, 3, 4].map((index) => book(5 * turn + index)),
    }));
    await start(stage, model);
    const runId = await stage.submit('agent');
    await stage.result(runId);
    expect(new Set(booked(stage.provider)).size).toBe(100);
    expect(stage.provider.applied).toHaveLength(100);

    const events = await stage.events({ runId });
    const startOf = (turn) => events.findIndex((event) => event.name === `agent/${turn}`);
    // A payload that has gone to a blob still counts.
    const sizeOf = (event) => JSON.stringify(event).length + (event.result?.blob ? event.result.bytes : 0);
    const bytesOf = (turn) =>
      events.slice(startOf(turn), startOf(turn + 1)).reduce((sum, event) => sum + sizeOf(event), 0);
    expect(bytesOf(2)).toBeGreaterThan(text.length);
    expect(bytesOf(20)).toBeLessThan(1.05 * bytesOf(2));
  });
});
