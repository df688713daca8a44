// Storage and the time to resume, for runs of 100 to 1,000 turns. Each turn is a model's answer of 400 characters and
// one tool call. The run then waits for a signal on no worker; "resume" is from that signal to the run's result.
import { parseArgs } from 'node:util';
import { Agent, setTraceProcessors, setTracingDisabled, Usage } from '@openai/agents';
import { generateText, stepCountIs, tool as aiTool } from 'ai';
import { durable } from 'handback/ai-sdk';
import { Client } from 'handback/client';
import { DurableRunner, tool as openAiTool } from 'handback/openai-agents';
import { defineEffect, Worker } from 'handback/worker';
import { z } from 'zod';
import { startControlPlane } from '../support/control-plane.js';
import { cleanUp } from '../support/processes.js';
import { until } from '../support/until.js';
import { machine } from './figures.js';

const { values } = parseArgs({
  options: {
    turns: { type: 'string', default: '100,250,500,1000' },
    whole: { type: 'boolean' },
    only: { type: 'string', default: '' },
  },
});
const TEXT = 'word '.repeat(80);
const RESUME_LIMIT_MS = 1000;

setTracingDisabled(true);
setTraceProcessors([]);
const counts = { turns: 0, calls: 0 };
const act = ({ n }) => (counts.calls++, { done: n });
const effect = defineEffect({ name: 'act', perform: act });
const input = z.object({ n: z.number() });

const aiSdk = {
  model: {
    specificationVersion: 'v3',
    supportedUrls: {},
    async doGenerate() {
      const n = ++counts.turns;
      const call = { type: 'tool-call', toolCallId: `call-${n}`, toolName: 'act', input: JSON.stringify({ n }) };
      const usage = { inputTokens: {}, outputTokens: {} };
      return {
        content: [{ type: 'text', text: TEXT }, call],
        finishReason: { unified: 'tool-calls' },
        usage,
        warnings: [],
      };
    },
  },
  tools: { act: aiTool({ inputSchema: input, execute: act }) },
};

async function aiSdkTurns(run, name, messages, turns) {
  const settings = { ...aiSdk, messages, stopWhen: stepCountIs(turns) };
  return (await generateText(durable(run, settings, { name }))).response.messages;
}

async function getResponse() {
  const n = ++counts.turns;
  const message = {
    type: 'message',
    role: 'assistant',
    status: 'completed',
    content: [{ type: 'output_text', text: TEXT }],
  };
  const call = { type: 'function_call', callId: `call-${n}`, name: 'act', arguments: JSON.stringify({ n }) };
  return { usage: new Usage(), output: [message, call] };
}

async function openAiTurns(run, name, messages, turns) {
  const tools = [openAiTool({ name: 'act', description: '', parameters: input, execute: act })];
  const toolUseBehavior = () => ({ isFinalOutput: --turns === 0, finalOutput: '' });
  const agent = new Agent({ name, model: { getResponse }, tools, toolUseBehavior });
  return (await new DurableRunner(run, { name }).run(agent, messages, { maxTurns: turns })).output;
}

const FIRST = { role: 'user', content: 'Go.' };

/** As docs/agents.md advises for long conversations. The last part stays open, so a resume replays all of it. */
const inParts = (takeTurns, turnsPerPart) => async (run, turns) => {
  const messages = [FIRST];
  for (let part = 0; part < turns / turnsPerPart; part++) {
    const isNew = part >= (run.lastCheckpoint ?? 0);
    const added = isNew && (await takeTurns(run, `part-${part}`, messages, turnsPerPart));
    if (part + 1 === turns / turnsPerPart) return;
    messages.push(...(await run.step(`part-${part}`, () => added)));
    if (isNew) await run.checkpoint(part + 1);
  }
};

const LOOPS = {
  async 'own loop'(run, turns) {
    for (let turn = 1; turn <= turns; turn++) {
      const { n } = await run.step(`agent/${turn}`, () => ({ text: TEXT, n: ++counts.turns }));
      await run.effect(`agent/${turn}/1`, effect, { n });
    }
  },
  'ai-sdk, in parts of 10': inParts(aiSdkTurns, 10),
  'openai-agents, in parts of 2': inParts(openAiTurns, 2),
  // Each framework goes over the whole conversation on every turn, so these take time that grows with its square.
  ...(values.whole && {
    'ai-sdk, one call': (run, turns) => aiSdkTurns(run, 'agent', [FIRST], turns),
    'openai-agents, one call': (run, turns) => openAiTurns(run, 'agent', [FIRST], turns),
  }),
};

const controlPlane = await startControlPlane();
const client = new Client({ address: controlPlane.address });
const bench = (run, { loop, turns }) => LOOPS[loop](run, turns).then(() => run.waitForSignal('go'));
const worker = new Worker({ address: controlPlane.address, runs: { bench }, handleSignals: false });
void worker.run();

async function measure(loop, turns) {
  Object.assign(counts, { turns: 0, calls: 0 });
  const { runId } = await client.submit('bench', { loop, turns });
  const hasStopped = async () => !['PENDING', 'RUNNING'].includes((await client.status(runId)).state);
  await until('the last turn', hasStopped, { timeoutMs: 3_600_000, intervalMs: 200 });
  // Reading the history also lets the projections catch up.
  const events = await controlPlane.list(`/events?runId=${runId}`);
  const sizeOf = (event) =>
    JSON.stringify({ ...event, revision: undefined }).length + (event.result?.blob ? event.result.bytes : 0);
  const bytes = events.reduce((sum, event) => sum + sizeOf(event), 0);

  const [startedAt, cpuBefore] = [performance.now(), process.cpuUsage()];
  await client.signal(runId, 'go').catch(() => {});
  await client.result(runId);
  const resumeMs = Math.round(performance.now() - startedAt);
  const { user, system } = process.cpuUsage(cpuBefore);
  console.error(`${loop}: ${turns} turns resumed in ${resumeMs} ms`);
  if (counts.turns !== turns || counts.calls !== turns)
    throw new Error(`${loop} made ${JSON.stringify(counts)}, not ${turns} of each.`);
  return {
    loop,
    turns,
    bytes,
    bytesPerTurn: Math.round(bytes / turns),
    resumeMs,
    workerCpuMs: Math.round((user + system) / 1000),
  };
}

try {
  const rows = [];
  for (const loop of Object.keys(LOOPS).filter((it) => it.includes(values.only)))
    for (const turns of values.turns.split(',')) rows.push(await measure(loop, Number(turns)));
  console.log(machine());
  console.table(rows);
  const slow = rows.filter(({ loop, resumeMs }) => resumeMs >= RESUME_LIMIT_MS && !loop.endsWith('one call'));
  for (const { loop, turns } of slow) console.error(`${loop}: ${turns} turns took a second or more to resume.`);
  process.exitCode = slow.length > 0 ? 1 : 0;
} finally {
  await worker.drain();
  await cleanUp();
}
