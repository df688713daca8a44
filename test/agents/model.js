import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

const servers = [];
globalThis.afterAll?.(() => servers.forEach((server) => server.close().closeAllConnections()));

/**
 * A stand-in for OpenAI's Chat Completions API, on a loopback port, so that both frameworks use their real clients.
 *
 * @param script gets `{ turn, messages, conversation }` and gives `{ text, calls }`, where a call is
 *   `[tool, input, id?]`; or `{ status, headers }` for an error. With `breaksOff`, a stream is cut after its text.
 *   `conversation` is the name of the model that was asked for, and `turn` counts from 1.
 */
export async function startModel(script) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const { model: conversation, messages, stream } = await json(request);
    // One framework sends a turn's text and its calls as two messages.
    const turn =
      messages.filter(({ role }, index) => role === 'assistant' && messages[index - 1]?.role !== role).length + 1;
    requests.push({ conversation, turn, messages });
    const answer = await script({ turn, messages, conversation });
    if (answer.status) {
      response.writeHead(answer.status, { 'content-type': 'application/json', ...answer.headers });
      response.end(JSON.stringify({ error: { message: `The model answered ${answer.status}.` } }));
    } else await (stream ? sendStream : send)(response, answer, turn);
  });
  server.keepAliveTimeout = 0;
  servers.push(server);
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  const of = (conversation) => requests.filter((it) => conversation === undefined || it.conversation === conversation);
  return {
    url: `http://127.0.0.1:${server.address().port}/v1`,
    /** The turn of each request, which is what one pays for. */
    turns: (conversation) => of(conversation).map(({ turn }) => turn),
    /** All that the model was last shown. */
    transcript: (conversation) => of(conversation).at(-1).messages,
    /** What it was last shown of its calls. */
    results: (conversation) =>
      of(conversation)
        .at(-1)
        .messages.filter(({ role }) => role === 'tool')
        .map(({ content }) => (typeof content === 'string' ? content : JSON.stringify(content))),
  };
}

/** A script that gives these answers in turn, and then says "Done.". */
export const saying =
  (...answers) =>
  ({ turn }) =>
    answers[turn - 1] ?? { text: 'Done.' };

const USAGE = { prompt_tokens: 7, completion_tokens: 3, total_tokens: 10 };
const headOf = (turn) => ({ id: `completion-${turn}`, created: 1_700_000_000, model: 'scripted' });
const finishOf = ({ calls }) => (calls ? 'tool_calls' : 'stop');
const callsOf = ({ calls }, turn) =>
  calls?.map(([name, input, id], index) => ({
    index,
    id: id ?? `call-${turn}-${index}`,
    type: 'function',
    function: { name, arguments: JSON.stringify(input) },
  }));

function send(response, answer, turn) {
  const message = { role: 'assistant', content: answer.text ?? null, tool_calls: callsOf(answer, turn) };
  const choices = [{ index: 0, message, finish_reason: finishOf(answer) }];
  response.writeHead(200, { 'content-type': 'application/json' });
  response.end(JSON.stringify({ ...headOf(turn), choices, usage: USAGE }));
}

async function sendStream(response, answer, turn) {
  const write = (delta, more) =>
    response.write(
      `data: ${JSON.stringify({ ...headOf(turn), choices: [{ index: 0, delta, ...more }], usage: more && USAGE })}\n\n`,
    );
  response.writeHead(200, { 'content-type': 'text/event-stream' });
  for (const content of answer.text?.split(/(?= )/) ?? []) write({ role: 'assistant', content });
  for (const call of callsOf(answer, turn) ?? []) write({ tool_calls: [call] });
  await answer.beforeEnd?.();
  if (answer.breaksOff) return response.destroy();
  write({}, { finish_reason: finishOf(answer) });
  response.end('data: [DONE]\n\n');
}
