import { startFront } from './front.js';

export const TOKEN = 'xoxb-standin-0123456789';
export const CHANNEL = 'C0123ABCD';
export const PAGE_SIZE = 3;

const failure = (error) => ({ body: { ok: false, error } });

/**
 * A stand-in for Slack's Web API, as its documentation describes it: it drops no repeats, errors come with a 200,
 * metadata is shown only on request and discarded if its type is invalid, and history leaves out replies.
 */
export async function startSlack() {
  const messages = [];

  async function post({ headers, body, applied }) {
    const isJson = headers['content-type'].startsWith('application/json');
    const { channel, text, thread_ts, metadata } = isJson ? JSON.parse(body) : parseForm(body);
    if (channel !== CHANNEL) return failure('channel_not_found');
    if (!text) return failure('no_text');
    await applied;
    const ts = `${Math.floor(Date.now() / 1000)}.${String(messages.length + 1).padStart(6, '0')}`;
    const message = { ts, text, thread_ts, ...(/^[\w-]+$/.test(metadata?.event_type ?? '') && { metadata }) };
    messages.push(message);
    return { body: { ok: true, channel, ts, message } };
  }

  function get({ path, query }) {
    const { channel, ts, oldest = 0, cursor, include_all_metadata } = Object.fromEntries(query);
    if (channel !== CHANNEL) return failure('channel_not_found');
    const all =
      path === '/api/conversations.replies'
        ? messages.filter((it) => it.ts === ts || it.thread_ts === ts)
        : messages.filter((it) => !it.thread_ts).reverse();
    const start = cursor ? all.findIndex((it) => it.ts === atob(cursor)) : 0;
    const rest = all.slice(start).filter((it) => Number(it.ts) > Number(oldest));
    const shown = rest.slice(0, PAGE_SIZE).map((it) => (include_all_metadata ? it : { ...it, metadata: undefined }));
    const next_cursor = rest[PAGE_SIZE] ? btoa(rest[PAGE_SIZE].ts) : '';
    return { body: { ok: true, messages: shown, has_more: next_cursor !== '', response_metadata: { next_cursor } } };
  }

  const serve = (request) => {
    if (request.headers.authorization !== `Bearer ${TOKEN}`) return failure('invalid_auth');
    if (request.path === '/api/chat.postMessage') return post(request);
    return /^\/api\/conversations\.(history|replies)$/.test(request.path) ? get(request) : failure('unknown_method');
  };
  const front = await startFront(serve, { ok: true, messages: [], has_more: false });
  return Object.assign(front, {
    baseUrl: `${front.url}/api`,
    messages,
    idsFor: (key) =>
      messages.filter((it) => it.metadata?.event_payload.handback_key === key).map(({ ts }) => `${CHANNEL}:${ts}`),
  });
}

function parseForm(text) {
  const fields = Object.fromEntries(new URLSearchParams(text));
  return { ...fields, metadata: fields.metadata && JSON.parse(fields.metadata) };
}
