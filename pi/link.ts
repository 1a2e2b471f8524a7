// The host process, and requests and replies over its standard input and output.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { fileURLToPath } from "node:url";
import type { FrameKind, FromPi, ToPi } from "./wire.ts";

/** How long a host may take to start, to end a cancelled request, or to exit. */
const PATIENCE_MS = 8000;
const STDERR_CHARS = 600;

export const PACKAGE = fileURLToPath(new URL("..", import.meta.url));

/** Never looks on PATH, where other programs are called `fabric` too. */
export function findBinary(): string | undefined {
  const inPackage = ["bin/fabric", "target/release/fabric", "target/debug/fabric"].map((path) => PACKAGE + path);
  return (process.env.FABRIC_BIN ? [process.env.FABRIC_BIN] : inPackage).find((path) => existsSync(path));
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export interface Owner {
  serve(request: ToPi, signal: AbortSignal): unknown;
  /** The host has ended, though nobody closed the link. */
  lost(cause: string, hadStarted: boolean): void;
}

export class Link {
  private readonly child: ChildProcessWithoutNullStreams;
  private readonly waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  private readonly serving = new Map<number, AbortController>();
  private readonly exited: Promise<void>;
  private owner?: Owner;
  /** What happened while the link had no owner. */
  private backlog: ((owner: Owner) => void)[] = [];
  private lastId = 0;
  private started = false;
  private closing = false;
  private ended?: Error;

  constructor(binary: string, protocol: string) {
    // In a process group of its own, Ctrl-Z cannot suspend the host inside a write.
    this.child = spawn(binary, ["pi-host", protocol], { detached: true });
    const { stdin, stdout, stderr } = this.child;
    let [rest, complaint] = ["", ""];
    stdin.on("error", () => {});
    stderr.setEncoding("utf8").on("data", (text: string) => (complaint = (complaint + text).slice(-STDERR_CHARS)));
    stdout.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      for (const line of lines) this.receive(line);
    });
    const slowStart = setTimeout(() => this.started || this.child.kill("SIGKILL"), PATIENCE_MS).unref();
    this.exited = new Promise((resolve) => {
      const end = (how: string) => (clearTimeout(slowStart), this.end(complaint.trim() || how), resolve());
      this.child.on("error", (error) => end(error.message));
      this.child.on("close", (status, signal) => end(signal ? `killed by ${signal}` : `exit status ${status}`));
    });
  }

  setOwner(owner?: Owner): void {
    this.owner = owner;
    if (owner) for (const act of this.backlog.splice(0)) act(owner);
  }

  tell(request: FromPi): void {
    this.send("request", 0, request);
  }

  /** After an abort the host still answers, with what became of the request. */
  ask<T>(request: FromPi, signal?: AbortSignal): Promise<T> {
    const id = ++this.lastId;
    let timer: NodeJS.Timeout | undefined;
    const cancel = () => {
      this.send("cancel", id);
      timer = setTimeout(() => this.waiting.get(id)?.reject(new Error("interrupted")), PATIENCE_MS);
    };
    return new Promise<T>((resolve, reject) => {
      if (this.ended) throw this.ended;
      this.send("request", id, request);
      this.waiting.set(id, { resolve, reject });
      if (signal?.aborted) cancel();
      else signal?.addEventListener("abort", cancel);
    }).finally(() => {
      this.waiting.delete(id);
      signal?.removeEventListener("abort", cancel);
      clearTimeout(timer);
    });
  }

  /** Has the host stop its agents and exit. */
  async close(): Promise<void> {
    this.closing = true;
    this.child.stdin.end();
    await Promise.race([this.exited, new Promise((resolve) => setTimeout(resolve, PATIENCE_MS).unref())]);
    this.setOwner();
  }

  private send(kind: FrameKind, id: number, body: unknown = null): void {
    if (this.child.stdin.writable) this.child.stdin.write(`${JSON.stringify({ kind, id, body })}\n`);
  }

  private withOwner(act: (owner: Owner) => void): void {
    if (this.owner) act(this.owner);
    else this.backlog.push(act);
  }

  private receive(line: string): void {
    try {
      const { kind, id, body }: { kind: FrameKind; id: number; body: unknown } = JSON.parse(line);
      this.started = true;
      if (kind === "request") this.withOwner((owner) => this.serve(owner, id, body as ToPi));
      else if (kind === "cancel") this.withOwner(() => this.serving.get(id)?.abort());
      else if (kind === "reply") this.waiting.get(id)?.resolve(body);
      else this.waiting.get(id)?.reject(new Error(String(body)));
    } catch {
      this.child.kill("SIGKILL");
    }
  }

  private async serve(owner: Owner, id: number, request: ToPi): Promise<void> {
    const serving = new AbortController();
    this.serving.set(id, serving);
    try {
      const result = await owner.serve(request, serving.signal);
      if (id) this.send("reply", id, result);
    } catch (error) {
      if (id) this.send("failure", id, messageOf(error));
    }
    this.serving.delete(id);
  }

  private end(cause: string): void {
    if (this.ended) return;
    this.ended = new Error(`Fabric's host ended during this call (${cause}). What the call had done by then stands.`);
    for (const serving of this.serving.values()) serving.abort();
    if (!this.closing) this.withOwner((owner) => owner.lost(cause, this.started));
    for (const { reject } of this.waiting.values()) reject(this.ended);
  }
}
