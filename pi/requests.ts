// What the host can ask of Pi.
import { openDashboard, setWidget } from "./screen.ts";
import { notify, type Session } from "./session.ts";
import type { Recorded, ToolOutcome, ToPi } from "./wire.ts";

type Handlers = { [Type in ToPi["type"]]: (session: Session, request: Extract<ToPi, { type: Type }>, signal: AbortSignal) => unknown };

const handlers: Handlers = {
  listen: (session, { events, hooks }) => session.events.listen(events, hooks),
  progress: ({ calls }, { callId, details }) => calls.get(callId)?.onUpdate?.({ content: [], details }),
  widget: ({ ctx }, { lines }) => setWidget(ctx, lines),
  openDashboard: (session, _, signal) => openDashboard(session, signal),
  drawDashboard: ({ dashboard }, { lines }) => dashboard?.draw(lines),

  async executeTool({ calls }, request, signal): Promise<ToolOutcome> {
    const call = calls.get(request.callId);
    if (!call) throw new Error("the fabric_exec call has ended");
    const { result, isError } = await call.ctx.executeTool(request.name, request.arguments, { signal });
    return { content: result.content, details: result.details, structuredContent: result.structuredContent, isError };
  },

  async awaitTools(session, { namespaces }) {
    const pending = session.pi.getPendingNamespaces().filter(({ namespace }) => namespaces.includes(namespace.name));
    const outcomes = await Promise.allSettled(pending.map(({ ready }) => ready));
    session.sync();
    for (const outcome of outcomes) if (outcome.status === "rejected") throw outcome.reason;
  },

  sendMessage: ({ pi }, { message, deliverAs, triggerTurn }) => pi.sendMessage(message, { deliverAs, triggerTurn }),
  sendUserMessage: ({ pi }, { text }) => pi.sendUserMessage(text, { deliverAs: "followUp" }),

  findNotices(session, { customType, ids }): Recorded {
    const { ctx } = session;
    session.sync();
    const entries = ctx.sessionManager.getEntries();
    const details = entries.flatMap((entry) => (entry.type === "custom_message" && entry.customType === customType ? [entry.details] : []));
    const recorded = new Set(details.flatMap((each) => (each as { ids?: string[] } | undefined)?.ids ?? []));
    return { ids: ids.filter((id) => recorded.has(id)), idle: ctx.isIdle() };
  },

  select: ({ ctx }, { title, choices }, signal) => ctx.ui.select(title, choices, { signal }),
  input: ({ ctx }, { title }, signal) => ctx.ui.input(title, undefined, { signal }),
  notify: ({ ctx }, { text, level }) => notify(ctx, text, level),

  models: ({ ctx }) =>
    ctx.modelRegistry.getAvailable().map(({ provider, id, name, cost }) => ({ provider, id, name, key: `${provider}/${id}`, priced: cost.input + cost.output > 0 })),

  async setModel(session, { key }) {
    const model = session.ctx.modelRegistry.getAvailable().find(({ provider, id }) => `${provider}/${id}` === key);
    if (!model || !(await session.pi.setModel(model))) throw new Error(`Pi has no usable model ${key}; tools.models() lists them`);
    session.sync();
  },

  setThinking: ({ pi }, { level }) => pi.setThinkingLevel(level),

  appendUsage({ pi }, { usage: { cost, ...tokens } }) {
    const totalTokens = tokens.input + tokens.output + tokens.cacheRead + tokens.cacheWrite;
    const usage = { ...tokens, totalTokens, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost } };
    pi.appendUsage({ kind: "fabric", provider: "fabric", model: "agents", usage });
  },

  appendEntry: ({ pi }, { customType, data }) => pi.appendEntry(customType, data),

  branch({ ctx }, { last }) {
    const entries = ctx.sessionManager.getBranch();
    if (last === undefined) return entries;
    const messages = entries.filter((entry) => entry.type === "message" && entry.message.role !== "system");
    return messages.slice(Math.max(messages.length - last, 0));
  },

  compact: ({ ctx }, { instructions }) => new Promise((onComplete, onError) => ctx.compact({ customInstructions: instructions, onComplete, onError })),
};

export function serve(session: Session, request: ToPi, signal: AbortSignal): unknown {
  return handlers[request.type](session, request as never, signal);
}
