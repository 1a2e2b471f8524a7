// @ts-check
// Loaded into every Pi child, for what Pi's RPC cannot do. The host sends orders as a slash command.

const NAME = "fabric-child";

/** @typedef {{ begin?: { role: string | null, metered: boolean }, steer?: string, rewind?: true }} Order */

// The host has no use for streamed deltas, and RPC has no switch for them. Each would cost both sides a system call.
const { _write: write } = Object.getPrototypeOf(process.stdout);
process.stdout._write = function (record, encoding, done) {
  if (typeof record === "string" && record.startsWith('{"type":"message_update"')) done();
  else write.call(this, record, encoding, done);
};

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function child(pi) {
  /** @type {NonNullable<Order["begin"]>} */
  let run = { role: null, metered: false };
  /** @type {string[]} */
  const unread = [];
  /** Whether the last turn ended in an answer, and Pi has yet to settle. */
  let answered = false;

  /**
   * Holds Pi until the host allows another model request.
   * @param {import("@earendil-works/pi-coding-agent").ExtensionContext} ctx
   */
  async function permission(ctx) {
    if (!(await ctx.ui.confirm(NAME, ""))) ctx.abort();
  }

  pi.registerCommand(NAME, {
    async handler(text, ctx) {
      const { begin, steer, rewind } = /** @type {Order} */ (JSON.parse(text));
      if (begin) run = begin;
      // Pi reads one queued message for each request, so a single one stands for all that is unread.
      if (steer !== undefined && unread.push(steer) === 1) {
        pi.sendMessage({ customType: NAME, content: steer, display: true }, { deliverAs: "steer", triggerTurn: true });
      }
      if (rewind) {
        const [start] = ctx.sessionManager.getBranch();
        if (start) await ctx.navigateTree(start.id);
        if (ctx.sessionManager.getBranch().some((entry) => entry.type === "message")) throw new Error("history is left");
      }
    },
  });

  pi.on("message_end", ({ message }) => {
    if (message.role !== "custom" || message.customType !== NAME) return;
    const texts = unread.splice(0);
    return { message: { ...message, content: texts.join("\n\n"), details: { read: texts.length } } };
  });

  // The flag for this would displace the user's APPEND_SYSTEM.md.
  pi.on("before_agent_start", ({ systemPromptOptions: options }) => {
    if (run.role) options.appendSystemPrompt = [options.appendSystemPrompt, run.role].filter(Boolean).join("\n\n");
  });

  pi.on("turn_start", async (_, ctx) => {
    answered = false;
    if (run.metered) await permission(ctx);
  });
  pi.on("turn_end", ({ message }) => {
    answered = message.role === "assistant" && message.stopReason === "stop";
  });
  pi.on("agent_settled", () => {
    answered = false;
  });
  pi.on("session_before_compact", async (_, ctx) => {
    if (!run.metered) return;
    // A finished answer must not be lost to the budget. Pi compacts before the next prompt instead.
    if (answered && !ctx.hasPendingMessages()) return { cancel: true };
    await permission(ctx);
  });

  pi.on("cache_warming_decision", (_, ctx) => (run.metered || ctx.isIdle() ? { action: "stop" } : undefined));
}
