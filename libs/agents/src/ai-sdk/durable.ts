import type { LanguageModel, Tool, ToolSet } from 'ai';
import type { Run } from '#worker';
import { invalidOption } from '#worker/core';
import { Conversation, type DurableOptions } from '../conversation.js';
import { policyOfMcpTool } from '../mcp/server.js';
import { definitionOf, mustNameTools, policyIn, type ToolPolicy } from '../policy.js';
import { adviseOn, recordedModel } from './model.js';

type PrepareStep = (
  step: never,
) => { model?: LanguageModel } | undefined | PromiseLike<{ model?: LanguageModel } | undefined>;

interface Settings {
  model: LanguageModel;
  tools?: ToolSet;
  maxRetries?: number;
}

/** What `durable` must also look at. They stay out of `Settings` so as not to narrow what a caller may write. */
interface OtherSettings {
  prepareStep?: PrepareStep;
  experimental_prepareStep?: PrepareStep;
  toolApproval?: unknown;
}

type ExecuteOptions = Parameters<NonNullable<Tool['execute']>>[1];

/** The AI SDK's own defaults. */
const MAX_RETRIES = 2;
const RETRY_DELAY_MS = 2000;

/**
 * Takes the settings of `generateText`, `streamText` or `new ToolLoopAgent`, and gives them back with a model whose
 * turns are recorded and tools whose calls are effects. **A recorded turn is never asked for again, and a call is
 * sent again only on recorded grounds.** Callbacks run again on every pass.
 */
export function durable<Given extends Settings>(run: Run, settings: Given, options: DurableOptions = {}): Given {
  const { model, tools = {}, maxRetries = MAX_RETRIES, ...others } = settings as Settings & OtherSettings;
  if (!model) throw invalidOption('The settings need a "model". Write durable(run, { model, tools, … }).');
  if (others.toolApproval)
    throw invalidOption('"toolApproval" would end the agent. Use "needsApproval" in the tool\'s policy, which waits.');
  const turnDefaults = { maxAttempts: maxRetries + 1, retryDelayMs: RETRY_DELAY_MS };
  const conversation = new Conversation(run, options, turnDefaults, adviseOn);
  mustNameTools(conversation.policies, Object.keys(tools));

  const entries = Object.entries(tools).map(([name, tool]) => {
    const policy = { ...policyOfMcpTool(tool), ...policyIn(conversation.policies, name) };
    return [name, durableTool(conversation, name, tool, policy)] as const;
  });
  const prepareStep = others.prepareStep ?? others.experimental_prepareStep;
  return {
    ...settings,
    model: recordedModel(conversation, model),
    ...(settings.tools && { tools: Object.fromEntries(entries) }),
    ...(prepareStep && {
      async prepareStep(step: never) {
        const prepared = await prepareStep(step);
        return prepared?.model ? { ...prepared, model: recordedModel(conversation, prepared.model) } : prepared;
      },
    }),
  };
}

function durableTool(conversation: Conversation, name: string, tool: Tool, policy: ToolPolicy): Tool {
  const definition = definitionOf(name, policy);
  // The provider runs it inside the turn, or the caller does after the agent has ended.
  if (!tool.execute && !policy.perform) return tool;
  const { needsApproval } = tool;
  return {
    ...tool,
    needsApproval: undefined,
    execute: (input: unknown, options: ExecuteOptions) =>
      conversation.call(options.toolCallId, {
        tool: name,
        policy,
        definition,
        input,
        needsApproval: typeof needsApproval === 'function' ? () => needsApproval(input, options) : needsApproval,
        // The framework's signal is left out: a call that it broke off would be UNKNOWN.
        execute: (abortSignal) => lastOf(tool.execute!(input, { ...options, abortSignal })),
      }),
  };
}

/** A tool may yield results as it goes. The model gets the last. */
async function lastOf(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (last of result as AsyncIterable<unknown>);
  return last;
}
