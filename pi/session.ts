// Keeps one host for one Pi session, and keeps it told of Main's state and tools.
import { statSync } from "node:fs";
import { type ExtensionAPI, type ExtensionContext, parseArgs } from "@earendil-works/pi-coding-agent";
import { Events } from "./events.ts";
import { findBinary, Link, messageOf, type Owner, PACKAGE } from "./link.ts";
import { serve } from "./requests.ts";
import { type Dashboard, setWidget } from "./screen.ts";
import { type Call, TOOL } from "./tool.ts";
import type { FromPi, ToPi } from "./wire.ts";

/** A host that dies this often within a minute is not started again. */
const MAX_DEATHS = 4;
/** How long a host waits for the extension to come back from /reload. */
const RELOAD_MS = 60_000;
const FIX = `Run \`cargo build --release\` in ${PACKAGE} or set FABRIC_BIN to a binary of the same version, then /reload.`;

/** Carries the host, and so its agents, over /reload. */
const carried = globalThis as { fabricHost?: { link: Link; key: string; expiry: NodeJS.Timeout } };

export class Session implements Owner {
  readonly pi: ExtensionAPI;
  readonly ctx: ExtensionContext;
  readonly events: Events;
  /** The running `fabric_exec` calls, by id. */
  readonly calls = new Map<string, Call>();
  isOff = false;
  dashboard?: Dashboard;
  private run: "active" | "finished" | "interrupted" = "finished";
  private recheck?: NodeJS.Timeout;
  private link?: Link;
  /** What a host cannot change once it has started. */
  private key = "";
  private problem = "Fabric's session has ended.";
  private told: { state?: string; tools?: string } = {};
  private deaths: number[] = [];

  constructor(pi: ExtensionAPI, ctx: ExtensionContext) {
    this.pi = pi;
    this.ctx = ctx;
    this.events = new Events(this);
  }

  get isIdle(): boolean {
    return this.ctx.isIdle() && !this.events.isSettling;
  }

  start(reason?: string): void {
    const { ctx } = this;
    const binary = findBinary();
    if (!binary) return this.giveUp(`its binary is not in ${process.env.FABRIC_BIN || PACKAGE}`);
    const [sessionId, trusted] = [ctx.sessionManager.getSessionId(), ctx.isProjectTrusted()];
    this.key = [TOOL.protocol, binary, statSync(binary).mtimeMs, sessionId, trusted].join();
    this.told = {};
    const kept = carried.fabricHost;
    delete carried.fabricHost;
    clearTimeout(kept?.expiry);
    if (kept?.key === this.key) {
      this.link = kept.link;
      this.ask({ type: "reloaded" }).catch((error) => this.warn(`Fabric: ${messageOf(error)}`));
    } else {
      void kept?.link.close();
      const flags = parseArgs(process.argv.slice(2));
      const limitsTools = Boolean(flags.tools ?? flags.excludeTools ?? flags.noTools);
      const approved = flags.projectTrustOverride === true;
      this.link = new Link(binary, TOOL.protocol);
      // A host that cannot start exits, and `lost` says why.
      this.link.ask({ type: "start", cwd: ctx.cwd, sessionId, reason, hasUi: ctx.hasUI, hasScreen: ctx.mode === "tui", trusted, approved, limitsTools }).catch(() => {});
      this.sync();
    }
    this.link.setOwner(this);
  }

  async end(reason: string): Promise<void> {
    const { link, key } = this;
    this.link = undefined;
    if (link && reason === "reload") {
      link.setOwner();
      carried.fabricHost = { link, key, expiry: setTimeout(() => (delete carried.fabricHost, link.close()), RELOAD_MS) };
    } else {
      await link?.close();
    }
  }

  tell(request: FromPi): void {
    this.link?.tell(request);
  }

  async ask<T>(request: FromPi, signal?: AbortSignal): Promise<T> {
    if (!this.link) throw new Error(this.problem);
    this.sync();
    return this.link.ask(request, signal);
  }

  /** Sends whatever has changed of Main's state and tools. */
  sync(): void {
    if (!this.link) return;
    const { pi, ctx } = this;
    const interrupted = this.run === "interrupted";
    const model = ctx.model && `${ctx.model.provider}/${ctx.model.id}`;
    const state = { idle: this.isIdle, interrupted, pendingMessages: ctx.hasPendingMessages(), model, thinking: pi.getThinkingLevel() };
    if (this.isNews("state", JSON.stringify(state))) this.tell({ type: "state", ...state });
    // No event says that Pi has become idle after a compaction or a branch summary.
    clearTimeout(this.recheck);
    if (!state.idle && this.run !== "active") this.recheck = setTimeout(() => this.sync(), 200).unref();

    const active = new Set(pi.getActiveTools());
    const tools = pi.getAllTools().map(({ name, description = "", parameters, exposure }) => ({ name, description, parameters, exposure, active: active.has(name) }));
    const pending = pi.getPendingNamespaces().map(({ namespace }) => namespace.name);
    const outline = tools.map((tool) => `${tool.name} ${tool.exposure} ${tool.active} ${tool.description.length}`);
    if (this.isNews("tools", [...outline, ...pending].join())) this.tell({ type: "tools", tools, pending });
  }

  noteRun(run: typeof this.run): void {
    this.run = run;
    // The handler that holds Pi at this event runs after this one.
    if (this.events.waitsAt("agent_settled")) setTimeout(() => this.sync()).unref();
    else this.sync();
  }

  serve(request: ToPi, signal: AbortSignal): unknown {
    return serve(this, request, signal);
  }

  lost(cause: string, hadStarted: boolean): void {
    if (this.ctx.mode === "tui") setWidget(this.ctx, []);
    this.deaths = [...this.deaths.filter((at) => at > Date.now() - 60_000), Date.now()];
    if (!hadStarted) return this.giveUp(`${findBinary()} did not start (${cause})`);
    if (this.deaths.length >= MAX_DEATHS) return this.giveUp(`its host keeps dying (${cause})`);
    this.warn(`Fabric's host died (${cause}) and has been restarted. The agents that it ran have ended.`);
    this.start();
  }

  private isNews(what: "state" | "tools", summary: string): boolean {
    return this.told[what] !== summary && Boolean((this.told[what] = summary));
  }

  private giveUp(cause: string): void {
    this.link = undefined;
    this.problem = `Fabric is off: ${cause}. ${FIX}`;
    this.isOff = true;
    // Has Pi ask again what is hidden. Deactivating the tool instead would last into a resumed session.
    this.pi.setActiveTools(this.pi.getActiveTools());
    this.warn(this.problem);
  }

  private warn(text: string): void {
    notify(this.ctx, text, "warning");
  }
}

export function notify(ctx: ExtensionContext, text: string, level: "info" | "warning" | "error"): void {
  if (ctx.hasUI) ctx.ui.notify(text, level);
  else console.error(text);
}
