// A throwaway home and git project wired to the scripted model, with drivers for real Pi and the fabric command.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, readdirSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { script, startModel } from "./scripted-model.mjs";

export { script, sleep };

export const checkout = resolve(import.meta.dirname, "../..");
process.env.FABRIC_PACKAGE ??= checkout;
process.env.FABRIC_BIN ??= join(checkout, "target/debug/fabric");

/** $0.11 for the default reply of 100 input and 10 output tokens. */
const cost = { input: 1000, output: 1000, cacheRead: 0, cacheWrite: 0 };

/** Lets a program script its own children: `agents.run({ task: script({ say: "hi" }) })`. */
export const PRELUDE = 'const script = (...steps: any[]) => "SCRIPT" + ":" + encodeURIComponent(JSON.stringify(steps)) + ":END"; ';

export function put(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === "string" || Buffer.isBuffer(content) ? content : JSON.stringify(content));
}

/** Polls until `probe` returns something truthy, and returns it. */
export async function until(what, probe, timeoutMs = 20_000) {
  for (const deadline = Date.now() + timeoutMs; Date.now() < deadline; await sleep(25)) {
    const found = await probe();
    if (found) return found;
  }
  throw new Error(`timed out waiting for ${what}`);
}

/** Ids of the live processes whose environment has this throwaway home (Linux). */
export const processesAt = (home) => readdirSync("/proc").filter((pid) => {
  try { return /^\d+$/.test(pid) && readFileSync(`/proc/${pid}/environ`, "utf8").split("\0").includes(`HOME=${home}`); } catch { return false; }
}).map(Number);

/** All are stopped first, or one could see another die and still clean up. */
export function killAt(home) {
  for (const signal of ["SIGSTOP", "SIGKILL"]) {
    for (const pid of processesAt(home)) try { process.kill(pid, signal); } catch { /* it has just ended */ }
  }
}

/** Ids of a world's processes that run this subcommand of fabric, such as `pi-host`. */
export const running = (world, subcommand) => world.processes().filter((pid) => commandLine(pid).split("\0")[1] === subcommand);

/** Empty once the process has ended. */
export function commandLine(pid) {
  try { return readFileSync(`/proc/${pid}/cmdline`, "utf8"); } catch { return ""; }
}

/**
 * `extension` is the Pi package under test, `config` the global fabric.json, `files` the project's first commit.
 * Models: mock/a (default, sees images) and mock/b over OpenAI completions; other/c over Anthropic messages.
 */
export async function createWorld({ extension, config = {}, files = { "README.md": "demo\n" }, trust = "always", env: extraEnv } = {}) {
  const model = await startModel();
  const root = realpathSync(mkdtempSync(join(tmpdir(), "fabric-world-")));
  const [home, project, tmp] = ["home", "project", "tmp"].map((name) => join(root, name));
  mkdirSync(tmp);
  const agentDir = join(home, ".pi/agent");
  put(join(agentDir, "models.json"), {
    providers: {
      mock: { baseUrl: `${model.url}/v1`, api: "openai-completions", apiKey: "none", models: [{ id: "a", cost, reasoning: true, input: ["text", "image"] }, { id: "b", cost, reasoning: true }] },
      other: { baseUrl: model.url, api: "anthropic-messages", apiKey: "none", models: [{ id: "c", cost }] },
    },
  });
  put(join(agentDir, "settings.json"), { defaultProvider: "mock", defaultModel: "a", defaultProjectTrust: trust });
  put(join(agentDir, "fabric.json"), config);
  put(join(home, ".gitconfig"), "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n");
  for (const [name, content] of Object.entries(files)) put(join(project, name), content);

  const env = {
    PATH: process.env.PATH, HOME: home, TMPDIR: tmp, TMUX_TMPDIR: tmp, LANG: "C.UTF-8", TERM: "xterm-256color",
    PI_OFFLINE: "1", ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: "none", CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => ["FABRIC_BIN", "FABRIC_STORE_URL"].includes(name))), ...extraEnv,
  };
  const git = (...args) => execFileSync("git", args, { cwd: project, env, encoding: "utf8" });
  for (const args of [["init", "-q"], ["add", "-A"], ["commit", "-qm", "start"]]) git(...args);

  const world = {
    root, home, project, agentDir, env, model, git,
    processes: () => processesAt(home),
    pi: (args) => startPi(world, extension, args),
    command: (program, args, options) => startCommand(world, program, args, options),
    fabric: (args, options) => startCommand(world, process.env.FABRIC_BIN, args, options),
    async close() {
      killAt(home);
      model.close();
      rmSync(root, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  return world;
}

/** Runs a program in the world: a promise of { code, stdout, stderr } that also has `kill(signal)`. */
function startCommand(world, program, args, { input = "", cwd = world.project } = {}) {
  const child = spawn(program, args, { cwd, env: world.env });
  const output = { stdout: "", stderr: "" };
  for (const name in output) child[name].setEncoding("utf8").on("data", (data) => (output[name] += data));
  child.stdin.on("error", () => {}).end(input);
  return Object.assign(once(child, "close").then(([code]) => ({ code, ...output })), { kill: (signal) => child.kill(signal) });
}

/** One real `pi --mode rpc` session. `events` collects everything it emits. */
export async function startPi(world, extension, args = []) {
  const child = spawn("pi", ["--mode", "rpc", ...(extension ? ["-e", extension] : []), ...args], { cwd: world.project, env: world.env });
  const events = [];
  const waiters = new Set();
  let [stderr, rest, nextId] = ["", "", 0];
  child.stdin.on("error", () => {});
  child.stderr.on("data", (data) => (stderr += data));
  child.stdout.setEncoding("utf8").on("data", (data) => {
    const lines = (rest + data).split("\n");
    rest = lines.pop();
    for (const line of lines) {
      const event = { ...JSON.parse(line), at: performance.now() };
      events.push(event);
      for (const waiter of waiters) if (waiter.matches(event) && waiters.delete(waiter)) waiter.resolve(event);
    }
  });
  const closed = once(child, "exit");
  const died = closed.then(() => Promise.reject(new Error(`pi exited: ${stderr.slice(-500)}`)));
  died.catch(() => {});
  const next = (matches) => Promise.race([new Promise((resolve) => waiters.add({ matches, resolve })), died]);

  const session = {
    pid: child.pid, events, next,
    write: (record) => child.stdin.write(`${JSON.stringify(record)}\n`),
    async send(command) {
      const id = `c${++nextId}`;
      const response = next((event) => event.type === "response" && event.id === id);
      session.write({ ...command, id });
      const { success, error, data } = await response;
      if (!success) throw new Error(`${command.type}: ${error}`);
      return data;
    },
    idle: () => until("an idle session", async () => !(await session.send({ type: "get_state" })).isStreaming, 60_000),
    /** Sends a prompt and waits until the session has settled. */
    async prompt(message, rest) {
      await session.idle();
      const settled = next((event) => event.type === "agent_settled");
      await Promise.all([session.send({ type: "prompt", message, streamingBehavior: "followUp", ...rest }), settled]);
    },
    /** Has the model call one tool: { text, isError, ms }. */
    async call(tool, args) {
      const from = events.length;
      await session.prompt(script({ tool, args }, { say: "done" }));
      const find = (type) => events.slice(from).find((event) => event.type === type && event.toolName === tool);
      const end = await until(`the end of ${tool}`, () => find("tool_execution_end"), 60_000);
      const text = end.result.content.map((block) => block.text ?? "").join("\n");
      return { text, isError: end.isError, ms: end.at - find("tool_execution_start").at };
    },
    exec: (code, options) => session.call("fabric_exec", { code: PRELUDE + code, resultFormat: "json", ...options }),
    /** Runs a program and returns its value; throws its error text. */
    async run(code, options) {
      const { text, isError } = await session.exec(code, options);
      if (isError) throw new Error(text);
      return JSON.parse(text);
    },
    async quit() { child.stdin.end(); await closed; },
    async kill() { child.kill("SIGKILL"); await closed; },
  };
  await session.send({ type: "get_state" });
  return session;
}
