// One-shot Pi children: their lifecycle, options and limits, and the workflow, council and rlm helpers over them.
import assert from "node:assert/strict";
import { existsSync, readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, it } from "node:test";
import { createWorld, put, script, sleep, until } from "./harness/world.mjs";

const extension = process.env.FABRIC_PACKAGE;
assert.ok(extension, "set FABRIC_PACKAGE to the Pi package under test");
const test = (name, body) => it(name, { timeout: 120_000 }, body);

let world, pi;

/** A group of tests that share one world and one Pi session. */
function suite(name, options, tests) {
  describe(name, () => {
    before(async () => {
      world = await createWorld({ extension, ...options });
      pi = await world.pi();
    });
    afterEach(() => pi.send({ type: "abort" }), { timeout: 30_000 });
    after(() => world.close());
    tests();
  });
}

/** Calls one guest function in a program of its own. */
const call = (name, args = {}) => pi.run(`return await ${name}(JSON.parse(π.args))`, { strings: { args: JSON.stringify(args) } });
const run = (args) => call("agents.run", args);
const bash = (command) => ({ tool: "bash", args: { command } });
/** The steps of a recursive child that runs `code` and answers with its result. */
const program = (code) => [{ tool: "fabric_exec", args: { code, resultFormat: "json" } }, { say: "$tool" }];

/** The prose of a request's user turns, without the scripts in them. */
const prose = (request) => request.turns.filter((turn) => turn.role === "user").map((turn) => turn.text.replace(/SCRIPT:\S+?:END/g, "")).join("\n");
const hasFabric = (request) => request.body.tools?.some((tool) => (tool.name ?? tool.function.name) === "fabric_exec");
/** The model requests of the non-recursive children that were told `marker`. */
const requestsOf = (marker) => world.model.requests.filter((request) => !hasFabric(request) && prose(request).includes(marker));
const mainWasTold = (marker) => world.model.requests.some((request) => hasFabric(request) && prose(request).includes(marker));

/** A step that keeps a child inside a bash call until `open()`. `pid()` is that shell's id once it runs. */
function gate(name) {
  const path = join(world.root, name);
  const pid = () => existsSync(`${path}.pid`) && Number(readFileSync(`${path}.pid`, "utf8"));
  return {
    step: bash(`echo $$ > '${path}.pid'; until [ -e '${path}.open' ]; do sleep 0.1; done`),
    pid, reached: () => until(`a child at ${name}`, pid, 60_000), open: () => put(`${path}.open`, ""),
  };
}

const COUNT = { type: "object", properties: { count: { type: "integer" } }, required: ["count"], additionalProperties: false };
const files = { "README.md": "demo\n", "pkg/AGENTS.md": "House style: tabs-only-here\n" };

suite("a child", { files, config: { agents: { notifyOnComplete: false } } }, () => {
  test("runs to completion and reports its final text, usage, turns and tool calls", async () => {
    const result = await run({ name: "reader", task: script({ say: "looking", tool: "read", args: { path: "README.md" } }, { say: "found $tool" }) });
    const { name, runner, transport, status, turns, toolCalls, cwd, usage, error } = result;
    assert.deepEqual({ name, runner, transport, status, turns, toolCalls, cwd, error },
      { name: "reader", runner: "pi", transport: "process", status: "completed", turns: 2, toolCalls: 1, cwd: world.project, error: undefined });
    assert.equal(result.text.trim(), "found demo");
    assert.deepEqual([usage.input, usage.output, usage.cost.toFixed(2)], [200, 20, "0.22"]);
  });

  test("sees neither Main's conversation nor an earlier child's", async () => {
    await pi.prompt("main-only-remark");
    await run({ task: "first-child-remark" });
    await run({ task: "second-child-remark" });
    assert.doesNotMatch(JSON.stringify(requestsOf("second-child-remark")[0].body), /main-only-remark|first-child-remark/);
  });

  test("outlives the program that spawned it, and shows in status, list, wait and /fabric agents", async () => {
    const held = gate("spawned");
    const { id } = await call("agents.spawn", { name: "background-job", task: script(held.step, { say: "finished" }) });
    await held.reached();
    assert.equal((await call("agents.status", { id })).status, "running");
    assert.equal((await call("agents.list")).find((entry) => entry.id === id).name, "background-job");
    const from = pi.events.length;
    await pi.send({ type: "prompt", message: "/fabric agents" });
    await until("the listing", () => JSON.stringify(pi.events.slice(from)).includes("background-job"));
    held.open();
    for (const name of ["agents.wait", "agents.wait", "agents.status"]) {
      const result = await call(name, { id });
      assert.deepEqual([result.id, result.status, result.text], [id, "completed", "finished"]);
    }
  });

  test("can be stopped, which ends the command it is running", async () => {
    const held = gate("stopped");
    const { id } = await call("agents.spawn", { task: `stop-me ${script(held.step, { say: "too late" })}` });
    const pid = await held.reached();
    assert.equal((await call("agents.stop", { id })).status, "stopped");
    assert.equal((await call("agents.wait", { id })).status, "stopped");
    await until("the command to end", () => !world.processes().includes(pid));
    assert.equal(requestsOf("stop-me").length, 1);
  });

  test("is stopped when the user aborts the program that waits for it", async () => {
    const held = gate("aborted");
    const running = pi.exec(`return await agents.run({ name: "aborted-job", task: π.task })`, { strings: { task: script(held.step) } });
    const pid = await held.reached();
    await pi.send({ type: "abort" });
    await running;
    await until("the command to end", () => !world.processes().includes(pid));
    await until("the stopped status", async () => (await call("agents.list")).find((entry) => entry.name === "aborted-job").status === "stopped");
  });

  test("is not started for an invalid request, and an unknown id is an error", async () => {
    await assert.rejects(run({ task: "wrong-request", runner: "gemini" }));
    await assert.rejects(run({ task: "wrong-request", persona: "reviewer" }), /persona/);
    await assert.rejects(run({ task: "wrong-request", colour: "red" }), /colour/);
    await assert.rejects(run({ name: "wrong-request" }), /task/);
    await assert.rejects(call("agents.wait", { id: "no-such-run" }), /no-such-run/);
    assert.equal(requestsOf("wrong-request").length, 0);
  });

  test("has a log that pages from the newest entries back to the oldest", async () => {
    const { id } = await run({ task: script(bash("echo early-$((1+1))"), bash("true"), bash("true"), { say: "over" }) });
    const { whole, pages } = await pi.run(`
      const read = async (page: any) => (await agents.log({ id: π.id, type: "run", ...page })) as any;
      const offsets = (page: any) => page.events.map((event: any) => event.offset);
      const whole = await read({ lines: 5000 });
      const pages = [await read({ lines: 3 })];
      while (pages[0].hasMore) pages.unshift(await read({ lines: 3, before: pages[0].before }));
      return { whole: { offsets: offsets(whole), hasMore: whole.hasMore, early: JSON.stringify(whole.events).includes("early-2") }, pages: pages.map(offsets) };`, { strings: { id } });
    assert.deepEqual([whole.hasMore, whole.early, pages.length > 1, pages.at(-1).length], [false, true, true, 3]);
    assert.deepEqual(pages.flat(), whole.offsets);
    assert.deepEqual(whole.offsets, [...new Set(whole.offsets)].sort((a, b) => a - b));
  });

  test("with a schema is shown the schema, and returns a value only if it is valid", async () => {
    const good = await run({ schema: COUNT, task: `tally-things ${script({ say: '{"count": 3}' })}` });
    assert.deepEqual([good.status, good.value], ["completed", { count: 3 }]);
    assert.match(JSON.stringify(requestsOf("tally-things")[0].body), /\\?"count\\?"/);
    const bad = await run({ schema: COUNT, task: script({ say: '{"count": "three"}' }) });
    assert.deepEqual([bad.status, bad.value, typeof bad.error], ["failed", undefined, "string"]);
  });

  test("gets the default tools, or only those it is given", async () => {
    const offered = async (tools) => (await run({ tools, task: script({ say: "[$tools]" }) })).text;
    assert.equal(await offered(undefined), "[bash,edit,find,grep,ls,read,write]");
    assert.equal(await offered(["read", "ls"]), "[ls,read]");
    assert.equal(await offered([]), "[]");
    await run({ tools: ["read"], task: script(bash("touch not-allowed"), { say: "tried" }) });
    assert.ok(!existsSync(join(world.project, "not-allowed")));
  });

  test("uses the model and thinking it is given, else Main's model and medium", async () => {
    const used = async (marker, options) => {
      await run({ task: marker, ...options });
      const { model, body } = requestsOf(marker)[0];
      return [model, body.reasoning_effort];
    };
    assert.deepEqual(await used("pick-one", { model: "mock/b", thinking: "high" }), ["b", "high"]);
    assert.deepEqual(await used("pick-two", {}), ["a", "medium"]);
    assert.equal((await used("pick-three", { model: "other/c" }))[0], "c");
    await pi.send({ type: "set_model", provider: "mock", modelId: "b" });
    assert.deepEqual(await used("pick-four", { thinking: "low" }).finally(() => pi.send({ type: "set_model", provider: "mock", modelId: "a" })), ["b", "low"]);
  });

  test("fails with the provider's message, but survives an error that a retry cures", async () => {
    const failed = await run({ task: script({ status: 400, error: "the oracle is unwell" }) });
    assert.equal(failed.status, "failed");
    assert.match(failed.error, /the oracle is unwell/);
    const cured = await run({ task: script({ status: 503, times: 1, say: "second time lucky" }) });
    assert.deepEqual([cured.status, cured.text, cured.error], ["completed", "second time lucky", undefined]);
  });

  test("works in its cwd, reported canonically, with that directory's AGENTS.md", async () => {
    symlinkSync(join(world.project, "pkg"), join(world.project, "link"));
    const result = await run({ cwd: "link", task: `where-am-i ${script(bash("pwd -P"), { say: "$tool" })}` });
    assert.deepEqual([result.cwd, result.text.trim()], [join(world.project, "pkg"), join(world.project, "pkg")]);
    assert.match(JSON.stringify(requestsOf("where-am-i")[0].body), /tabs-only-here/);
  });

  test("is refused a cwd that is missing, is a file, or comes with recursion", async () => {
    await assert.rejects(run({ task: "bad-cwd", cwd: "no-such-dir" }), /no-such-dir/);
    await assert.rejects(run({ task: "bad-cwd", cwd: "README.md" }), /README\.md/);
    await assert.rejects(run({ task: "bad-cwd", cwd: "pkg", recursive: true }), /cwd/);
    await assert.rejects(call("rlm.query", { task: "bad-cwd", cwd: "pkg" }), /cwd/);
    assert.ok(!world.model.requests.some((request) => prose(request).includes("bad-cwd")));
  });

  test("with a worktree writes on its own branch, kept until cleanup", async () => {
    const { id, cwd, branch } = await run({ name: "fixer", worktree: true, task: script(bash("touch fix.txt"), { say: "ok" }) });
    assert.match(branch, /^pi-fabric\/fixer-./);
    assert.equal(world.git("-C", cwd, "branch", "--show-current").trim(), branch);
    assert.deepEqual([existsSync(join(cwd, "fix.txt")), existsSync(join(world.project, "fix.txt"))], [true, false]);
    assert.equal((await call("agents.cleanup", { id, deleteBranch: true })).cleaned, true);
    assert.deepEqual([existsSync(cwd), world.git("branch", "--list", branch), world.git("worktree", "list").includes(cwd)], [false, "", false]);
  });

  test("with a worktree keeps the selected subdirectory, and a plain cleanup keeps its commits", async () => {
    const result = await run({ cwd: "pkg", worktree: true, task: script(bash("touch new && git add new && git commit -qm from-child"), { say: "ok" }) });
    assert.equal(result.cwd, join(result.worktree, "pkg"));
    await call("agents.cleanup", { id: result.id });
    assert.ok(!existsSync(result.worktree));
    assert.equal(world.git("show", "--name-only", "--format=%s", result.branch).trim(), "from-child\n\npkg/new");
  });

  /** Sends a message while a child is inside its first tool call. Returns its result and its last request's turns. */
  async function interrupt(name) {
    const held = gate(name);
    const { id } = await call("agents.spawn", { task: script(held.step, { say: "original answer" }) });
    await held.reached();
    const receipt = await call(`agents.${name}`, { id, message: `by-${name} ${script({ say: "new answer" })}` });
    assert.deepEqual([receipt.queued, receipt.routed, typeof receipt.messageId], [true, "local", "string"]);
    await sleep(1500);
    held.open();
    const result = await call("agents.wait", { id });
    await assert.rejects(call(`agents.${name}`, { id, message: "too late" }));
    return { result, roles: requestsOf(`by-${name}`)[0].turns.map((turn) => turn.role).filter((role) => role !== "system") };
  }

  test("gets a steer after its current tool call and before its next model call", async () => {
    const { result, roles } = await interrupt("steer");
    assert.deepEqual([result.status, result.text, roles], ["completed", "new answer", ["user", "assistant", "tool", "user"]]);
  });

  test("gets a followUp once it has answered", async () => {
    const { result, roles } = await interrupt("followUp");
    assert.deepEqual([result.status, result.text, roles], ["completed", "new answer", ["user", "assistant", "tool", "assistant", "user"]]);
  });

  test("keeps the configured timeout when a call asks for less", async () => {
    const result = await run({ timeoutMs: 1000, task: script({ sleep: 2500, say: "unhurried" }) });
    assert.deepEqual([result.status, result.text], ["completed", "unhurried"]);
  });

  test("does not notify Main when notifyOnComplete is off", async () => {
    const { id } = await call("agents.spawn", { name: "quiet", task: script({ say: "unannounced-result" }) });
    await until("the child to finish", async () => (await call("agents.status", { id })).status === "completed", 60_000);
    await sleep(2000);
    assert.ok(!mainWasTold("unannounced-result"));
  });
});

suite("notifyOnComplete", {}, () => {
  test("starts a Main turn with the result of a detached child, but not of one that was waited for", async () => {
    await pi.run(`const { id } = await agents.spawn({ name: "awaited", task: script({ sleep: 1000, say: "awaited-result" }) }); return [(await agents.wait({ id })).status]`);
    const held = gate("detached");
    await call("agents.spawn", { name: "detached", task: script(held.step, { say: "detached-result" }) });
    await held.reached();
    held.open();
    await until("Main to be told", () => mainWasTold("detached-result"), 60_000);
    assert.ok(!mainWasTold("awaited-result"));
  });
});

suite("workflow helpers", { files }, () => {
  test("agent returns text, or the value with a schema, and throws with its label when the child fails", async () => {
    const [text, value, failure, names] = await pi.run(`return [
      await agent(script({ say: "plain" }), { label: "talker" }),
      await workflow.agent<{ count: number }>(script({ say: '{"count":2}' }), { label: "counter", schema: ${JSON.stringify(COUNT)} }),
      await agent(script({ status: 400, error: "no thanks" }), { label: "doomed" }).catch((error) => ({ message: error.message })),
      (await agents.list()).map((entry: any) => entry.name)]`);
    assert.deepEqual([text, value], ["plain", { count: 2 }]);
    assert.match(failure.message, /doomed/);
    assert.match(failure.message, /no thanks/);
    assert.ok(names.includes("talker"));
  });

  test("parallel keeps order, honours concurrency and wants functions", async () => {
    const value = await pi.run(`
      let active = 0, peak = 0;
      const job = (ms: number) => async () => { peak = Math.max(peak, ++active); await new Promise((done) => setTimeout(done, ms)); active--; return ms; };
      const results = await parallel([90, 10, 50, 20, 1].map(job), { concurrency: 2 });
      return { results, peak, mapped: await workflow.parallel(["a", "b"], (item, index) => item + index), none: await parallel([]) };`);
    assert.deepEqual(value, { results: [90, 10, 50, 20, 1], peak: 2, mapped: ["a0", "b1"], none: [] });
    await assert.rejects(pi.run("return await parallel([Promise.resolve(1)] as any)"), /function/);
  });

  test("pipeline takes each item through its stages without waiting for the other items", async () => {
    const value = await pi.run(`
      let release: any; const fastFinished = new Promise((resolve) => (release = resolve));
      return await pipeline(["slow", "fast"],
        async (item: any) => { if (item === "slow") await fastFinished; return item.toUpperCase(); },
        (value, item, index) => { if (item === "fast") release(); return [value, item, index]; });`);
    assert.deepEqual(value, [["SLOW", "slow", 0], ["FAST", "fast", 1]]);
  });

  test("configure, phase, item and event record progress", async () => {
    const value = await pi.run(`
      await workflow.configure({ name: "Audit", description: "Look around" });
      const phases = [await phase("Find", { total: 1 }), await workflow.phase("Fix", { id: "fix" })];
      const item = await workflow.item({ id: "one", label: "First", status: "running" });
      await workflow.event({ message: "halfway", level: "success" });
      return [phases.map(({ name, index }) => name + index), item.id, item.status];`);
    assert.deepEqual(value, [["Find0", "Fix1"], "one", "running"]);
  });

  test("budget counts tokens, and tokenBudget refuses further workers once it is spent", async () => {
    const value = await pi.run(`
      const seen = () => [budget.total, budget.spent(), workflow.budget.remaining()];
      await agent("within"); const first = seen();
      await agent("across"); const second = seen();
      const refused = await Promise.allSettled([agent("over-budget"), rlm.query({ task: "over-budget" }), council.run({ task: "over-budget", roles: ["a"] })]);
      return [first, second, refused.map((outcome) => outcome.status)];`, { tokenBudget: 150 });
    assert.deepEqual(value, [[150, 110, 40], [150, 220, 0], ["rejected", "rejected", "rejected"]]);
    assert.equal(requestsOf("over-budget").length, 0);
  });

  test("agentBudget caps the children of one program", async () => {
    await assert.rejects(pi.run(`await agent("capped-one"); return await agents.run({ task: "capped-two" })`, { agentBudget: 1 }), /budget/i);
    assert.deepEqual([requestsOf("capped-one").length, requestsOf("capped-two").length], [1, 0]);
  });

  test("council.run without synthesis returns one result for each role, with the options forwarded", async () => {
    const results = await call("council.run", { task: "judge-this", roles: ["skeptic", "optimist"], synthesize: false, cwd: "pkg", model: "mock/b" });
    assert.deepEqual(results.map(({ status, cwd }) => [status, cwd]), Array(2).fill(["completed", join(world.project, "pkg")]));
    assert.match(results[0].text, /skeptic/);
    assert.match(results[1].text, /optimist/);
    assert.deepEqual(requestsOf("judge-this").map((request) => request.model), ["b", "b"]);
  });

  test("council.run by default has one more child combine the reports", async () => {
    const result = await call("council.run", { task: `weigh-this ${script({ say: "report-from-$model" })}`, roles: ["skeptic", "optimist"] });
    const requests = requestsOf("weigh-this");
    assert.deepEqual([result.status, requests.length, prose(requests[2]).match(/report-from-a/g).length], ["completed", 3, 2]);
  });

  test("rlm.query gives the child Fabric, so that it can start children of its own", async () => {
    const inner = `return "inner said " + await agent(${JSON.stringify(script({ say: "leaf-$model" }))})`;
    const result = await call("rlm.query", { task: script(...program(inner)) });
    assert.deepEqual([result.status, result.runner, result.text], ["completed", "pi", "inner said leaf-a"]);
  });
});

suite("limits on children", { config: { executor: { timeoutMs: 3000 }, agents: { maxConcurrent: 2, maxPerExecution: 3, maxDepth: 1, maxTokensPerChild: 250 } } }, () => {
  test("maxConcurrent holds back a child until a place is free", async () => {
    const gates = ["one", "two", "three"].map(gate);
    const results = pi.run("return await Promise.all(JSON.parse(π.tasks).map((task: string) => agent(task)))", { strings: { tasks: JSON.stringify(gates.map(({ step }) => script(step, { say: "ok" }))) } });
    const started = () => gates.filter(({ pid }) => pid());
    await until("two children", () => started().length >= 2, 60_000);
    await sleep(4000);
    assert.equal(started().length, 2);
    started()[0].open();
    await until("the third child", () => started().length === 3, 60_000);
    for (const { open } of gates) open();
    assert.deepEqual(await results, ["ok", "ok", "ok"]);
  });

  test("maxPerExecution caps each program afresh, whatever agentBudget says", async () => {
    await assert.rejects(pi.run(`for (let i = 0; i < 4; i++) await agent("counted-child"); return []`, { agentBudget: 10 }));
    assert.equal(requestsOf("counted-child").length, 3);
    assert.equal((await run({ task: "next program" })).status, "completed");
  });

  test("maxDepth stops a child at the limit from starting another", async () => {
    const result = await call("rlm.query", { task: script(...program(`return await agent("too-deep")`)) });
    assert.match(result.text, /depth/i);
    assert.equal(requestsOf("too-deep").length, 0);
  });

  test("maxTokensPerChild ends a runaway child as timed_out with a token limit error", async () => {
    const result = await run({ task: `runaway ${script(...Array(12).fill(bash("sleep 0.5")), { say: "never" })}` });
    assert.equal(result.status, "timed_out");
    assert.match(result.error, /token limit/i);
    assert.ok(result.usage.input >= 300 && requestsOf("runaway").length < 12);
  });

  test("executor.timeoutMs does not cut short a program that waits for a child, even by a computed ref", async () => {
    const result = await pi.run(`return await tools.call({ ref: ["agents", "run"].join("."), args: { task: script({ sleep: 4000, say: "slow" }) } })`);
    assert.deepEqual([result.status, result.text], ["completed", "slow"]);
  });
});

suite("configured defaults", { config: { agents: { timeoutMs: 3000, model: "mock/b", thinking: "low", defaultTools: ["grep"] } } }, () => {
  test("model, thinking and defaultTools apply to a call that omits them", async () => {
    const { text } = await run({ timeoutMs: 100_000, task: `by-default ${script({ say: "$model $tools" })}` });
    assert.deepEqual([text, requestsOf("by-default")[0].body.reasoning_effort], ["b grep", "low"]);
  });

  test("timeoutMs ends a child as timed_out, unless the call asks for longer", async () => {
    assert.equal((await run({ task: script({ sleep: 600_000, say: "never" }) })).status, "timed_out");
    assert.equal((await run({ timeoutMs: 100_000, task: script({ sleep: 4000, say: "in time" }) })).text, "in time");
  });
});

suite("agents.maxDepth: 0", { config: { agents: { maxDepth: 0 } } }, () => {
  test("disables children", async () => {
    await assert.rejects(run({ task: "no-children" }), /depth/i);
    assert.equal(requestsOf("no-children").length, 0);
  });
});

suite("agents.budgetUsd", { config: { agents: { budgetUsd: 0.3 } } }, () => {
  test("counts the whole recursion tree, and refuses new children once it is spent", async () => {
    // The child's two replies cost $0.22. Only its own child's $0.11 takes the tree over the limit.
    const { status, budget } = await call("rlm.query", { task: script(...program(`return await agent("leaf")`)) });
    assert.deepEqual([status, budget.limit, budget.spent >= 0.11, budget.tokens >= 110], ["completed", 0.3, true, true]);
    assert.equal(budget.remaining.toFixed(2), Math.max(0, 0.3 - budget.spent).toFixed(2));
    await assert.rejects(run({ task: "unaffordable" }), /budget/i);
    assert.equal(requestsOf("unaffordable").length, 0);
  });
});
