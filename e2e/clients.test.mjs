// Sessions of the real Claude Code and Codex as participants, after fabric setup.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { configureCodex, program, startClaude, startCodex } from "./harness/mcp.mjs";
import { activations, actor, directive, newest, quiet, start } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

const roots = async (world, runner) => JSON.parse((await world.fabric(["ps", "--json"])).stdout).filter((who) => who.kind === "root" && who.runner === runner);
const rootIs = (world, runner, status) => until(`${runner} to be ${status}`, async () => (await roots(world, runner)).find((root) => root.status === status));
const open = (world, name) => put(join(world.project, `${name}.open`), "");
/** How often the newest request that has `text` has it, outside the model's own replies. */
const timesSeen = (world, text) =>
  world.model.requests.map(({ turns }) => turns.filter(({ role }) => role !== "assistant").map((turn) => turn.text).join().split(text).length - 1).findLast(Boolean);

async function withClaude(world, args) {
  await world.fabric(["setup", "claude"]);
  const claude = startClaude(world, args);
  // Claude Code waits only briefly for its servers, and a hook that comes before the server is lost.
  await rootIs(world, "claude", "idle");
  return claude;
}

test("a Pi session steers Claude Code at work, and wakes it when idle", async (world) => {
  const [claude, pi] = await Promise.all([withClaude(world), start(world)]);
  const working = claude.prompt(`go ${script({ tool: "Bash", args: { command: hold("work") } }, { say: "done" })}`);
  await reached(world, "work");
  await rootIs(world, "claude", "running");
  const [peer] = await pi.agents.peers();
  assert.deepEqual([peer.runner, peer.status], ["claude", "running"]);
  await pi.agents.steer({ id: peer.id, message: "turn left" });
  open(world, "work");
  await working;
  assert.equal(timesSeen(world, "turn left"), 1);

  await rootIs(world, "claude", "idle");
  await pi.agents.followUp({ id: peer.id, message: "now turn right" });
  assert.match(await claude.answer(), /From main Main \(session:.*\nnow turn right/);
  assert.equal(await claude.exec("return 1;"), "1");
  assert.deepEqual([timesSeen(world, "turn left"), timesSeen(world, "now turn right")], [1, 1]);
}, { extension: process.env.FABRIC_PACKAGE });

test("mail too long for one hook reaches Claude Code's model whole and once", async (world) => {
  const claude = await withClaude(world);
  const { id } = await rootIs(world, "claude", "idle");
  const words = (name, count) => Array.from({ length: count }, (_, i) => `${name}é${i};`);
  async function assertRead(sent) {
    await until("the last word", () => timesSeen(world, sent.at(-1)), 30_000);
    await rootIs(world, "claude", "idle");
    const { turns } = world.model.requests.findLast(({ turns }) => JSON.stringify(turns).includes(sent.at(-1)));
    assert.deepEqual(turns.filter(({ role }) => role !== "assistant").flatMap(({ text }) => text.match(new RegExp(`${sent[0].split("é")[0]}é\\d+;`, "g")) ?? []), sent);
  }
  const [idle, busy] = [words("idle", 10_000), words("busy", 4000)];
  await world.fabric(["steer", id, idle.join(" ")]);
  await assertRead(idle);

  const working = claude.prompt(`go ${script({ tool: "Bash", args: { command: hold("work") } }, { say: "done" })}`);
  await reached(world, "work");
  for (const part of [busy.slice(0, 3000), busy.slice(3000, 3500), busy.slice(3500)]) await world.fabric(["steer", id, part.join(" ")]);
  open(world, "work");
  await working;
  await assertRead(busy);
});

test("claude -p reads the rest of long mail before it exits", async (world) => {
  await world.fabric(["setup", "claude"]);
  const input = `go ${script({ tool: "Bash", args: { command: hold("work") } }, { say: "done" })}`;
  const ended = world.command("claude", ["-p", "--allowedTools", "Bash"], { input });
  await reached(world, "work");
  const { id } = await until("its root", async () => (await roots(world, "claude"))[0]);
  await world.fabric(["steer", id, `${"word ".repeat(6000)}the end`]);
  open(world, "work");
  await ended;
  assert.ok(timesSeen(world, "word the end"));
});

test("Claude Code can be woken before its first prompt and after /clear", async (world) => {
  const claude = await withClaude(world);
  const { id } = await rootIs(world, "claude", "idle");
  await world.fabric(["steer", id, "good morning"]);
  assert.match(await claude.answer(), /good morning/);
  await claude.prompt("/clear");
  await world.fabric(["steer", id, "still there?"]);
  assert.match(await claude.answer(), /still there\?/);
  claude.child.kill("SIGKILL");
  await noProcesses(world);
});

test("the hooks do not hold up claude -p, and a resumed session is the same root", async (world) => {
  await world.fabric(["setup", "claude"]);
  const input = `go ${script({ tool: "mcp__fabric__fabric_exec", args: program("return (await agents.self()).id;") }, { say: "$tool" })}`;
  const ask = async (...args) => (await world.command("claude", ["-p", "--allowedTools", "mcp__fabric", ...args], { input })).stdout.trim();
  const id = await ask();
  assert.equal(await ask("--resume", id.replace("session:", "")), id);
  await noProcesses(world);
});

test("Claude Code puts an approval to its driver, and passes long output whole", async (world) => {
  const claude = await withClaude(world, ["--permission-prompt-tool", "stdio"]);
  const answered = claude.exec('await pi.bash("touch approved"); return "word ".repeat(19_000) + "end";');
  const { request_id, request } = await claude.take("an elicitation", ({ request }) => request?.subtype === "elicitation");
  assert.match(request.message, /execute access/);
  claude.send({ type: "control_response", response: { subtype: "success", request_id, response: { action: "accept", content: { answer: "Allow once" } } } });
  assert.equal(await answered, `${"word ".repeat(19_000)}end`);
  assert.equal(world.file("approved"), "");
});

test("Claude Code's hooks feed actors, and a supervisor's message starts a turn", async (world) => {
  const claude = await withClaude(world);
  const events = ["input", "tool_error", "turn_end"];
  const watchers = events.map((event) => actor(event, [{ say: "noted" }], { events: [event], runner: "native", tools: [] }));
  await claude.exec(`for (const options of ${JSON.stringify(watchers)}) await agents.create(options as any);`);
  await claude.prompt(`fix the roof ${script({ tool: "Bash", args: { command: "echo leaky pipe; exit 3" } }, { say: "gave up" })}`);
  for (const [event, text] of [["input", "fix the roof"], ["tool_error", "leaky pipe"], ["turn_end", "gave up"]]) {
    await until(`${event} to reach its actor`, () => activations(world, event).some((request) => newest(request).includes(text)));
  }
  const options = { events: ["agent_settled"], responseMode: "directive", delivery: "followUp", triggerTurn: true, runner: "native", tools: [] };
  await claude.exec(`await agents.create(${JSON.stringify(actor("supervisor", [directive({ action: "message", message: "keep going" })], options))} as any);`);
  assert.match(await claude.answer(), /keep going/);
  assert.match(newest(activations(world, "supervisor")[0]), /fix the roof[^]*Bash \(failed\)[^]*gave up/);
  assert.equal(activations(world, "input").filter((request) => newest(request).includes('"text":"<task-notification>')).length, 0);
});

test("a supervisor cannot wake Claude Code for ever", async (world) => {
  const claude = await withClaude(world);
  const options = { events: ["agent_settled"], responseMode: "directive", delivery: "followUp", triggerTurn: true, runner: "native", tools: [] };
  await claude.exec(`await agents.create(${JSON.stringify(actor("supervisor", [directive({ action: "message", message: "keep going" })], options))} as any);`);
  await claude.answer();
  await quiet();
  await rootIs(world, "claude", "idle");
  assert.ok(activations(world, "supervisor").length <= 3);
  const before = activations(world, "supervisor").length;
  await claude.prompt("hello again");
  await until("the supervisor to go on", () => activations(world, "supervisor").length > before);
}, { config: { mesh: { maxIdleRounds: 2 } } });

async function withCodex(world) {
  const file = configureCodex(world);
  await world.fabric(["setup", "codex"]);
  writeFileSync(file, readFileSync(file, "utf8").replace("fabric_exec = {", 'fabric_exec = { approval_mode = "approve",'));
}
const execStep = (code) => ({ tool: "fabric_exec", args: program(code) });
const fromCodex = async (world, ...steps) => (await world.command("codex", ["exec", `go ${script(...steps, { say: "$tool" })}`])).stdout;

test("Codex fans out readers, gets long output whole, and a shell sees what it stored", async (world) => {
  await withCodex(world);
  const seen = await fromCodex(world, execStep(`
    const reports = await parallel(["x", "y"], (name) => agent(script({ tool: "read", args: { path: "README.md" } }, { say: name + " saw $tool" }), { tools: ["read"] }));
    await mesh.put({ key: "by", value: (await agents.self()).runner });
    return reports + "word ".repeat(19_000);`));
  assert.match(seen, /x saw demo[^]*y saw demo/);
  assert.ok(seen.includes("word ".repeat(18_999)));
  assert.equal((await world.run('return (await mesh.get({ key: "by" })).value;')).value, "codex");
  await noProcesses(world);
});

test("a program from Codex gets no shell until the user's settings grant it", async (world) => {
  await withCodex(world);
  assert.match(await fromCodex(world, execStep('return pi.bash("touch direct");')), /execute/);
  assert.match(await fromCodex(world, execStep('return agent("hi", { tools: ["bash"] });')), /execute/);
  put(join(world.agentDir, "fabric.json"), { approvals: { execute: "allow" } });
  await fromCodex(world, execStep('return pi.bash("touch granted");'));
  assert.deepEqual([world.file("direct"), world.file("granted")], [undefined, ""]);
});

test("Codex puts an approval to its driver, and an idle thread is woken for its mail", async (world) => {
  await withCodex(world);
  const codex = await startCodex(world);
  const ended = codex.prompt(`go ${script(execStep('return pi.bash("touch approved");'), { say: "done" })}`);
  const { id } = await codex.take("an elicitation", ({ method }) => method === "mcpServer/elicitation/request");
  codex.send({ id, result: { action: "accept", content: { answer: "Allow once" } } });
  await ended;
  assert.equal(world.file("approved"), "");

  await world.fabric(["steer", `session:${codex.threadId}`, "mind the gap"]);
  await codex.turnEnd();
  assert.match(newest(world.model.requests.at(-1)), /Call fabric_inbox/);
  const read = { tool: "fabric_inbox", args: {} };
  await codex.prompt(`go ${script(read, read, { say: "done" })}`);
  assert.deepEqual([timesSeen(world, "mind the gap"), timesSeen(world, "No message is waiting")], [1, 1]);
});

test("long mail beside a long result reaches Codex's model whole", async (world) => {
  await withCodex(world);
  const codex = await startCodex(world);
  await codex.prompt(`go ${script(execStep("return 1;"), { say: "done" })}`);
  const words = Array.from({ length: 28_000 }, (_, i) => `w${i}z;`);
  const send = `await agents.steer({ id: "main", message: Array.from({ length: ${words.length} }, (_, i) => "w" + i + "z;").join(" ") }); return "x".repeat(95_000);`;
  await codex.prompt(`go ${script(execStep(send), { tool: "fabric_inbox", args: {} }, { say: "done" })}`);
  const results = world.model.requests.at(-1).turns.filter(({ role }) => role === "tool");
  assert.equal(results.flatMap(({ text }) => text.match(/w\d+z;/g) ?? []).join(), words.join());
});

test("a wake-up that Claude Code holds back at its limit comes after /clear", async (world) => {
  const claude = await withClaude(world);
  const { id } = await rootIs(world, "claude", "idle");
  await claude.prompt("hello");
  let sent = 0;
  for (let isHeld = false; !isHeld; ) {
    await rootIs(world, "claude", "idle");
    await world.fabric(["steer", id, `mail ${++sent};`]);
    isHeld = (await claude.take("an answer, or the limit", ({ type, key }) => type === "result" || key === "stop-hook-block-cap")).type !== "result";
    assert.ok(sent < 30, "Claude Code has no such limit");
  }
  await claude.prompt("/clear");
  await claude.prompt("again");
  await until("the mail that was held back", () => timesSeen(world, `mail ${sent};`), 30_000);
});
