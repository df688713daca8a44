import { Agent, Runner, RunState, type Handoff, type Model, type RunConfig } from '@openai/agents';
import type { Run } from '#worker';
import { invalidOption } from '#worker/core';
import { Conversation, type DurableOptions } from '../conversation.js';
import { mustNameTools } from '../policy.js';
import { adviseOn, recordedModel } from './model.js';
import { copyOf, durableTool } from './tools.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- as in the framework's own signatures
type AnyAgent = Agent<any, any>;
type AnyHandoff = Exclude<AnyAgent['handoffs'][number], AnyAgent>;

/** OpenAI's client retries by itself. */
const TURN_DEFAULTS = { maxAttempts: 1, retryDelayMs: 2000 };

/**
 * A `Runner` for one pass over one run. It records each turn of its agents, those they hand off to included, and makes
 * each tool call an effect. **A recorded turn is never asked for again, and a call is sent again only on recorded
 * grounds.** Hooks and guardrails run again on every pass.
 */
export class DurableRunner extends Runner {
  readonly #conversation: Conversation;
  readonly #callIds = new Set<string>();
  readonly #copies = new Map<AnyAgent, AnyAgent>();

  constructor(run: Run, { name, policies, turns, ...config }: DurableOptions & Partial<RunConfig> = {}) {
    super(config);
    this.#conversation = new Conversation(run, { name, policies, turns }, TURN_DEFAULTS, adviseOn);
    const { model, modelProvider } = this.config;
    this.config.model = model && this.#recorded(model);
    this.config.modelProvider = { getModel: async (id) => this.#recorded(await modelProvider.getModel(id)) };
  }

  override run = (async (agent: AnyAgent, input: Parameters<Runner['run']>[1], options?: { session?: unknown }) => {
    if (options?.session) {
      throw invalidOption(
        'A session is read and written again on every pass. Load the history in a step, pass it as the input, ' +
          'and save the new items in an effect.',
      );
    }
    if (input instanceof RunState)
      throw invalidOption('A durable run resumes by itself, so it takes no RunState. Pass the input that began it.');
    for (const item of Array.isArray(input) ? input : [])
      if (item.type === 'function_call') this.#callIds.add(item.callId);
    const copy = this.#durable(agent);
    const tools = [...this.#copies.keys()].flatMap((it) => it.tools.map((tool) => tool.name));
    mustNameTools(this.#conversation.policies, [...new Set(tools)]);
    return super.run(copy, input, options as never);
  }) as Runner['run'];

  #recorded<Given extends string | Model>(model: Given): Given | Model {
    return typeof model === 'string' ? model : recordedModel(this.#conversation, this.#callIds, model);
  }

  #durable(agent: AnyAgent): AnyAgent {
    const known = this.#copies.get(agent);
    if (known) return known;
    if (agent.mcpServers.length > 0) {
      throw invalidOption(
        `The calls of agent "${agent.name}" to its "mcpServers" would not be recorded. ` +
          `Connect with handback/mcp, and give it mcpTools(server) as tools.`,
      );
    }
    const tools = agent.tools.map((tool) => durableTool(this.#conversation, tool));
    const copy = copyOf(agent, { model: this.#recorded(agent.model), tools });
    // Agents may hand off to each other in a ring, and `lastAgent` may come back as the next run's agent.
    this.#copies.set(agent, copy).set(copy, copy);
    copy.handoffs = agent.handoffs.map((it) => (it instanceof Agent ? this.#durable(it) : this.#handoff(it)));
    return copy;
  }

  #handoff(handoff: AnyHandoff): AnyHandoff {
    const onInvokeHandoff: Handoff['onInvokeHandoff'] = async (context, input) =>
      this.#durable(await handoff.onInvokeHandoff(context, input));
    return copyOf(handoff, { agent: this.#durable(handoff.agent), onInvokeHandoff });
  }
}
