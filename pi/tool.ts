// `fabric_exec`, and the hiding of the tools that programs call in the model's place.
import { readFileSync } from "node:fs";
import type { AgentToolUpdateCallback, ExtensionAPI, ExtensionContext, ExtensionToolContext, ToolDefinition } from "@earendil-works/pi-coding-agent";
import { renderCall, renderResult } from "./card.ts";
import type { Session } from "./session.ts";
import type { ExecDetails, ExecResult, Preparation } from "./wire.ts";

export const TOOL: Pick<ToolDefinition, "name" | "description" | "parameters"> & { protocol: string; earlyEvents: string[] } = JSON.parse(
  readFileSync(new URL("tool.json", import.meta.url), "utf8"),
);

export interface Call {
  ctx: ExtensionToolContext;
  onUpdate?: AgentToolUpdateCallback<ExecDetails>;
}

export function registerTool(pi: ExtensionAPI, sessionOf: (ctx: ExtensionContext) => Session, isOff: () => boolean): void {
  let shown: Pick<Preparation, "hidden" | "hidesOthers"> = { hidden: {}, hidesOthers: false };
  function isHidden(name: string): boolean {
    if (isOff()) return name === TOOL.name;
    return Object.hasOwn(shown.hidden, name) ? shown.hidden[name] === true : shown.hidesOthers;
  }

  pi.registerTool<ToolDefinition["parameters"], ExecDetails>({
    name: TOOL.name,
    label: "Fabric",
    description: TOOL.description,
    promptSnippet: "Run a TypeScript program that uses files, the shell, other tools and agents",
    parameters: TOOL.parameters,
    exposure: "model-only",
    prepareArguments: (args) => Object.fromEntries(Object.entries(args ?? {}).filter(([, value]) => value !== null)),
    prepareLoadout: ({ declared }) => ({ hiddenDeclarations: declared.map(({ name }) => name).filter(isHidden) }),
    renderCall,
    renderResult,
    async execute(callId, args, signal, onUpdate, ctx) {
      const session = sessionOf(ctx);
      session.calls.set(callId, { ctx, onUpdate });
      try {
        const { text, images, isError, details } = await session.ask<ExecResult>({ type: "exec", callId, arguments: args }, signal);
        return { content: [{ type: "text", text }, ...images.map((image) => ({ ...image, type: "image" as const }))], isError, details };
      } finally {
        session.calls.delete(callId);
      }
    },
  });

  pi.on("before_agent_start", async ({ systemPromptOptions: prompt }, ctx) => {
    // A host that hangs must not hang the prompt.
    const preparation = await sessionOf(ctx).ask<Preparation>({ type: "prepare" }, AbortSignal.timeout(1000)).catch(() => undefined);
    if (!preparation) return;
    const { hidden, hidesOthers, active, section, guidance } = preparation;
    const before = pi.getActiveTools();
    const after = [...new Set([...before, ...Object.keys(active)])].filter((name) => active[name] !== false);
    if (JSON.stringify([shown, before]) !== JSON.stringify([{ hidden, hidesOthers }, after])) {
      shown = { hidden, hidesOthers };
      pi.setActiveTools(after);
    }
    if (section) prompt.sections.fabric = section;
    if (guidance) prompt.appendSystemPrompt = [prompt.appendSystemPrompt, guidance].filter(Boolean).join("\n\n");
  });

  // Pi runs a hidden tool if the model names it.
  pi.on("tool_call", ({ toolName, parentToolCallId }) => {
    if (parentToolCallId || isOff() || !isHidden(toolName) || !pi.getActiveTools().includes(TOOL.name)) return undefined;
    return { block: true, reason: `${toolName} cannot be called directly; call it from a ${TOOL.name} program` };
  });
}
