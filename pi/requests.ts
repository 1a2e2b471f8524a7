// What the host can ask of Pi.
import { redrawEnded } from "./card.ts";
import { openDashboard, setWidget } from "./screen.ts";
import { notify, type Session } from "./session.ts";
import type { ModelFamily, Position, Recorded, ToolOutcome, ToPi } from "./wire.ts";

type Handlers = { [Type in ToPi["type"]]: (session: Session, request: Extract<ToPi, { type: Type }>, signal: AbortSignal) => unknown };

const unusable = (key: string): Error => new Error(`Pi has no usable model ${key}; tools.models() lists them`);

function modelOf({ ctx }: Session, key: string): NonNullable<Session["ctx"]["model"]> {
  const model = ctx.modelRegistry.getAvailable().find(({ provider, id }) => `${provider}/${id}` === key);
  if (!model) throw unusable(key);
  return model;
}

const handlers: Handlers = {
  listen: (session, { events, hooks }) => session.events.listen(events, hooks),
  widget: ({ ctx }, { lines }) => setWidget(ctx, lines),
  openDashboard: (session, _, signal) => openDashboard(session, signal),
  drawDashboard: ({ dashboard }, { lines }) => dashboard?.draw(lines),

  progress({ calls }, { callId, details }) {
    const call = calls.get(callId);
    if (call) call.onUpdate?.({ content: [], details });
    else redrawEnded(callId, details);
  },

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
    return { ids: ids.filter((id) => recorded.has(id)), idle: session.isIdle };
  },

  select: ({ ctx }, { title, choices }, signal) => ctx.ui.select(title, choices, { signal }),
  input: ({ ctx }, { title }, signal) => ctx.ui.input(title, undefined, { signal }),
  notify: ({ ctx }, { text, level }) => notify(ctx, text, level),

  models: ({ ctx }) =>
    ctx.modelRegistry.getAvailable().map(({ provider, id, name, cost }) => ({ provider, id, name, key: `${provider}/${id}`, priced: cost.input + cost.output > 0 })),

  async setModel(session, { key }) {
    if (!(await session.pi.setModel(modelOf(session, key)))) throw unusable(key);
    session.sync();
  },

  modelFamily(session, { key }): ModelFamily {
    const { provider, api, id, reasoning } = modelOf(session, key);
    return { provider, api, id, reasoning: Boolean(reasoning) };
  },

  setThinking: ({ pi }, { level }) => pi.setThinkingLevel(level),

  appendUsage({ pi }, { usage: { cost, ...tokens } }) {
    const totalTokens = tokens.input + tokens.output + tokens.cacheRead + tokens.cacheWrite;
    const usage = { ...tokens, totalTokens, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: cost } };
    pi.appendUsage({ kind: "fabric", provider: "fabric", model: "agents", usage });
  },

  appendEntry: ({ pi }, { customType, data }) => pi.appendEntry(customType, data),

  branch({ ctx }, { last, until }) {
    const entries = ctx.sessionManager.getBranch(until);
    if (last === undefined) return entries;
    const messages = entries.filter((entry) => entry.type === "message" && entry.message.role !== "system");
    return messages.slice(Math.max(messages.length - last, 0));
  },

  position({ pi, ctx: { sessionManager, model } }): Position {
    const [key, { compaction }] = [model && `${model.provider}/${model.id}`, pi.getSettings()];
    const keepRecentTokens = compaction?.modelOverrides?.[key ?? ""]?.keepRecentTokens ?? compaction?.keepRecentTokens;
    const [file, leafId] = [sessionManager.getSessionFile(), sessionManager.getLeafId() ?? undefined];
    return { file, leafId, model: key, thinking: pi.getThinkingLevel(), keepRecentTokens };
  },

  compact({ pi, ctx }, { instructions, given }) {
    const withdraw = given && pi.on("session_before_compact", ({ preparation: { tokensBefore } }) => ({ compaction: { ...given, tokensBefore } }));
    return new Promise((onComplete, onError) => ctx.compact({ customInstructions: instructions, onComplete, onError })).finally(withdraw);
  },
};

export function serve(session: Session, request: ToPi, signal: AbortSignal): unknown {
  return handlers[request.type](session, request as never, signal);
}
