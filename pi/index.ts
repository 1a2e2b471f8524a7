// Fabric's Pi extension: a wire between Pi and the host, which makes every decision.
import { type ExtensionAPI, type ExtensionContext, VERSION } from "@earendil-works/pi-coding-agent";
import { renderNotice } from "./card.ts";
import { messageOf } from "./link.ts";
import { notify, Session } from "./session.ts";
import { registerTool } from "./tool.ts";
import type { Completion } from "./wire.ts";

/** Fabric may be both installed and named with `-e`. */
function isLoadedAlready(pi: ExtensionAPI): boolean {
  let answered = false;
  pi.events.emit("fabric:anyone", () => (answered = true));
  pi.events.on("fabric:anyone", (answer) => (answer as () => void)());
  return answered;
}

export default function fabric(pi: ExtensionAPI): void {
  if (process.env.FABRIC_CHILD === "leaf" || isLoadedAlready(pi)) return;
  if (!pi.appendUsage || !pi.getPendingNamespaces) {
    pi.on("session_start", (_, ctx) => notify(ctx, `Fabric is off: Pi ${VERSION} is too old for it. Run \`pi update\`.`, "warning"));
    return;
  }

  let session: Session | undefined;
  function sessionOf(ctx: ExtensionContext, reason = "startup"): Session {
    if (!session) (session = new Session(pi, ctx)).start(reason);
    return session;
  }

  pi.on("session_start", ({ reason }, ctx) => void sessionOf(ctx, reason));
  pi.on("session_shutdown", (event) => {
    session?.events.observe({ ...event });
    return session?.end(event.reason);
  });

  const sync = (): void => session?.sync();
  pi.on("agent_start", () => session?.noteRun("active"));
  pi.on("agent_settled", ({ aborted }) => session?.noteRun(aborted ? "interrupted" : "finished"));
  pi.on("turn_start", sync);
  pi.on("model_select", sync);
  pi.on("thinking_level_select", sync);
  // Pi queues an input only once the event is over.
  pi.on("input", () => void setTimeout(sync).unref());

  registerTool(pi, sessionOf, () => session?.isOff === true);
  pi.registerMessageRenderer("fabric", renderNotice);

  pi.registerCommand("fabric", {
    description: "Show and control Fabric's agents",
    getArgumentCompletions: (line) => session?.ask<Completion[]>({ type: "complete", line }).catch(() => null) ?? null,
    async handler(line, ctx) {
      await sessionOf(ctx).ask({ type: "command", line }).catch((error) => notify(ctx, messageOf(error), "error"));
    },
  });
}
