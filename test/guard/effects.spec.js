import { createServer } from 'node:http';
import { Client as Client2 } from '@modelcontextprotocol/client';
import { Client as Client1 } from '@modelcontextprotocol/sdk/client/index.js';
import { InMemoryTransport } from '@modelcontextprotocol/sdk/inMemory.js';
import { McpServer as Server1 } from '@modelcontextprotocol/sdk/server/mcp.js';
import { McpServer as Server2 } from '@modelcontextprotocol/server';
import Database from 'better-sqlite3';
import { Guard, guardedEffect, guardedMcpEffect, sqliteRecords } from 'handback/guard';
import { z } from 'zod';
import { startControlPlane } from '../support/control-plane.js';
import { playWorker } from './attempts.js';
import { listen } from './frameworks.js';

let plane, worker, guard;
const ran = [];

beforeAll(async () => {
  plane = await startControlPlane();
  worker = await playWorker(plane);
  guard = new Guard({ url: plane.url, records: sqliteRecords(new Database(':memory:')) });
});

const contextOf = (attempt) => ({ ...attempt, fetch, firstIntentAt: new Date(), signal: new AbortController().signal });

async function overHttp() {
  const handle = async (request, response) => {
    const { mode } = JSON.parse(Buffer.concat(await request.toArray()));
    ran.push(guard.call(request).key);
    response.writeHead({ ok: 200, refuse: 422, break: 500 }[mode], { 'content-type': 'application/json' });
    response.write('{"id":');
    response.end('"re_1"}');
  };
  const { url, close } = await listen(
    createServer((request, response) => guard.express(request, response, () => handle(request, response))),
  );
  return { effect: guardedEffect({ name: 'refund', url }), result: { id: 're_1' }, close };
}

const overMcp = (Server, Client, inputSchema) => async () => {
  const result = { content: [{ type: 'text', text: 're_1' }] };
  const server = new Server({ name: 'tool', version: '1' });
  const refund = ({ mode }, context) => {
    ran.push(guard.call(context).key);
    if (mode === 'break') throw new Error('It broke.');
    return mode === 'ok' ? result : { ...result, isError: true };
  };
  server.registerTool('refund', { inputSchema }, guard.mcp(refund));
  server.registerTool('handback_lookup', {}, guard.mcpLookup);
  const client = new Client({ name: 'worker', version: '1' });
  const [near, far] = InMemoryTransport.createLinkedPair();
  await server.connect(far);
  await client.connect(near);
  const effect = guardedMcpEffect({ name: 'refund', tool: 'refund', callTool: (params) => client.callTool(params) });
  return { effect, result, close: () => client.close() };
};

describe.each([
  ['HTTP', overHttp],
  ['MCP, SDK 1', overMcp(Server1, Client1, { mode: z.string() })],
  ['MCP, SDK 2', overMcp(Server2, Client2, z.object({ mode: z.string() }))],
])('a guarded effect over %s', (_, start) => {
  let tool;
  beforeAll(async () => (tool = await start()));
  afterAll(() => tool.close());

  const perform = (attempt, mode = 'ok') => tool.effect.perform({ mode }, contextOf(attempt));
  const lookUp = (attempt) => tool.effect.lookup({}, contextOf(attempt));
  const runsOf = ({ key }) => ran.filter((it) => it === key).length;

  it('runs once, and is found with the same result', async () => {
    const attempt = await worker.begin();
    expect([await perform(attempt), await perform(attempt)]).toEqual([tool.result, tool.result]);
    expect(await lookUp(attempt)).toEqual({ status: 'succeeded', result: tool.result });
    expect(runsOf(attempt)).toBe(1);
  });

  it('is not applied once sealed, or under a stale token', async () => {
    const first = await worker.begin();
    expect(await lookUp(first)).toEqual({ status: 'sealed' });
    await expect(perform(first)).rejects.toMatchObject({ name: 'NotApplied' });
    const second = await first.next();
    await second.cancel();
    await expect(perform(second)).rejects.toMatchObject({ name: 'NotApplied' });
    expect(runsOf(first)).toBe(0);
  });

  it('is rejected by a refusal, and found failed', async () => {
    const attempt = await worker.begin();
    await expect(perform(attempt, 'refuse')).rejects.toMatchObject({ name: 'Rejected' });
    expect(await lookUp(attempt)).toMatchObject({ status: 'failed' });
  });

  it('stays unknown after the handler broke', async () => {
    const attempt = await worker.begin();
    await expect(perform(attempt, 'break')).rejects.toMatchObject({ name: 'Error' });
    await expect(perform(attempt)).rejects.toMatchObject({ name: 'Error' });
    expect(await lookUp(attempt)).toMatchObject({ status: 'inconclusive' });
    expect(runsOf(attempt)).toBe(1);
  });
});

it.each([200, 404, 409])('takes no lookup answer %i from a tool that lacks the guard', async (status) => {
  const { url, close } = await listen(createServer((_, response) => response.writeHead(status).end('{}')));
  const answer = await guardedEffect({ name: 'refund', url }).lookup({}, contextOf(await worker.begin()));
  close();
  expect(answer).toMatchObject({ status: 'inconclusive', error: expect.stringContaining('No guard answered') });
});

it('keeps a credential that is no valid header out of its error', async () => {
  const effect = guardedEffect({ name: 'refund', url: plane.url, headers: { authorization: 'Bearer a\nhunter2' } });
  await expect(effect.perform({}, contextOf({ key: 'k', token: 1, attempt: 1 }))).rejects.toMatchObject({
    name: 'NotApplied',
    message: expect.not.stringContaining('hunter2'),
  });
});

it('names a mistaken option', () => {
  expect(() => new Guard({})).toThrow('"records" must be');
  expect(() => new Guard({ records: sqliteRecords(new Database(':memory:')), url: '127.0.0.1:7421' })).toThrow(
    'HTTP address',
  );
  expect(() => guardedEffect({ name: 'refund' })).toThrow('"url" must be');
  expect(() => sqliteRecords(new Database(':memory:'), { table: 'my table' })).toThrow('"table" must be');
  expect(() => sqliteRecords(new Database(':memory:'), { transaction: true })).toThrow('no option "transaction"');
  expect(() => sqliteRecords('tool.db')).toThrow('needs a better-sqlite3 database');
  expect(() => guardedEffect({ name: 'refund', url: plane.url, gateway: 'billing' })).toThrow('no option "gateway"');
});
