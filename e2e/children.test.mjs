// Pi, Claude Code and Veda as children: reuse, leftover processes, broken programs and budgets. Veda is a stand-in.
import assert from "node:assert/strict";
import { chmodSync, readFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { put, script } from "./harness/world.mjs";

const SHELL_TOOL = { pi: "bash", claude: "Bash" };
const shell = (command, runner = "pi") => ({ tool: SHELL_TOOL[runner], args: { command } });
const agent = (request) => `await agents.run(${JSON.stringify({ runner: "pi", ...request })})`;
const whoami = script(shell("echo $PPID"), { say: "$tool" });
const sent = (world, text) => JSON.stringify(world.asked(text)[0].body);

/** The values of `expressions`, evaluated in turn by one program. */
async function values(world, expressions, ...flags) {
  const { value, error } = await world.run(`return [${expressions.join(",")}];`, ...flags);
  assert.equal(error, undefined);
  return value;
}

/** Puts a shell script in front of the real program, which it can call as `$REAL`. */
async function shadow(world, program, body) {
  const real = (await world.command("sh", ["-c", `command -v ${program}`])).stdout.trim();
  const path = join(world.root, "bin", program);
  put(path, `#!/bin/sh\nREAL='${real}'\n${body}\n`);
  chmodSync(path, 0o755);
  world.env.PATH = join(world.root, "bin") + delimiter + world.env.PATH;
}

test("a Pi child's streamed deltas never reach the host", async (world) => {
  await shadow(world, "pi", `"$REAL" "$@" | tee '${join(world.project, "printed")}'`);
  const [{ text }] = await values(world, [agent({ task: script({ say: "word".repeat(50), chunks: 50 }) })]);
  assert.equal(text, "word".repeat(50));
  assert.match(world.file("printed"), /"type":"message_end"/);
  assert.doesNotMatch(world.file("printed"), /"type":"message_update"/);
});

test("a reused Pi shows a run nothing of the last one", async (world) => {
  const [first, second] = await values(world, [
    agent({ task: `first secret ${whoami}`, model: "mock/b", thinking: "high" }),
    agent({ task: `second task ${whoami}` }),
  ]);
  assert.equal(second.text, first.text, "one process served both");
  assert.doesNotMatch(sent(world, "second task"), /first secret/);
  const { model, body } = world.asked("second task")[0];
  assert.deepEqual([model, body.reasoning_effort, second.usage], ["a", "medium", first.usage]);
});

test("a reused Pi starts the user's extensions afresh, and cancels their dialogs", async (world) => {
  put(join(world.agentDir, "extensions/counter.js"), `export default (pi) => {
    let runs = 0;
    pi.on("before_agent_start", async (event, ctx) => {
      event.systemPromptOptions.appendSystemPrompt += "run " + ++runs + ", confirmed " + await ctx.ui.confirm("Sure?", "");
    });
  };`);
  const [first, second] = await values(world, [agent({ task: whoami }), agent({ task: `second task ${whoami}` })]);
  assert.equal(second.text, first.text, "one process served both");
  assert.match(sent(world, "second task"), /run 1, confirmed false/);
});

test("a Pi child gets the context files as they are now", async (world) => {
  const edit = 'await pi.write("AGENTS.md", "new rule")';
  await values(world, [agent({ task: "early task" }), edit, agent({ task: "late task" })]);
  assert.deepEqual([sent(world, "early task").match(/(old|new) rule/)[0], sent(world, "late task").match(/(old|new) rule/)[0]], ["old rule", "new rule"]);
}, { files: { "AGENTS.md": "old rule" } });

test("a Pi child keeps the user's prompt and settings, and takes a long task as text", async (world) => {
  const settings = () => readFileSync(join(world.agentDir, "settings.json"), "utf8");
  const before = settings();
  put(join(world.agentDir, "APPEND_SYSTEM.md"), "from the user");
  put(join(world.agentDir, "prompts/review.md"), "an expanded template");
  const task = `/review long task ${"x".repeat(200_000)}`;
  await values(world, ['await agents.run({ runner: "pi", model: "mock/b", task: "/review long task " + "x".repeat(200000) })']);
  const [system, user] = world.asked("long task")[0].turns;
  assert.match(system.text, /from the user[^]*from Fabric/);
  assert.equal(user.text.trim(), task);
  assert.equal(settings(), before);
}, { config: { guidance: [{ models: ["mock/*"], content: "from Fabric" }] } });

test("a model that Pi lacks is an error, not a near match", async (world) => {
  const { value, error } = await world.run(`return (${agent({ task: "hi", model: "mock/bb" })}).error;`);
  assert.match(error ?? value, /mock\/bb.*did you mean `mock\/b`/);
  assert.equal(world.model.requests.length, 0);
});

test("what Pi spends on compaction counts", async (world) => {
  put(join(world.agentDir, "settings.json"), { defaultProvider: "mock", defaultModel: "a", compaction: { keepRecentTokens: 1 } });
  const [{ usage, turns }] = await values(world, [agent({ task: script({ say: "done", usage: { input: 125_000 } }) })]);
  const requests = world.model.requests.length;
  assert.deepEqual([turns, requests > 1, usage.output], [1, true, 10 * requests]);
});

for (const runner of ["pi", "claude"]) {
  const job = script(shell("sh job.sh", runner), { say: "started" });
  const files = { "job.sh": "setsid sleep 600 >/dev/null 2>&1 &\necho $! > job.pid\n" };

  test(`a ${runner} child's background job ends with its run`, async (world) => {
    const running = world.start(`${agent({ runner, task: job })}; await pi.bash(${JSON.stringify(hold("after"))});`);
    await reached(world, "after");
    const pid = Number(world.file("job.pid"));
    assert.deepEqual([pid > 0, world.processes().includes(pid)], [true, false]);
    put(join(world.project, "after.open"), "");
    assert.equal((await running).code, 0);
    await noProcesses(world);
  }, { files });

  test(`killing Fabric ends a ${runner} child and its jobs`, async (world) => {
    const running = world.start(agent({ runner, task: script(shell("sh job.sh", runner), shell("sh hold.sh", runner)) }));
    await reached(world, "busy");
    running.kill("SIGKILL");
    await noProcesses(world);
  }, { files: { ...files, "hold.sh": hold("busy") } });

  for (const [fault, body, status, cause] of [
    ["crashes", "echo out of memory >&2; exit 7", "failed", /7.*out of memory/],
    ["prints garbage", "echo Welcome aboard; exec sleep 600", "failed", /Welcome aboard/],
    ["floods its output", "exec cat /dev/zero", "failed", /more than 64 MiB/],
    ["hangs", "trap '' TERM; exec sleep 600", "timed_out", /time/],
  ]) {
    test(`a ${runner} child that ${fault} fails its run, and the next is fine`, async (world) => {
      await shadow(world, runner, `[ -e broken ] || exec "$REAL" "$@"\n${body}`);
      const [broken, next] = await values(world, [
        agent({ runner, task: "hi", cwd: "bad" }), agent({ runner, task: script({ say: "fine" }), timeoutMs: 100_000 }),
      ], ...(fault === "hangs" ? ["-c", "agents.timeoutMs=1000"] : []));
      assert.deepEqual([broken.status, next.text], [status, "fine"]);
      assert.match(broken.error, cause);
      await noProcesses(world);
    }, { files: { "bad/broken": "" } });
  }

  test(`a ${runner} child over its budget makes no further request`, async (world) => {
    const step = { ...shell("true", runner), say: "working" };
    const [{ usage: { cost } }] = await values(world, [agent({ runner, task: script({ say: "one reply" }) })]);
    const task = `big spender ${script(...Array(10).fill(step))}`;
    const [stopped] = await values(world, [agent({ runner, task })], "-c", `agents.budgetUsd=${2.5 * cost}`);
    assert.deepEqual([stopped.status, stopped.text, Math.round(stopped.usage.cost / cost)], ["timed_out", "working", 3]);
    assert.match(stopped.error, /budget/i);
    await noProcesses(world);
    assert.equal(world.asked("big spender").length, 3);
  });

  test(`a ${runner} child reads its steering before its next request`, async (world) => {
    const { value } = await world.run(`
      const { id } = await agents.spawn(${JSON.stringify({ runner, task: `steer me ${script(shell("sh hold.sh", runner), { say: "ok" })}` })});
      await pi.bash("until [ -e busy.reached ]; do sleep 0.05; done");
      await agents.steer({ id, message: "/turn left" });
      await pi.bash("touch busy.open");
      return agents.wait({ id });`);
    assert.deepEqual([value.status, value.turns], ["completed", 2]);
    assert.match(JSON.stringify(world.asked("steer me")[1].body), /\/turn left/);
  }, { files: { "hold.sh": hold("busy") } });
}

test("a Pi that dies while it is warm is replaced", async (world) => {
  const { value } = await world.run(`
    const { text } = ${agent({ task: whoami })};
    await pi.bash("kill -9 " + Number(text));
    return ${agent({ task: script({ say: "fine" }) })};`);
  assert.deepEqual([value.status, value.text], ["completed", "fine"]);
});

test("Claude takes commands and file mentions as text, and gives an array under a schema", async (world) => {
  const schema = { type: "array", items: { $ref: "#/$defs/count" }, $defs: { count: { type: "integer" } } };
  const task = `/clear and see @notes.txt ${script({ tool: "StructuredOutput", args: { value: [1, 2] } })}`;
  const [{ value }] = await values(world, [agent({ runner: "claude", tools: [], schema, task })]);
  assert.deepEqual(value, [1, 2]);
  assert.doesNotMatch(sent(world, "/clear and see"), /private words/);
}, { files: { "notes.txt": "private words" } });

test("a Claude actor's command ends inside its activation, so each message gets its own answer", async (world) => {
  const background = script({ tool: "Bash", args: { command: "echo done", run_in_background: true } }, { say: "$tool" });
  const ask = (message) => `(await agents.ask(${JSON.stringify({ id: "clerk", message })})).text`;
  const create = 'await agents.create({ name: "clerk", instructions: "File it.", runner: "claude", tools: ["bash"] })';
  const [, first, second] = await values(world, [create, ask(background), ask(script({ say: "second" }))], "--trust");
  assert.doesNotMatch(first, /running in background/);
  assert.deepEqual([second, world.model.requests.length], ["second", 3]);
});

test("Claude inherits neither an effort nor the messaging token of the session that Fabric serves", async (world) => {
  await shadow(world, "claude", 'echo "[$CLAUDE_CODE_MESSAGING_TOKEN]" > token; exec "$REAL" "$@"');
  await values(world, [agent({ runner: "claude", task: "think little", thinking: "low" })]);
  assert.deepEqual([world.asked("think little")[0].body.output_config.effort, world.file("token")], ["low", "[]\n"]);
}, { env: { CLAUDE_CODE_EFFORT_LEVEL: "max", CLAUDE_CODE_MESSAGING_TOKEN: "made-up" } });

const withVeda = { config: { agents: { runner: "veda", veda: { binary: join(import.meta.dirname, "harness/veda.mjs") } } } };
const veda = (request) => agent({ runner: "veda", ...request });

test("Veda gets its task on standard input, and leaves the repository clean", async (world) => {
  const [{ id, text, usage, runnerSessionId }] = await values(world, [veda({ task: "--help me", thinking: "off", tools: ["read", "ls"] })]);
  assert.deepEqual([text, usage.cost, runnerSessionId], ["an answer", 0.5, "thread-1"]);
  const { flags, prompt } = JSON.parse(readFileSync(join(world.home, "veda-calls.jsonl"), "utf8"));
  assert.deepEqual([flags.session, flags.reasoning, flags.tools, flags.sandbox], [`fabric-${id}`, "minimal", "read,glob", "read-only"]);
  assert.match(prompt, /\n--help me$/);
  assert.equal(world.git("status", "--porcelain"), "");
}, withVeda);

test("Veda's failures name their cause, and an allowlist that it would ignore is refused", async (world) => {
  const [down, unreported] = await values(world, [veda({ task: "overload" }), veda({ task: "go", persona: "worker" })]);
  assert.deepEqual([down.status, down.usage.cost, unreported.status], ["failed", 0.5, "failed"]);
  assert.match(down.error + unreported.error, /backend is down.*no-block/);
  const [missing] = await values(world, [veda({ task: "go" })], "-c", "agents.veda.backend=agy");
  assert.match(missing.error, /'agy' is not available/);
  const { error } = await world.run(veda({ task: "go", tools: ["read"] }), "-c", "agents.veda.backend=claude-code");
  assert.match(error, /claude-code backend would give more/);
}, withVeda);
