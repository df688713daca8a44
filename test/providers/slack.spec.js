import { slackMessage } from 'handback/providers';
import { checkProvider } from 'handback/providers/conformance';
import { effectOf } from './support/calls.js';
import { sendWithSlack } from './support/official-clients.js';
import { CHANNEL, PAGE_SIZE, startSlack, TOKEN } from './support/slack.js';
import { describeStories, expectOneObject, killStories } from './support/stories.js';

const HELLO = { channel: CHANNEL, text: 'Hello' };
const RATE_LIMITED = [429, { ok: false, error: 'ratelimited' }, { 'retry-after': '60' }];

let slack;
beforeEach(async () => (slack = await startSlack()));

const optionsFor = ({ baseUrl } = slack) => ({ token: TOKEN, baseUrl });
const message = (options) => slackMessage({ ...optionsFor(), ...options });
const inNewThread = async (front) => {
  const { ts } = await effectOf(slackMessage(optionsFor(front)), HELLO).perform();
  front.writes.length = 0;
  return { ...HELLO, thread_ts: ts };
};

describe('slackMessage', () => {
  it.each([
    ['a channel', () => message(), () => HELLO],
    ['a thread', () => message(), () => inNewThread(slack)],
    ["Slack's own client", () => message({ send: sendWithSlack(optionsFor()) }), () => HELLO],
  ])('passes the conformance kit with %s', async (_, definition, input) => {
    const harness = { idsFor: slack.idsFor, pageSize: PAGE_SIZE, secrets: [TOKEN] };
    const { skipped } = await checkProvider({ definition: definition(), input: await input(), harness });
    expect(Object.keys(skipped)).toEqual(['is deduplicated, if it says so']);
  });

  it('is a delivery that takes no empty lookup for proof, unless told to', () => {
    expect(message()).toMatchObject({ name: 'slack.message', kind: 'delivery' });
    expect(message().settleMs).toBeUndefined();
    expect(message({ name: 'alert', settleMs: 5, kind: undefined })).toMatchObject({
      name: 'alert',
      settleMs: 5,
      kind: 'delivery',
    });
    expect(() => message({ dedupWindowMs: 1000 })).toThrow(/has no option "dedupWindowMs"/);
  });

  it("keeps the user's metadata beside the key", async () => {
    const effect = effectOf(message(), { ...HELLO, metadata: { event_type: 'task_done', event_payload: { id: 7 } } });
    await effect.perform();
    expect(slack.messages[0].metadata).toEqual({
      event_type: 'task_done',
      event_payload: { id: 7, handback_key: effect.key },
    });
  });

  it.each([
    [{ channel: '#general' }, /must be the id of a conversation/],
    [{ channel: 'U0123ABCD' }, /conversations.open/],
    [{ thread_ts: 1700000000.0001 }, /"thread_ts" must be a string/],
    [{ metadata: { event_type: 'task.done' } }, /may hold only letters/],
    [{ token: 'xoxb-other' }, /Inputs are stored/],
  ])('sends nothing for %j', async (fields, reason) => {
    const error = await effectOf(message(), { ...HELLO, ...fields }).failure();
    expect(error).toMatchObject({ name: 'Rejected', code: 'INVALID_INPUT', message: expect.stringMatching(reason) });
    expect(slack.writes).toEqual([]);
  });

  it('is inconclusive when an error comes with a 200', async () => {
    const answer = await effectOf(message(), { channel: 'C0THER' }).lookUp();
    expect(answer).toMatchObject({ status: 'inconclusive', error: expect.stringContaining('channel_not_found') });
  });

  describe('at one request for each lookup', () => {
    async function statusesOf(effect) {
      const answers = [];
      for (let count = 0; count < 3; count++) {
        const [status, body, headers] = RATE_LIMITED;
        const allowed = slack.reads.length + 1;
        slack.readsGet = () => (slack.reads.length > allowed ? { status, body, headers } : undefined);
        answers.push(await effect.lookUp());
      }
      expect(answers[0].retryAfterMs).toBe(60_000);
      return answers.map(({ status }) => status);
    }

    let first;
    beforeEach(async () => {
      first = effectOf(message(), HELLO);
      await first.perform();
      for (let count = 0; count < 2 * PAGE_SIZE; count++) await effectOf(message(), HELLO).perform();
    });

    it('goes on from the page that it had reached', async () => {
      expect(await statusesOf(first)).toEqual(['inconclusive', 'inconclusive', 'succeeded']);
    });

    it('does not say absent, since the message may have come after the first page was read', async () => {
      expect(await statusesOf(effectOf(message(), HELLO))).toEqual(['inconclusive', 'inconclusive', 'inconclusive']);
    });
  });

  it("lets Slack's own client send one request, even if its retries were left on", async () => {
    slack.dropAfterApplying();
    let call;
    const send = (...args) =>
      (call = sendWithSlack(optionsFor(), { retryConfig: { retries: 2, minTimeout: 1 } })(...args));
    expect((await effectOf(message({ send }), HELLO).failure()).name).toBe('TypeError');
    await expect(call).rejects.toThrow(/An attempt sends one request/);
    expect(slack.messages).toHaveLength(1);
  });
});

async function storyOf({ client, inThread, ...policy } = {}) {
  const front = await startSlack();
  const options = { ...optionsFor(front), ...policy };
  const provider = { baseUrl: front.baseUrl, answers: 'slack', headers: { authorization: `Bearer ${TOKEN}` } };
  const gateway = { provider, options: { ...options, token: undefined } };
  const input = inThread ? await inNewThread(front) : HELLO;
  const resultFor = () => ({ channel: CHANNEL, ts: front.messages.at(-1).ts });
  return { factory: 'slackMessage', options, client, input, front, gateway, idsFor: front.idsFor, resultFor };
}

describeStories({
  ...killStories('a channel', storyOf),
  ...killStories('a thread, with own client', () => storyOf({ inThread: true, client: 'sendWithSlack' })),

  async 'a message that is held up past its expiry is never sent'() {
    const it = await storyOf({ expiresAfterMs: 1500 });
    it.front.answer(429, {}, { 'retry-after': '2' });
    async function check(call) {
      expect((await call.untilState('FAILED')).error.code).toBe('EFFECT_EXPIRED');
      expect(it.front.messages).toEqual([]);
    }
    return { ...it, check };
  },

  async 'with settleMs, a message that never arrived is sent again'() {
    const it = await storyOf({ timeoutMs: 2000, settleMs: 0 });
    it.front.answer(200, { ok: false, error: 'internal_error' });
    async function check(call) {
      expect((await expectOneObject(call, it)).attempts.at(-1).grounds).toContain('settled');
    }
    return { ...it, check };
  },
});
