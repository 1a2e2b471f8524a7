// agents.handoff and /fabric prewalk: work that moves to another model at the end of a fabric_exec call.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { arm, assertHas, eventually, launch, newWorld, outerResult, ownWorld, quiet, said, test } from "./harness/sessions.mjs";
import { put, script } from "./harness/world.mjs";

// Main runs on mock/a, so a request to any other model is the executor's.
let world;
before(async () => (world = await newWorld({ config: { prewalk: { model: "mock/b" } }, files: { "README.md": "demo\n", ".gitignore": "build/\n.pi/\n" } })));
after(() => world?.close());

/** A session of its own for test `t`, with `executor()` listing the requests made since to models other than `main`. */
async function session(t, { args, main = "a", within = world } = {}) {
  const pi = await launch(within, args);
  t.after(() => pi.quit());
  const from = within.model.requests.length;
  return Object.assign(pi, { executor: () => within.model.requests.slice(from).filter((request) => request.model !== main) });
}
const handoff = (options, ...steps) => `agents.handoff(${JSON.stringify({ model: "mock/b", task: script(...steps), ...options })} as any)`;
const write = (path) => `await pi.write({ path: "${path}", content: "x" }); return { wrote: "${path}" };`;
const backOnMain = (pi) => eventually("Main's own model", async () => {
  const { model, isStreaming, isCompacting } = await pi.state();
  return pi.executor().length && model.id === "a" && !isStreaming && !isCompacting;
});

test("handoff returns a marker, the program runs on, and the child then starts from the finished call", async (t) => {
  const pi = await session(t);
  await pi.prompt("the guard must expire tokens");
  const code = `
    const marker = await ${handoff({ name: "finisher" }, { tool: "bash", args: { command: "cat later.txt | tee child.txt" } }, { say: "saw $tool" })};
    await pi.bash({ command: "sleep 2; printf 'later work' > later.txt" });
    return { marker };`;
  const { text, isError } = await outerResult(pi, code);
  const result = JSON.parse(text);
  assert.equal(isError, false);
  assertHas(result, { handedOff: true, completed: true, status: "completed", implementation: "saw later work", error: undefined });
  assertHas(result.agent, { name: "finisher", runner: "pi", model: "mock/b", toolCalls: 1 });
  assert.equal(readFileSync(join(world.project, "child.txt"), "utf8"), "later work");

  const [request] = pi.executor();
  assert.match(said(request), /the guard must expire tokens/);
  const calls = request.body.messages.flatMap((message) => message.tool_calls ?? []);
  assert.deepEqual(calls.map((call) => [call.function.name, JSON.parse(call.function.arguments).code]), [["fabric_exec", code]]);
  assert.deepEqual(JSON.parse(said(request, "tool")), { marker: { scheduled: true, status: "deferred", boundary: "fabric_exec_end" } });
});

test("Main keeps its model and history, and goes on from the child's report", async (t) => {
  const pi = await session(t);
  await pi.prompt("an early remark");
  await outerResult(pi, `return ${handoff({ thinking: "low", tools: ["read"] }, { tool: "read", args: { path: "README.md" } }, { say: "report with $tools" })};`);
  assert.equal(pi.executor()[0].body.reasoning_effort, "low");
  await pi.prompt("what happened?");
  const request = world.model.requests.at(-1);
  assert.equal(request.model, "a");
  assert.match(said(request), /an early remark/);
  assert.equal(JSON.parse(said(request, "tool")).implementation, "report with read");
});

test("a child that fails is reported as not completed, with its error", async (t) => {
  const pi = await session(t);
  const result = JSON.parse((await outerResult(pi, `return ${handoff({}, { status: 400, error: "executor refused" })};`)).text);
  assertHas(result, { handedOff: true, completed: false, status: "failed" });
  assert.match(result.error, /executor refused/);
});

test("when sees the calls that succeeded earlier, each under the ref it resolved to", async (t) => {
  const pi = await session(t);
  await outerResult(pi, `
    await pi.write({ path: "facts.txt", content: "x" });
    await pi.read({ path: "facts.txt" });
    await tools.call({ ref: "pi." + "read", args: { path: "facts.txt" } });
    await pi.read({ path: "missing.txt" }).catch(() => 0);
    let facts: unknown;
    await agents.handoff({ model: "mock/b", task: "${script({ say: "ok" })}", when: ({ calls, count }) => {
      facts = [calls.map((call) => call.ref), count(), count("pi.read"), count(["pi.write", "pi.read"]), count("pi.edit")];
      return true;
    } });
    return facts;`);
  assert.deepEqual(JSON.parse(said(pi.executor()[0], "tool")), [["pi.write", "pi.read", "pi.read"], 3, 2, 3, 0]);
});

test("a false or asynchronous predicate, or a missing model, is an error and starts no child", async (t) => {
  const pi = await session(t);
  await assert.rejects(pi.agents.handoff({ model: "mock/b", when: ({ count }) => count("pi.edit") >= 1 }), /when|predicate/);
  await assert.rejects(pi.agents.handoff({ model: "mock/b", when: async () => true }), /when|predicate/);
  await assert.rejects(pi.agents.handoff({ task: "anything" }), /model/);
  await quiet();
  assert.deepEqual(pi.executor(), []);
});

test("compact gives the child a summary with the preserved facts, and still the outer result", async (t) => {
  const pi = await session(t);
  for (let turn = 0; turn < 10; turn++) await pi.prompt(`${"filler words ".repeat(2500)} ${script({ say: "ok" })}`);
  await outerResult(pi, `await ${handoff({ compact: { preserve: ["the port is 4242"] } }, { say: "ok" })}; return { frontier: "reached" };`);
  const request = pi.executor().at(-1);
  assert.match(said(request), /the port is 4242/);
  assert.ok(said(request).length < 250_000, "the full history has 325,000 characters");
  assert.deepEqual(JSON.parse(said(request, "tool")), { frontier: "reached" });
  await pi.prompt("and Main?");
  assert.ok(said(world.model.requests.at(-1)).length > 325_000, "Main's own history is not compacted");
});

test("compact is accepted as a literal option", async (t) => {
  const pi = await session(t);
  const { text } = await outerResult(pi, `return agents.handoff({ model: "mock/b", task: "${script({ say: "ok" })}", compact: true });`);
  assert.match(text, /"completed": ?true/);
});

/** Hands off to `target` from a session in which `provider/model` has already thought aloud; returns the child's request. */
async function afterThinking(t, { provider, model, api }, thinkingSignature, target) {
  const [file, timestamp] = [join(world.root, `${randomUUID()}.jsonl`), new Date().toISOString()];
  const usage = { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 } };
  const content = [{ type: "thinking", thinking: "weigh the cache first", thinkingSignature }, { type: "text", text: "I have a plan" }];
  put(file, [
    { type: "session", version: 3, id: randomUUID(), timestamp, cwd: world.project },
    { type: "message", id: "aaaa0001", parentId: null, timestamp, message: { role: "user", content: "make a plan", timestamp: 1 } },
    { type: "message", id: "aaaa0002", parentId: "aaaa0001", timestamp, message: { role: "assistant", content, provider, model, api, usage, stopReason: "stop", timestamp: 2 } },
  ].map((entry) => `${JSON.stringify(entry)}\n`).join(""));
  const pi = await session(t, { args: ["--session", file, "--model", `${provider}/${model}`], main: model });
  await outerResult(pi, `return ${handoff({ model: target }, { say: "ok" })};`);
  assert.ok(readFileSync(file, "utf8").includes(JSON.stringify(content)), "the source session is untouched");
  return pi.executor()[0];
}

test("thinking is stripped for an executor that cannot take it, and replaced by a digest that cites its entry", async (t) => {
  const request = await afterThinking(t, { provider: "mock", model: "a", api: "openai-completions" }, "reasoning_content", "other/c");
  const assistant = JSON.stringify(request.body.messages.filter((message) => message.role === "assistant"));
  assert.match(assistant, /I have a plan/);
  assert.doesNotMatch(assistant, /weigh the cache first/);
  assert.match(JSON.stringify(request.body.messages), /aaaa0002/);
  assert.match(JSON.stringify(request.body.messages), /weigh the cache first/);
});

// Pi leaves out thinking that another model produced, so a new signature alone does not get it to the executor.
test("a reasoning executor on OpenAI completions gets the thinking text without the foreign signature", async (t) => {
  const request = await afterThinking(t, { provider: "other", model: "c", api: "anthropic-messages" }, "foreign-signature", "mock/b");
  assert.match(JSON.stringify(request.body.messages.filter((message) => message.role === "assistant")), /weigh the cache first/);
  assert.doesNotMatch(JSON.stringify(request.body), /foreign-signature/);
});

test("in-place prewalk ignores reads, continues on the executor after the first write, then restores the model", async (t) => {
  const pi = await session(t);
  await arm(pi);
  await outerResult(pi, `await pi.read({ path: "README.md" }); await pi.bash({ command: "ls" }); await pi.edit({ path: "README.md", edits: [{ oldText: "absent", newText: "x" }] }).catch(() => 0); return 0;`);
  assert.deepEqual(pi.executor(), []);
  assert.match(await pi.command("/fabric prewalk --status"), /mock\/b/);

  const from = world.model.requests.length;
  await outerResult(pi, `await pi.write({ path: "one.txt", content: "x" }); ${write("two.txt")}`);
  await backOnMain(pi);
  assert.ok(existsSync(join(world.project, "two.txt")));
  assert.deepEqual(world.model.requests.slice(from, from + 2).map((request) => request.model), ["a", "b"]);
  assert.match(said(pi.executor()[0]), /get ready/);
  assert.ok(pi.events.some((event) => event.type === "message_end" && event.message.model === "b"), "the executor speaks in Main's own transcript");
  assert.equal(JSON.parse(readFileSync(join(world.agentDir, "settings.json"), "utf8")).defaultModel, "a");

  const requests = pi.executor().length;
  assert.deepEqual(JSON.parse((await outerResult(pi, write("three.txt"))).text), { wrote: "three.txt" });
  assert.equal(pi.executor().length, requests, "one write uses up the arm");
});

test("prewalk with a task submits it at once, and --off disarms", async (t) => {
  const pi = await session(t);
  assert.doesNotMatch(await pi.command("/fabric prewalk --status"), /mock\/b/);
  await pi.command("/fabric prewalk Implement the token guard");
  await pi.answered("Implement the token guard");
  assert.match(await pi.command("/fabric prewalk --status"), /mock\/b/);
  await pi.command("/fabric prewalk --off");
  assert.doesNotMatch(await pi.command("/fabric prewalk --status"), /mock\/b/);
  assert.deepEqual(JSON.parse((await outerResult(pi, write("off.txt"))).text), { wrote: "off.txt" });
  assert.deepEqual(pi.executor(), []);
});

test("a shell write triggers prewalk and is named in the report, unless git ignores the file", async (t) => {
  const pi = await session(t);
  await arm(pi);
  await outerResult(pi, `await pi.bash({ command: "mkdir -p build; echo x > build/out" }); return 0;`);
  assert.deepEqual(pi.executor(), []);
  const { text } = await outerResult(pi, `await pi.bash({ command: "echo more >> README.md" }); return 0;`);
  assertHas(JSON.parse(text).trigger, { ref: "fs.drift", files: ["README.md"] });
  await backOnMain(pi);
});

test("alwaysRearm arms each session and each next task, and detectShellWrites false ignores the shell", async (t) => {
  const within = await ownWorld(t, { config: { agents: { enabled: false }, prewalk: { model: "mock/b", alwaysRearm: true, detectShellWrites: false, compactOnReturn: false } } });
  const pi = await session(t, { within });
  await pi.prompt("get ready");
  await outerResult(pi, `await pi.bash({ command: "echo more >> README.md" }); return 0;`);
  assert.deepEqual(pi.executor(), []);
  for (const count of [1, 2]) {
    await outerResult(pi, write(`task-${count}.txt`));
    await backOnMain(pi);
    assert.equal(pi.executor().length, count);
    await pi.prompt("get ready");
  }
});

test("trajectory prewalk forks the call into a child, then has Main verify on its own model", async (t) => {
  const within = await ownWorld(t, { config: { prewalk: { model: "mock/b", mode: "trajectory", thinking: "low" } } });
  const pi = await session(t, { within });
  await arm(pi);
  await outerResult(pi, `await pi.read({ path: "README.md" }); return 0;`);
  assert.deepEqual(pi.executor(), []);
  const result = JSON.parse((await outerResult(pi, write("guard.ts"))).text);
  assertHas(result, { handedOff: true, completed: true, status: "completed" });
  assert.match(said(pi.executor()[0], "tool"), /"wrote": ?"guard.ts"/);
  assert.equal(pi.executor()[0].body.reasoning_effort, "low");
  await eventually("Main's verification turn", async () => (await pi.messages()).at(-1).role === "assistant");
  const verify = within.model.requests.at(-1);
  assert.deepEqual([verify.model, verify.turns.at(-1).role], ["a", "user"]);
  assert.match(said(verify, "tool"), /handedOff/);
  assert.ok((await pi.messages()).every((message) => message.model !== "b"));
});
