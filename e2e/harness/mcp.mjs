// Drivers for `fabric mcp`: a bare client, and the real Claude Code and Codex kept open.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { PRELUDE, put, script, until } from "./world.mjs";

/**
 * @typedef {Awaited<ReturnType<typeof import("./world.mjs").createWorld>>} World
 * @typedef {Record<string, any>} Message
 */

/**
 * A program that speaks JSON lines. `messages` collects what it writes.
 * @param {World} world @param {string} program @param {string[]} args @param {object} [env]
 */
function startLines(world, program, args, env) {
  const child = spawn(program, args, { cwd: world.project, env: { ...world.env, ...env }, stdio: ["pipe", "pipe", "ignore"] });
  const [messages, replies] = [[], new Map()];
  child.stdin.on("error", () => {});
  createInterface({ input: child.stdout }).on("line", (line) => {
    const message = JSON.parse(line);
    messages.push(message);
    if (!message.method) replies.get(message.id)?.(message);
  });
  const send = (/** @type {Message} */ message) => child.stdin.write(`${JSON.stringify(message)}\n`);
  return {
    child, messages, send, exited: once(child, "exit"),
    /** Waits for the first message that `matches`, and takes it out of `messages`. @param {string} what @param {(message: Message) => unknown} matches */
    async take(what, matches) {
      const found = await until(what, () => messages.find(matches), 60_000);
      return messages.splice(messages.indexOf(found), 1)[0];
    },
    /** A promise of the response, which also has the request's `id`. @param {string} method @param {object} [params] */
    request(method, params) {
      const id = replies.size + 1;
      const response = new Promise((resolve) => replies.set(id, resolve));
      send({ method, params, jsonrpc: "2.0", id });
      return Object.assign(response, { id });
    },
  };
}

/** @type {(code: string) => { code: string, resultFormat: string }} */
export const program = (code) => ({ code: PRELUDE + code, resultFormat: "json" });

/** @param {World} world @param {{ capabilities?: object, env?: object }} [options] */
export async function startClient(world, { capabilities = {}, env } = {}) {
  const client = startLines(world, process.env.FABRIC_BIN, ["mcp"], env);
  await client.request("initialize", { protocolVersion: "2025-11-25", capabilities, clientInfo: { name: "test", version: "1" } });
  client.send({ jsonrpc: "2.0", method: "notifications/initialized" });
  /** @type {(code: string, _meta?: object) => Promise<Message> & { id: number }} */
  const call = (code, _meta) => client.request("tools/call", { name: "fabric_exec", arguments: program(code), _meta });
  /** @param {string} code */
  async function exec(code) {
    const start = performance.now();
    const { content, isError } = (await call(code)).result;
    return { text: content.map((block) => block.text).join("\n"), content, isError, ms: performance.now() - start };
  }
  return { ...client, call, exec };
}

/** Claude Code as a driver keeps it open, with whatever `fabric setup claude` gave it. @param {World} world @param {string[]} [args] */
export function startClaude(world, args = []) {
  const stream = ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"];
  const claude = startLines(world, "claude", ["-p", ...stream, "--allowedTools", "mcp__fabric,Bash", ...args], { FABRIC_WAKE: "1" });
  const answer = async () => (await claude.take("Claude Code's answer", ({ type }) => type === "result")).result;
  const prompt = (/** @type {string} */ content) => (claude.send({ type: "user", message: { role: "user", content } }), answer());
  const exec = (/** @type {string} */ code) => prompt(`go ${script({ tool: "mcp__fabric__fabric_exec", args: program(code) }, { say: "$tool" })}`);
  return { ...claude, answer, prompt, exec };
}

/** Points Codex at the scripted model, and gives the path of its settings. @param {World} world */
export function configureCodex(world) {
  const path = join(world.home, ".codex/config.toml");
  put(path, `# mine\nmodel = "m"\nmodel_provider = "mock"\n\n[model_providers.mock]\nname = "mock"\nbase_url = "${world.model.url}/v1"\nwire_api = "responses"\n`);
  return path;
}

/** One thread of `codex app-server`. @param {World} world */
export async function startCodex(world) {
  const codex = startLines(world, "codex", ["app-server"]);
  await codex.request("initialize", { clientInfo: { name: "test", version: "1" } });
  codex.send({ method: "initialized" });
  const threadId = (await codex.request("thread/start", { cwd: world.project })).result.thread.id;
  const turnEnd = () => codex.take("the end of Codex's turn", ({ method }) => method === "turn/completed");
  const prompt = (/** @type {string} */ text) => (codex.request("turn/start", { threadId, input: [{ type: "text", text }] }), turnEnd());
  return { ...codex, threadId, turnEnd, prompt };
}
