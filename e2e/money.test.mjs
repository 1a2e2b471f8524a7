// Budgets over a whole tree of agents, rate limits, fallback models and `fabric cost`.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { command, holdStep, listed, test } from "./harness/cli.mjs";
import { put, script, until } from "./harness/world.mjs";

const ls = { tool: "ls", args: {} };
/** The task of a recursive child that runs `code` and answers with its result. */
const nested = (code) => JSON.stringify(script({ tool: "fabric_exec", args: { code } }, { say: "$tool" }));

test("a running child makes no request once the budget is spent, and keeps its text", async (world) => {
  const task = JSON.stringify(script({ say: "so far", ...ls }, ...Array(9).fill(ls)));
  const { value, usage } = await world.run(`return agents.run({ task: ${task} });`, "--budget-usd", "0.33");
  assert.deepEqual([value.status, value.text, world.model.requests.length, usage.cost.toFixed(2)], ["timed_out", "so far", 3, "0.33"]);
  assert.match(value.error, /budget/);
  assert.deepEqual([value.budget.limit, value.budget.remaining, value.budget.tokens], [0.33, 0, 330]);
});

test("a child whose last reply crosses the line completes, and the queued ones never start", async (world) => {
  const { value } = await world.run(`return (await parallel([1, 2, 3], (i) => agents.run({ task: "child " + i }))).map((run) => run.status);`,
    "--token-budget", "50", "-c", "agents.maxConcurrent=1");
  assert.deepEqual([value, world.model.requests.length], [["completed", "timed_out", "timed_out"], 1]);
});

test("a token budget counts grandchildren, and so does the summary", async (world) => {
  const inner = 'for (let i = 0; i < 9; i++) await agent("leaf " + i);';
  const { value, usage } = await world.run(`return rlm.query({ task: ${nested(inner)} });`, "--token-budget", "300");
  assert.deepEqual([value.status, world.asked("leaf ").length, usage.input], ["timed_out", 2, 300]);
});

test("a parent that waits for its children holds no place that they need", async (world) => {
  const middle = `return (await rlm.query({ task: ${nested('return agent("bottom leaf");')} })).text;`;
  const { value } = await world.run(`return (await rlm.query({ task: ${nested(middle)} })).text;`, "-c", "agents.maxConcurrent=1", "-c", "agents.maxDepth=3");
  assert.equal(value, "ack: bottom leaf");
});

test("a recursive child's tool allowlist holds in its programs and for its own children", async (world) => {
  const inner = `return [await pi.read("README.md"), ...(await Promise.allSettled([pi.bash("touch direct"), agent("x", { tools: ["bash"] })])).map((end) => end.reason.code),
    await agent(${JSON.stringify(script({ say: "$tools" }))})].join();`;
  const { value } = await world.run(`return (await rlm.query({ tools: ["read", "ls"], task: ${nested(inner)} })).text;`);
  assert.deepEqual([value, world.file("direct")], ["demo\n,denied,denied,ls,read", undefined]);
});

test("what a recursive child has spawned or left running ends with it", async (world) => {
  const inner = `await pi.bash("sleep 600 >/dev/null 2>&1 & echo $! > job.pid"); return (await agents.spawn({ task: "${script({ sleep: 600_000 })}" })).id;`;
  const { value } = await world.run(`const { text: id } = await rlm.query({ task: ${nested(inner)} });
    return [(await agents.status({ id })).status, (await pi.bash("grep -c . /proc/$(cat job.pid)/cmdline", { settle: true })).ok];`);
  assert.deepEqual(value, ["stopped", false]);
});

test("a denied risk narrows a child's default tools, and naming such a tool is refused", async (world) => {
  const { value } = await world.run(`return [await agent(script({ say: "$tools" })), await agent("x", { tools: ["bash"] }).catch((error) => error.message)];`, "-c", "approvals.execute=deny");
  assert.equal(value[0], "edit,find,grep,ls,read,write");
  assert.match(value[1], /bash.*approvals\.execute/);
});

test("a dollar budget with a model of unknown price is refused", async (world) => {
  const models = JSON.parse(readFileSync(join(world.agentDir, "models.json"), "utf8"));
  models.providers.mock.models.push({ id: "unpriced" });
  put(join(world.agentDir, "models.json"), models);
  for (const runner of ["native", "pi"]) {
    const { error } = await world.run('return agent("x");', "--budget-usd", "5", "--model", "mock/unpriced", "--runner", runner);
    assert.match(error, /price of mock\/unpriced/);
  }
  assert.equal(world.model.requests.length, 0);
});

/** The start of a program, which goes on once its agent `first` has met a rate limit. */
const limited = (retryAfter) => `
  const first = await agents.spawn({ task: "first one " + script({ status: 429, times: 1, retryAfter: ${retryAfter}, say: "through" }) });
  const hasMetIt = (run: any) => run.waiting === "rate_limit" || run.finishedAt;
  while (!hasMetIt(await agents.status({ id: first.id }))) await new Promise((done) => setTimeout(done, 10));`;

test("a rate limit pauses launches on its provider alone, and shows as the reason", async (world) => {
  world.start(`${limited(60)} await Promise.all([agent("same provider", { label: "held" }), agent("other provider", { model: "other/c" }).then((text) => pi.write("other", text))]);`);
  assert.equal((await listed(world, ({ name, waiting }) => name === "held" && waiting)).waiting, "rate_limit");
  assert.equal(await until("the other provider's answer", () => world.file("other")), "ack: other provider");
  assert.deepEqual(world.asked("same provider"), []);
});

test("a rate limit's pause lifts by itself, and not before its time", async (world) => {
  const { value } = await world.run(`${limited(3)} return Promise.all([agent("same provider"), agents.wait({ id: first.id }).then((run) => run.text)]);`);
  assert.deepEqual(value, ["ack: same provider", "through"]);
  assert.ok(world.asked("same provider")[0].at - world.asked("first one")[0].at >= 2900);
});

for (const runner of ["native", "pi"]) {
  test(`${runner}: a fallback model takes over from a rate-limited one, and the result names it`, async (world) => {
    const task = script({ status: 429, times: 1, retryAfter: 600, say: "on $model" });
    const { value } = await world.run(`return agents.run({ task: "${task}", model: "mock/a", fallbackModels: ["other/c"] });`, "--runner", runner);
    assert.deepEqual([value.status, value.text, value.model], ["completed", "on c", "other/c"]);
  });
}

test("fabric cost counts every child once, failed ones too, by run, model and day", async (world) => {
  await world.run(`await agents.run({ name: "broken", task: script(${JSON.stringify(ls)}, { status: 400 }) }); await agent("x", { model: "other/c" });`);
  await world.run(`await rlm.query({ task: ${nested('return agent("leaf");')} });`);
  const costs = async (by) => (await command(world, "cost", "--by", by)).value.map(({ key, name, usage }) => [name ?? key, usage.cost.toFixed(2)]);
  assert.deepEqual(await costs("model"), [["mock/a", "0.44"], ["other/c", "0.11"]]);
  assert.deepEqual((await costs("day")).map(([, cost]) => cost), ["0.55"]);
  const runs = await costs("run");
  assert.deepEqual([runs.length, runs.find(([name]) => name === "broken")], [4, ["broken", "0.11"]]);
  assert.match((await world.fabric(["cost"])).stdout, /^total +500 +50 +0 +0 +\$0\.55$/m);
});

test("a command whose only cost is an actor's still says what it spent", async (world) => {
  const { stderr } = await world.fabric(["run", "-e", 'await agents.create({ name: "clerk", instructions: "File." }); await agents.ask({ id: "clerk", message: "a letter" });']);
  assert.match(stderr, /^110 tokens, \$0\.11; id \w+$/m);
});

test("steering that came before the first reply reaches the fallback model", async (world) => {
  const { value } = await world.run(`await agents.spawn({ task: script(${holdStep("place")}) });
    const { id } = await agents.spawn({ task: "the task", model: "mock/a", fallbackModels: ["other/c"] });
    await agents.steer({ id, message: "the steering " + script({ status: 429, retryAfter: 86_400 }) });
    await pi.write("place.open", "");
    return (await agents.wait({ id })).model;`, "-c", "agents.maxConcurrent=1");
  assert.equal(value, "other/c");
  assert.match(JSON.stringify(world.model.requests.find(({ model }) => model === "c").turns), /the steering/);
});

test("an actor that waits out a rate limit has its message once", async (world) => {
  await world.run(`await agents.create({ name: "clerk", instructions: "File." });
    await agents.ask({ id: "clerk", message: "pay five " + script({ status: 429, retryAfter: 0 }) });`);
  assert.deepEqual(JSON.stringify(world.model.requests[4].turns).match(/pay five|Go on where/g), ["pay five", "Go on where"]);
});

test("a budget holds though the server reports no usage", async (world) => {
  const task = JSON.stringify(script(...Array(9).fill({ ...ls, usage: { input: 0, output: 0 } })));
  const { value } = await world.run(`return agents.run({ task: ${task} });`, "--budget-usd", "0.01");
  assert.deepEqual([value.status, world.model.requests.length], ["timed_out", 1]);
});

test("a command warns of mail that its actors leave, and its resume reads that", async (world) => {
  const code = 'await agents.create({ name: "clerk", instructions: "File." }); for (const n of [1, 2]) await agents.tell({ id: "clerk", message: "letter " + n });';
  assert.match((await world.fabric(["run", "--budget-usd", "0.1", "-e", code])).stderr, /clerk leaves 1 message\(s\) unread: .*budget/);
  assert.doesNotMatch((await world.fabric(["run", "--resume", "last", "--budget-usd", "5"])).stderr, /warning/);
  assert.match(world.model.requests.at(-1).turns.at(-1).text, /letter 2/);
});
