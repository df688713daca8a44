import { tool as frameworkTool, type FunctionTool, type RunContext, type Tool } from '@openai/agents';
import { EffectFailed, StepFailed } from '#worker';
import { invalidOption } from '#worker/core';
import type { Conversation } from '../conversation.js';
import { contentOf } from '../mcp/content.js';
import { backedBy, policyOfMcpTool, type McpServer } from '../mcp/server.js';
import { definitionOf, policyIn } from '../policy.js';
import { NotApproved, type ToolCall } from '../tool-call.js';

type Details = Parameters<FunctionTool['invoke']>[2];

interface ToolOptions {
  execute: (input: unknown, context: RunContext, details: Details) => unknown;
  needsApproval?: boolean | ((context: RunContext, input: unknown, callId?: string) => Promise<boolean>);
  outputSchema?: unknown;
  errorFunction?: unknown;
}

const OPTIONS = Symbol('options of the tool');

/**
 * The framework's `tool`, for an agent that a `DurableRunner` runs. The framework's own catches what `execute` throws
 * and tells the model to try again, before Handback could see that the call may have happened.
 */
export const tool = ((options: Parameters<typeof frameworkTool>[0]) =>
  Object.assign(frameworkTool(options), { [OPTIONS]: options })) as typeof frameworkTool;

/** The server's tools, by their own names, for an agent that a `DurableRunner` runs. */
export function mcpTools(server: McpServer): Tool[] {
  return server.tools.map(({ name, description = '', inputSchema }) => {
    const { mark, read } = backedBy(server, name);
    const parameters = { properties: {}, ...inputSchema } as never;
    const execute = (input: unknown, _context: unknown, details: Details) => read(input, details?.signal);
    return Object.assign(tool({ name, description, parameters, strict: false, execute }), mark);
  });
}

export function durableTool(conversation: Conversation, given: Tool): Tool {
  if (given.type === 'hosted_tool' || (given.type === 'shell' && !given.shell)) return given;
  if (given.type !== 'function') {
    throw invalidOption(
      `Tool "${given.name}" (${given.type}) acts on this machine unrecorded. Offer it as a function tool.`,
    );
  }
  const { name } = given;
  const fromMcp = policyOfMcpTool(given);
  const policy = { timeoutMs: given.timeoutMs, ...fromMcp, ...policyIn(conversation.policies, name) };
  const definition = definitionOf(name, policy);
  const call = (details: Details, it: Pick<ToolCall, 'input' | 'needsApproval' | 'execute'>) =>
    conversation.call(details!.toolCall!.callId, { tool: name, policy, definition, ...it });
  // Its clock would run on through an approval or an UNKNOWN, and tell the model to try again.
  const unattended = { timeoutMs: undefined, needsApproval: () => Promise.resolve(false) };

  const options = (given as { [OPTIONS]?: ToolOptions })[OPTIONS];
  if (!options) {
    if (!policy.readOnly) {
      throw invalidOption(
        `Tool "${name}" hides its errors from Handback. Make it with "tool" from handback/openai-agents, ` +
          `or mark it readOnly if it changes nothing.`,
      );
    }
    const invoke: FunctionTool['invoke'] = (context, text, details) =>
      call(details, {
        input: text,
        needsApproval: () => given.needsApproval(context, JSON.parse(text), details?.toolCall?.callId),
        execute: (signal) => given.invoke(context, text, { ...details, signal }),
      }).catch((error: Error) => error.message);
    return copyOf(given, { ...unattended, invoke });
  }

  const { needsApproval } = options;
  async function execute(input: unknown, context: RunContext, details: Details): Promise<unknown> {
    try {
      const result = await call(details, {
        input,
        needsApproval:
          typeof needsApproval === 'function'
            ? () => needsApproval(context, input, details?.toolCall?.callId)
            : needsApproval,
        execute: (signal) => options!.execute(input, context, { ...details, signal }),
      });
      return fromMcp ? forModel(result) : result;
    } catch (error) {
      if (options!.outputSchema) throw error;
      // The framework's default says "try again", and its later releases leave the reason out.
      if (error instanceof NotApproved) return error.message;
      const isForModel = error instanceof EffectFailed || (fromMcp && error instanceof StepFailed);
      if (isForModel && options!.errorFunction === undefined) return `The call failed: ${(error as Error).message}`;
      throw error;
    }
  }
  const { invoke } = frameworkTool({ ...options, name, timeoutMs: undefined, execute } as never);
  return copyOf(given, { ...unattended, invoke });
}

const forModel = (result: unknown) =>
  contentOf(result).map((part) =>
    part.type === 'text' ? part : { type: 'image', image: { data: part.data, mediaType: part.mimeType } },
  );

/** The framework keeps namespaces, listeners and defaults in properties that its own `clone` would drop. */
export function copyOf<T extends object>(original: T, changes: object): T {
  const properties = { ...Object.getOwnPropertyDescriptors(original), ...Object.getOwnPropertyDescriptors(changes) };
  return Object.create(Object.getPrototypeOf(original) as object, properties) as T;
}
