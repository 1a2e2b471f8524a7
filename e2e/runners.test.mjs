// The Claude and Veda runners, and the transports. Needs the real claude, tmux and screen on PATH.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { chmodSync, existsSync, mkdirSync, readFileSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { delimiter, join, resolve } from "node:path";
import { after, afterEach, before, describe, it } from "node:test";
import { createWorld, put, script, sleep, until } from "./harness/world.mjs";

const extension = process.env.FABRIC_PACKAGE;
assert.ok(extension, "set FABRIC_PACKAGE to the Pi package under test");
const test = (name, body) => it(name, { timeout: 120_000 }, body);

let world, pi;

/** A group of tests that share one world and one Pi session. The world's PATH lacks the programs in `without`. */
function suite(name, { agents, without = [], prepare }, tests) {
  describe(name, () => {
    before(async () => {
      world = await createWorld({ extension, config: { agents: { notifyOnComplete: false, ...agents } } });
      const bin = join(world.root, "bin");
      mkdirSync(bin);
      const seen = new Set(["localterm", "herdr", "veda", ...without]);
      for (const dir of process.env.PATH.split(delimiter).filter(existsSync))
        for (const program of readdirSync(dir).filter((each) => !seen.has(each))) {
          seen.add(program);
          symlinkSync(resolve(dir, program), join(bin, program));
        }
      Object.assign(world.env, { PATH: bin, SCREENDIR: join(world.root, "screen") });
      put(join(world.home, ".profile"), `PATH='${bin}'\n`);
      mkdirSync(world.env.SCREENDIR, { mode: 0o700 });
      prepare?.();
      pi = await world.pi();
    });
    afterEach(() => pi.send({ type: "abort" }), { timeout: 30_000 });
    after(() => world.close());
    tests();
  });
}

/** Calls one guest function in a program of its own. */
const call = (name, args = {}) => pi.run(`return await ${name}(JSON.parse(π.args))`, { strings: { args: JSON.stringify(args) } });

/** A command that keeps a child busy until `open()`, for 30 seconds at most. `reached()` gives its process id. */
function gate(name) {
  const path = join(world.root, name);
  return {
    command: `echo $$ > '${path}.pid'; for i in $(seq 300); do [ -e '${path}.open' ] && break; sleep 0.1; done`,
    reached: () => until(`a child at ${name}`, () => existsSync(`${path}.pid`) && Number(readFileSync(`${path}.pid`, "utf8")), 60_000),
    open: () => put(`${path}.open`, ""),
  };
}

suite("the Claude runner", {}, () => {
  const claude = (args) => call("agents.run", { runner: "claude", ...args });
  const requests = (marker = "") => world.model.requests.filter(({ model, body }) => model.startsWith("claude") && JSON.stringify(body).includes(marker));

  test("runs a task with Claude's own tools, returns the standard result and keeps no session", async () => {
    const result = await claude({ task: `go ${script({ tool: "Bash", args: { command: "touch by-claude; cat README.md" } }, { say: "saw $tool" })}` });
    const { runner, status, toolCalls, turns, usage } = result;
    assert.deepEqual({ runner, status, toolCalls, turns }, { runner: "claude", status: "completed", toolCalls: 1, turns: 2 });
    assert.match(result.text, /^saw demo/);
    assert.deepEqual([usage.input, usage.output, usage.cost > 0], [200, 20, true]);
    assert.ok(existsSync(join(world.project, "by-claude")));
    assert.ok(requests(result.runnerSessionId).length > 0, "runnerSessionId is the id Claude sends with its requests");
    assert.ok(!readdirSync(world.home, { recursive: true }).some((path) => path.endsWith(`${result.runnerSessionId}.jsonl`) && path.startsWith(".claude")));
  });

  test("maps the tool allowlist to Claude's names", async () => {
    // Claude may add a placeholder tool of its own.
    const offered = async (tools) => (await claude({ tools, task: `go ${script({ say: "tools,$tools" })}` })).text.split(",").slice(1).filter((name) => name && !/Placeholder/.test(name));
    assert.deepEqual(await offered(undefined), ["Bash", "Edit", "Glob", "Grep", "Read", "Write"]);
    assert.deepEqual(await offered(["read", "find", "ls"]), ["Glob", "Read"]);
    assert.deepEqual(await offered([]), []);
  });

  test("refuses an unknown tool and recursion before launch", async () => {
    await assert.rejects(claude({ task: "never-launched", tools: ["read", "teleport"] }), /teleport/);
    await assert.rejects(claude({ task: "never-launched", recursive: true }), /recurs/i);
    await assert.rejects(call("rlm.query", { task: "never-launched", runner: "claude" }), /runner|claude/i);
    assert.equal(requests("never-launched").length, 0);
  });

  test("refuses fabric_exec as a tool", async () => {
    await assert.rejects(claude({ task: "wants Fabric", tools: ["read", "fabric_exec"] }), /fabric_exec/);
  });

  test("returns a value through Claude's own structured output", async () => {
    const schema = { type: "object", properties: { count: { type: "integer" } }, required: ["count"] };
    const result = await claude({ schema, task: `go ${script({ tool: "StructuredOutput", args: { count: 3 } }, { say: "done" })}` });
    assert.deepEqual([result.status, result.value], ["completed", { count: 3 }]);
  });

  test("lists the CLI's models without a model request, and runs with one of their keys", async () => {
    const earlier = requests().length;
    const keys = (await call("agents.models", { runner: "claude" })).map((model) => model.key);
    assert.equal(requests().length, earlier);
    assert.ok(keys.includes("claude/default") && keys.includes("claude/haiku") && keys.every((key) => key.startsWith("claude/")), keys.join());
    assert.match((await claude({ model: "claude/haiku", task: `go ${script({ say: "$model" })}` })).text, /^claude-haiku/);
  });

  test("keeps the user's customizations unless extensions is false", async (t) => {
    put(join(world.project, "CLAUDE.md"), "Remember: custom-instruction\n");
    t.after(() => rmSync(join(world.project, "CLAUDE.md")));
    await claude({ task: "usual-mode" });
    await claude({ task: "safe-mode-run", extensions: false });
    const customized = (marker) => JSON.stringify(requests(marker)[0].body).includes("custom-instruction");
    assert.deepEqual([customized("usual-mode"), customized("safe-mode-run")], [true, false]);
  });

  test("fails with the provider's message", async () => {
    const result = await claude({ task: `go ${script({ status: 400, error: "the oracle is unwell" })}` });
    assert.equal(result.status, "failed");
    assert.match(result.error, /the oracle is unwell/);
  });

  for (const name of ["steer", "followUp"]) {
    test(`delivers a ${name} into the child's conversation, and the run completes`, async () => {
      const held = gate(name);
      const { id } = await call("agents.spawn", { runner: "claude", task: `before-${name} ${script({ tool: "Bash", args: { command: held.command } }, { say: "answer-$turns" })}` });
      await held.reached();
      await call(`agents.${name}`, { id, message: `sent-by-${name}` });
      await sleep(1500);
      held.open();
      const heard = JSON.stringify((await until("the message", () => requests(`sent-by-${name}`)[0])).body);
      assert.ok(heard.includes(`before-${name}`));
      assert.equal(heard.includes("answer-1"), name === "followUp", "only a followUp waits for the first answer");
      await until("the run to complete", async () => (await sleep(500), await call("agents.status", { id })).status === "completed");
    });
  }
});

/** Stands in for the Veda CLI: records each call, and prints the envelope of `veda --json`. */
const VEDA = `#!/usr/bin/env node
const fs = require("node:fs");
const stdin = fs.readFileSync(0, "utf8");
fs.appendFileSync(process.env.HOME + "/veda-calls.jsonl", JSON.stringify({ argv: process.argv.slice(2), stdin }) + "\\n");
const failure = stdin.includes("backend-error") ? { error: "backend is out of quota" }
  : stdin.includes("no-design") ? { design: { ok: false, errors: ["no <program> block found in response"] } }
  : stdin.includes("no-report") ? { worker: { ok: false, reason: "no-block" } } : undefined;
const usage = { inputTokens: 120, outputTokens: 30, cachedTokens: 7 };
setTimeout(() => {
  console.log(JSON.stringify({ text: stdin.includes("as-json") ? '{"count": 3}' : "veda says hello", sessionId: "conversation-7", usage, ...failure }, null, 2));
  process.exitCode = failure ? 1 : 0;
}, stdin.includes("linger") ? 600000 : 0);
`;

suite("the Veda runner", {
  agents: { veda: { binary: "veda-stand-in" } },
  prepare() {
    put(join(world.env.PATH, "veda-stand-in"), VEDA);
    chmodSync(join(world.env.PATH, "veda-stand-in"), 0o755);
    put(join(world.home, "veda-calls.jsonl"), "");
  },
}, () => {
  const veda = (args) => call("agents.run", { runner: "veda", ...args });
  const callFor = (task) => readFileSync(join(world.home, "veda-calls.jsonl"), "utf8").split("\n").filter(Boolean).map((line) => JSON.parse(line)).find(({ stdin }) => stdin.includes(task));
  const flag = (argv, name) => (argv.includes(name) ? argv[argv.indexOf(name) + 1] : undefined);

  test("sends the task on stdin to an isolated session, and normalizes the envelope", async () => {
    const { id, runner, status, text, runnerSessionId, turns, usage } = await veda({ task: "plain-task" });
    assert.deepEqual({ runner, status, text, runnerSessionId, turns }, { runner: "veda", status: "completed", text: "veda says hello", runnerSessionId: "conversation-7", turns: 1 });
    assert.deepEqual([usage.input, usage.output, usage.cacheRead], [120, 30, 7]);
    const { argv } = callFor("plain-task");
    assert.deepEqual(["-b", "-p", "-S", "-m"].map((name) => flag(argv, name)), ["codex", "navigator-chat", `fabric-${id}`, undefined]);
    assert.deepEqual(["--json", "--no-sel", "--sandbox", "plain-task"].map((word) => argv.includes(word)), [true, true, false, false]);
  });

  test("forwards persona, model and tools, and validates a schema", async () => {
    await veda({ task: "with-options", persona: "frontend", model: "agy/gemini-3.1-pro-high", tools: ["read", "grep"] });
    assert.deepEqual(["-p", "-m", "--tools"].map((name) => flag(callFor("with-options").argv, name)), ["frontend", "agy/gemini-3.1-pro-high", "read,grep"]);
    const { value } = await veda({ task: "as-json", tools: [], schema: { type: "object", required: ["count"] } });
    assert.deepEqual(["--no-tools", "--tools"].map((word) => callFor("as-json").argv.includes(word)), [true, false]);
    assert.deepEqual(value, { count: 3 });
  });

  test("reports a backend error or a broken persona protocol as a failed run", async () => {
    for (const [task, cause] of [["backend-error", /out of quota/], ["no-design", /<program>/], ["no-report", /worker|no-block/]]) {
      const { status, error } = await veda({ task });
      assert.equal(status, "failed");
      assert.match(error, cause);
    }
  });

  test("refuses recursion and steering, but can be stopped", async () => {
    await assert.rejects(veda({ task: "wants-recursion", recursive: true }), /recurs/i);
    assert.equal(callFor("wants-recursion"), undefined);
    const { id } = await call("agents.spawn", { runner: "veda", task: "linger" });
    await until("Veda to start", () => callFor("linger"));
    await assert.rejects(call("agents.steer", { id, message: "turn left" }), /veda/i);
    await assert.rejects(call("agents.followUp", { id, message: "and then" }), /veda/i);
    assert.equal((await call("agents.stop", { id })).status, "stopped");
  });

  test("has an empty model list", async () => {
    assert.deepEqual((await call("agents.models", { runner: "veda" })).map((model) => model.key), []);
  });
});

const transportOf = async (transport) => {
  const result = await call("agents.run", { transport, task: script({ say: "ok" }) });
  assert.deepEqual([result.status, result.text], ["completed", "ok"]);
  return result.transport;
};

suite("transports", {}, () => {
  const output = (program, ...args) => spawnSync(program, args, { env: world.env, encoding: "utf8" }).stdout;
  const terminals = {
    tmux: { attach: /^tmux attach-session -t =?(\S+)$/, sessions: () => output("tmux", "list-sessions", "-F", "#{session_name}") },
    screen: { attach: /^screen -r (\S+)$/, sessions: () => output("screen", "-ls") },
  };

  test("process is the default, and has nothing to attach to", async () => {
    const { transport, attachCommand, status } = await call("agents.run", { task: "hello" });
    assert.deepEqual([transport, attachCommand, status], ["process", undefined, "completed"]);
  });

  for (const [transport, { attach, sessions }] of Object.entries(terminals)) {
    /** Spawns a child, and returns once it is busy inside a live session. */
    async function start(name) {
      const held = gate(`${transport}-${name}`);
      const handle = await call("agents.spawn", { transport, task: script({ tool: "bash", args: { command: held.command } }, { say: "from a terminal" }) });
      const pid = await held.reached();
      assert.equal(handle.transport, transport);
      assert.match(handle.attachCommand, attach);
      const session = handle.attachCommand.match(attach)[1];
      assert.ok(sessions().includes(session), "spawn returns while the child's session is live");
      return { ...handle, ...held, pid, session };
    }

    test(`${transport} runs the child in a detached session, which /fabric attach names`, async () => {
      const { id, attachCommand, open } = await start("run");
      const from = pi.events.length;
      await pi.send({ type: "prompt", message: `/fabric attach ${id}` });
      await until("the attach command", () => JSON.stringify(pi.events.slice(from)).includes(attachCommand));
      open();
      const { status, text } = await call("agents.wait", { id });
      assert.deepEqual([status, text], ["completed", "from a terminal"]);
    });

    test(`${transport} loses its session and its processes when the child is stopped`, async () => {
      const { id, pid, session } = await start("stop");
      assert.equal((await call("agents.stop", { id })).status, "stopped");
      await until("the session and the command to end", () => !sessions().includes(session) && !world.processes().includes(pid), 15_000);
    });
  }

  test("auto prefers tmux to screen", async () => assert.equal(await transportOf("auto"), "tmux"));
});

suite("transports without tmux", { without: ["tmux"] }, () => {
  test("auto picks screen", async () => assert.equal(await transportOf("auto"), "screen"));
});

suite("transports without tmux or screen", { without: ["tmux", "screen"] }, () => {
  test("auto picks process, and naming a missing transport is an error", async () => {
    assert.equal(await transportOf("auto"), "process");
    for (const transport of ["tmux", "screen", "localterm", "herdr"]) await assert.rejects(call("agents.run", { transport, task: "hello" }), new RegExp(transport, "i"));
  });
});
