// Sends the host the events that it has asked for, and waits at those on which it has a hook.
import type { ExtensionContext } from "@earendil-works/pi-coding-agent";
import type { Session } from "./session.ts";
import { TOOL } from "./tool.ts";

type PiEvent = { type: string } & Record<string, unknown>;
type On = (name: string, handler: (event: PiEvent, ctx: ExtensionContext) => unknown) => () => void;

/** These fire for every few bytes of a stream, so only the newest in each interval is sent. */
const STREAMING = new Set(["message_update", "tool_execution_update", "provider_stream_event"]);
const INTERVAL_MS = 250;

export class Events {
  private readonly session: Session;
  private readonly subscribed = new Map<string, () => void>();
  private readonly newest = new Map<string, PiEvent>();
  private observed = new Set<string>();
  private hooked = new Set<string>();
  private settling = 0;
  private timer?: NodeJS.Timeout;

  constructor(session: Session) {
    this.session = session;
    this.listen(TOOL.earlyEvents, []);
  }

  listen(events: string[], hooks: string[]): void {
    [this.observed, this.hooked] = [new Set(events), new Set(hooks)];
    const wanted = new Set([...events, ...hooks].map((name) => (name === "tool_error" ? "tool_execution_end" : name)));
    // The session's end is reported before the link closes, and its start by the host itself.
    wanted.delete("session_shutdown");
    for (const [name, unsubscribe] of this.subscribed) {
      if (wanted.delete(name)) continue;
      unsubscribe();
      this.subscribed.delete(name);
    }
    const on = this.session.pi.on as unknown as On;
    for (const name of wanted) this.subscribed.set(name, on(name, (event, ctx) => this.handle(event, ctx)));
  }

  /** While Pi waits for the host at `agent_settled` it calls itself idle, yet holds back whatever would start a run. */
  get isSettling(): boolean {
    return this.settling > 0;
  }

  waitsAt(name: string): boolean {
    return this.hooked.has(name);
  }

  observe(event: PiEvent): void {
    const { type } = event;
    if (STREAMING.has(type) && this.observed.has(type)) {
      this.newest.set(`${type} ${event.toolCallId}`, event);
      this.timer ??= setTimeout(() => this.flush(), INTERVAL_MS).unref();
      return;
    }
    this.flush();
    this.send(type, event);
    // A failed nested call is for its program to handle.
    if (type === "tool_execution_end" && event.isError && !event.parentToolCallId) this.send("tool_error", event);
  }

  private handle(event: PiEvent, ctx: ExtensionContext): unknown {
    this.observe(event);
    if (!this.hooked.has(event.type)) return undefined;
    const signal = event.signal instanceof AbortSignal ? event.signal : ctx.signal;
    const settles = event.type === "agent_settled";
    if (settles) this.settling++;
    const asked = this.session.ask({ type: "hook", name: event.type, payload: event, aborted: signal?.aborted === true }, signal);
    return asked.then((result) => result ?? undefined, () => undefined).finally(() => settles && (this.settling--, this.session.sync()));
  }

  private flush(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
    for (const { assistantMessageEvent: _, ...event } of this.newest.values()) this.send(event.type, event);
    this.newest.clear();
  }

  private send(name: string, payload: PiEvent): void {
    if (!this.observed.has(name)) return;
    const { ctx } = this.session;
    const event = { type: "event", name, position: ctx.sessionManager.getLeafId() ?? "", idle: ctx.isIdle() } as const;
    try {
      this.session.tell({ ...event, payload });
    } catch {
      // Another extension has put something into the event that JSON cannot hold.
      this.session.tell({ ...event, payload: { type: payload.type } });
    }
  }
}
