// Handoffs and prewalks that go wrong, and the choice of an executor.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { arm, assertHas, eventually, gate, launch, newest, outerResult, ownWorld, said, test, textOf } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

async function session(t, config, args) {
  const world = await ownWorld(t, { config });
  const pi = await launch(world, args);
  const executor = () => world.model.requests.filter(({ model }) => model !== "a");
  const told = () => pi.events.filter(({ method }) => method === "notify").map(({ message }) => message).join("\n");
  const results = async () => (await pi.messages()).filter(({ role }) => role === "toolResult").map(textOf);
  return { world, pi, executor, told, results };
}
const exec = (code) => ({ tool: "fabric_exec", args: { code, resultFormat: "json" } });
const handoff = (options, ...steps) => `agents.handoff(${JSON.stringify({ model: "mock/b", task: script(...steps), ...options })} as any)`;
const WRITE = `await pi.write({ path: "first.txt", content: "x" }); return "wrote it";`;

/** Has Main make its first change, and queues `steps` for the executor. */
async function continueWith(world, pi, ...steps) {
  const hold = gate(world);
  const settled = pi.next(({ type }) => type === "agent_settled");
  await pi.send({ type: "prompt", message: script(exec(`await pi.bash(${JSON.stringify(hold.command)}); ${WRITE}`)) });
  await hold.reached();
  await pi.send({ type: "follow_up", message: script(...steps) });
  hold.open();
  return { settled };
}

test("outside Pi, a handoff and compact.* are refused with the reason", async (t) => {
  const world = await ownWorld(t);
  for (const call of ['agents.handoff({ model: "mock/b" })', "compact.request()", "compact.status()", "compact.cancel()"]) {
    const { code, stderr } = await world.fabric(["run", "-e", `await ${call};`]);
    assert.equal(code, 1);
    assert.match(stderr, /conversation of a Pi session/);
  }
  assert.deepEqual(world.model.requests, []);
});

test("an unknown or unauthenticated executor and other bad options are refused at the call", async (t) => {
  const { pi, executor } = await session(t);
  await assert.rejects(pi.agents.handoff({ model: "mock/z" }), /no single model `mock\/z` with credentials/);
  await assert.rejects(pi.agents.handoff({ model: "openai/gpt-4o" }), /with credentials/);
  await assert.rejects(pi.agents.handoff({ model: "mock/b", worktree: true }), /unknown option `worktree`/);
  await assert.rejects(pi.agents.handoff({ model: "mock/b", compact: { preserve: Array(17).fill("x") } }), /at most 16/);
  await assert.rejects(pi.agents.handoff({ model: "mock/b", compact: { instructions: "x".repeat(8193) } }), /8192/);
  assert.deepEqual(executor(), []);
});

test("a session without a file is forked too, once for each call, with its record and its cost", async (t) => {
  const { world, pi, executor } = await session(t, {}, ["--no-session"]);
  await pi.prompt("an early remark");
  const first = handoff({ compact: true, schema: { type: "object" } }, { say: '{"ok":true}' });
  const { text } = await outerResult(pi, `await ${first}; return await ${handoff({}, { say: "again" })}.catch((error) => error.message);`);
  const { implementation, agent } = JSON.parse(text);
  assert.deepEqual(implementation, { ok: true });
  assert.match(said(executor()[0]), /an early remark/);
  assert.match(said(executor()[0], "tool"), /already scheduled a handoff/);
  assert.equal((await pi.send({ type: "get_session_stats" })).cost.toFixed(2), (0.11 * world.model.requests.length).toFixed(2));

  const projects = join(world.agentDir, "fabric/projects");
  const lines = readFileSync(join(projects, readdirSync(projects)[0], "forks", `${agent.id}.jsonl`), "utf8").trim().split("\n");
  const { data } = lines.map((line) => JSON.parse(line)).find(({ type }) => type === "custom");
  assert.deepEqual([data.to, data.thinkingTransfer.policy, data.compaction.applied], ["mock/b", "preserved", false]);
});

test("a handoff among parallel top-level calls starts no child, and loses no result", async (t) => {
  const { pi, executor, results, told } = await session(t);
  await pi.prompt(script({ calls: [exec(`await ${handoff({}, { say: "no" })}; return "mine";`), exec('return "other";')] }));
  const [report, other] = await results();
  assertHas(JSON.parse(report), { handedOff: false, completed: false, status: "failed", output: "mine" });
  assert.equal(other, "other");
  assert.match(told(), /parallel tool calls/);
  assert.deepEqual(executor(), []);
});

test("trajectory prewalk stays armed when its call was one of several", async (t) => {
  const { pi, results } = await session(t, { prewalk: { model: "mock/b", mode: "trajectory" } });
  await arm(pi);
  await pi.prompt(script({ calls: [exec(WRITE), exec("return 1;")] }));
  assertHas(JSON.parse((await results())[0]), { handedOff: false, prewalk: true, output: "wrote it" });
  assertHas(JSON.parse((await outerResult(pi, WRITE)).text), { completed: true, mode: "trajectory", trigger: { ref: "pi.write" } });
});

test("an abort stops the child, says so, and leaves Main usable", async (t) => {
  const { world, pi, results, told } = await session(t);
  const hold = gate(world);
  await pi.send({ type: "prompt", message: script(exec(`return ${handoff({}, hold.step)};`)) });
  await hold.reached();
  await pi.send({ type: "abort" });
  assertHas(JSON.parse((await results())[0]), { handedOff: true, completed: false, status: "stopped" });
  assert.match(told(), /stopped.*interrupted/);
  hold.open();
  assert.deepEqual((await pi.agents.list()).map(({ status }) => status), ["stopped"]);
  assert.equal(hold.passed(), false);
});

test("an abort during an in-place continuation restores Main's model and thinking, and says why", async (t) => {
  const { world, pi, executor, told } = await session(t, { prewalk: { model: "mock/b", thinking: "low" } }, ["--thinking", "high"]);
  await arm(pi);
  await continueWith(world, pi, { sleep: 60_000, say: "late" });
  await until("the executor's second request", () => executor().length === 2);
  assert.equal(executor()[0].body.reasoning_effort, "low");
  assertHas(JSON.parse(said(executor()[0], "tool")), { prewalk: true, mode: "in-place", continued: true, output: "wrote it" });
  await pi.send({ type: "abort" });
  const { model, thinkingLevel } = await pi.state();
  assert.deepEqual([model.id, thinkingLevel], ["a", "high"]);
  assert.match(told(), /mock\/b was interrupted\. Main is on mock\/a/);
});

test("an in-place executor that fails gives Main its model back, and a turn to report", async (t) => {
  const { world, pi, told } = await session(t, { prewalk: { model: "mock/b", alwaysRearm: true } });
  await continueWith(world, pi, { status: 401, error: "bad key" });
  await pi.answered("took over after your first change");
  const request = world.model.requests.at(-1);
  assert.equal(request.model, "a");
  assert.match(newest(request), /bad key/);
  assert.match(told(), /mock\/b failed: .*bad key/s);
  assert.match(await pi.command("/fabric prewalk --status"), /armed/);
});

test("a model that the person picks during the continuation stays", async (t) => {
  const { world, pi } = await session(t, { prewalk: { model: "mock/b" } });
  await arm(pi);
  const hold = gate(world);
  const { settled } = await continueWith(world, pi, exec(`await pi.bash(${JSON.stringify(hold.command)});`));
  await hold.reached();
  await pi.send({ type: "set_model", provider: "other", modelId: "c" });
  hold.open();
  await settled;
  assert.equal((await pi.state()).model.id, "c");
});

test("prewalk with an executor that Pi lacks is not armed, or has Main report that", async (t) => {
  const { pi, told } = await session(t, { prewalk: { model: "openai/gpt-4o", alwaysRearm: true } });
  assert.match(await pi.command("/fabric prewalk do it"), /not armed.*openai\/gpt-4o/);
  assert.match(await pi.command("/fabric prewalk --of"), /did you mean `--off`/);
  assert.equal(pi.runs(), 0);
  const { text, isError } = await outerResult(pi, WRITE);
  assertHas(JSON.parse(text), { continued: false, status: "failed", output: "wrote it" });
  assert.equal(isError, false);
  assert.match(told(), /could not switch to openai\/gpt-4o/);
  assert.match(textOf((await pi.messages()).at(-1)), /^ack: .*did not complete.*propose what to do next/);
});

test("without prewalk.model the person picks the executor", async (t) => {
  const { pi, executor } = await session(t);
  async function answering(answer) {
    const asked = pi.next(({ method }) => method === "select");
    const shown = pi.command("/fabric prewalk");
    const { id, options } = await asked;
    assert.ok(options.includes("mock/b") && options.includes("other/c"));
    pi.write({ type: "extension_ui_response", id, ...answer });
    return shown;
  }
  assert.match(await answering({ cancelled: true }), /not armed.*prewalk\.model/);
  assert.match(await answering({ value: "other/c" }), /armed.*other\/c/);
  await outerResult(pi, WRITE);
  assert.deepEqual(executor().map(({ model }) => model), ["c"]);
});

test("what a person edits between tasks is no shell write, and a removed file is", async (t) => {
  const { world, pi } = await session(t, { prewalk: { model: "mock/b" } });
  await arm(pi);
  const shell = async (command) => JSON.parse((await outerResult(pi, `await pi.bash("${command}"); return {};`)).text).trigger;
  assert.equal(await shell("true"), undefined);
  put(join(world.project, "mine.txt"), "typed by hand");
  const saved = Date.now();
  await eventually("the clock of files to move on", () => Date.now() > saved + 50);
  assert.equal(await shell("true"), undefined);
  assert.deepEqual(await shell("rm mine.txt"), { ref: "fs.drift", files: ["mine.txt"] });
});
