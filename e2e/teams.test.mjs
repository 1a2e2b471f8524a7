// Several machines on one PostgreSQL: workers, what travels to them and back, and faults.
import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { agentSeenBy, agentsSeenBy, test } from "./harness/machines.mjs";
import { postgresUrl, startLink, startPostgres } from "./harness/postgres.mjs";
import { commandLine, put, script, until } from "./harness/world.mjs";

const text = JSON.stringify;
const remote = (steps, rest) => text({ task: script(...steps), on: "any", ...rest });

test("a run waits visibly for a worker with its label, runs there, and is counted and logged everywhere", async ({ machine }) => {
  const [laptop, plain, gpu, observer] = [machine(), machine(), machine({ agents: { model: "mock/b" } }), machine()];
  put(join(gpu.project, "src/a.txt"), "on the gpu");
  await plain.worker();
  const program = laptop.start(`return agents.run(${remote([{ tool: "read", args: { path: "a.txt" } }, { say: "$model read $tool" }], { on: "gpu", cwd: "src" })});`);
  const waiting = await agentSeenBy(observer);
  assert.deepEqual([waiting.status, waiting.waiting, waiting.on], ["queued", "worker", "gpu"]);
  await until("the wait to be told", () => program.stderr.includes(": waiting for a worker (gpu)\n"));
  const { worker } = await gpu.worker("--label", "gpu");
  const { value, agents, usage } = await program.report();
  assert.deepEqual([value.status, value.text, value.worker, agents.completed, usage.input], ["completed", "b read on the gpu", worker, 1, 200]);
  const { events, logFile } = await observer.json("log", value.id);
  assert.ok(logFile.startsWith(observer.home));
  assert.equal(readFileSync(logFile, "utf8"), events.map(({ raw }) => `${raw}\n`).join(""));
  assert.deepEqual(events.map(({ parsed }) => parsed.type), ["user", "assistant", "tool_call", "tool_result", "assistant", "end"]);
  assert.deepEqual((await observer.json("cost")).map((line) => line.usage.input), [200]);
});

test("messages reach a run from its program and from a third machine, before and after a worker takes it", async ({ world, machine, gate }) => {
  const [laptop, box, observer, hold] = [machine(), machine(), machine(), gate()];
  const program = laptop.start(`const { id } = await agents.spawn(${remote([hold.step])});
    await agents.followUp({ id, message: "early own" });
    await mesh.wait({ topic: "go", after: 0 });
    await agents.setFollowUpMode({ id, mode: "all" });
    await agents.steer({ id, message: "late own" });
    await mesh.put({ key: "seen", value: (await agents.status({ id })).status });
    return agents.wait({ id });`);
  const { id } = await agentSeenBy(observer);
  await observer.json("follow-up", id, "early other");
  await box.worker();
  await hold.reached();
  await observer.json("follow-up", id, "late other");
  await observer.run('await mesh.publish({ topic: "go" });');
  assert.equal(await until("the program's steer", async () => (await observer.run('return (await mesh.get({ key: "seen" }))?.value ?? null;')).value), "running");
  hold.open();
  assert.equal((await program.report()).value.status, "completed");
  const last = world.model.requests.at(-1).turns.filter(({ role }) => role === "user").slice(1).map((turn) => turn.text.split("\n\n").sort());
  assert.deepEqual(last, [["late own"], ["early other", "early own", "late other"]]);
});

test("a run is stopped while it waits, on its worker, and with its session", async ({ machine, gate }) => {
  const [laptop, box, hold] = [machine(), machine(), gate()];
  const worker = await box.worker();
  const { value } = await laptop.run(`const waiting = await agents.spawn(${remote([], { on: "nobody" })}), working = await agents.spawn(${remote([hold.step])});
    while (!(await agents.status({ id: working.id })).currentTool) await new Promise((done) => setTimeout(done, 20));
    return [await agents.stop({ id: waiting.id }), await agents.stop({ id: working.id })].map(({ status }) => status);`);
  assert.deepEqual(value, ["stopped", "stopped"]);
  for (const signal of ["SIGINT", "SIGKILL"]) {
    const arrived = hold.arrivals().length;
    const program = laptop.start(`return agents.run(${remote([hold.step], { name: signal })});`);
    await hold.reached(arrived + 1);
    program.kill(signal);
    await until(`the stop after ${signal}`, () => new RegExp(`${signal} .*: stopped`).test(worker.stderr));
  }
  assert.deepEqual(await agentsSeenBy(box), []);
});

for (const runner of ["pi", "claude"]) {
  test(`${runner} runs on a worker, in the worker's home, and is steered and stopped there`, async ({ world, machine, gate }) => {
    const [laptop, box, observer, hold, never] = [machine(), machine(), machine(), gate(), gate("never")];
    const request = (name, { step }) => remote([{ ...step, tool: runner === "claude" ? "Bash" : "bash" }], { name, runner, tools: ["bash"] });
    const { worker } = await box.worker();
    const program = laptop.start(`return Promise.all([agents.run(${request("steered", hold)}), agents.run(${request("stopped", never)})]);`);
    await Promise.all([hold.reached(), never.reached()]);
    const idOf = async (wanted) => (await agentSeenBy(observer, ({ name }) => name === wanted)).id;
    await observer.json("steer", await idOf("steered"), "turn left");
    await observer.json("stop", await idOf("stopped"));
    assert.deepEqual(box.processes().filter((pid) => commandLine(pid).includes(join(world.root, "never"))), []);
    hold.open();
    const { value: [steered, stopped], usage } = await program.report();
    assert.deepEqual([steered.status, steered.runner, steered.worker, stopped.status, hold.arrivals()], ["completed", runner, worker, "stopped", [box.home]]);
    assert.match(JSON.stringify(world.model.requests.at(-1).body), /turn left/);
    assert.deepEqual([steered.usage.input, usage.input], [200, 200 + stopped.usage.input]);
    assert.match(JSON.stringify((await laptop.json("log", steered.id)).events), /turn left/);
  });
}

test("a spawned run's end is announced, and a durable one outlives its command", async ({ machine, gate }) => {
  const [laptop, box, hold] = [machine(), machine(), gate()];
  await box.worker();
  assert.match((await laptop.run(`await agents.spawn(${remote([{ say: "news from afar" }])});`)).stderr, /ended as completed[^]*news from afar/);
  const { value } = await laptop.run(`return agents.spawn(${remote([hold.step, { say: "lasted" }], { residency: "durable" })});`);
  hold.open();
  assert.equal((await machine().json("wait", value.id)).text, "lasted");
});

test("the requester's budget holds on a worker, and a resume reuses what workers finished", async ({ world, machine }) => {
  const [laptop, box] = [machine(), machine({ agents: { maxConcurrent: 1 } })];
  await box.worker();
  const first = await laptop.run(`return (await Promise.all([1, 2, 3].map((n) => agents.run({ task: script({ say: "n" + n }), on: "any" })))).map(({ status }) => status);`, "--budget-usd", "0.2");
  assert.deepEqual([first.value, world.model.requests.length], [["completed", "completed", "timed_out"], 2]);
  const resumed = await laptop.json("run", "--resume", first.id, "--budget-usd", "1");
  assert.deepEqual([resumed.value, resumed.agents.reused, world.model.requests.length], [["completed", "completed", "completed"], 2, 3]);
});

test("a worker goes by its own models and approvals", async ({ world, machine }) => {
  const laptop = machine();
  await machine({ config: { approvals: { execute: "deny" } } }).worker("--label", "careful");
  await machine({ config: { approvals: { write: "ask" } } }).worker("--label", "asks");
  const requests = [{ on: "careful" }, { on: "careful", tools: ["bash"] }, { on: "careful", model: "mock/none" }, { on: "asks" }];
  const { value: [narrowed, denied, unknown, unanswered] } = await laptop.run(`return Promise.all([${requests.map((rest) => `agents.run(${remote([{ say: "$tools" }], rest)})`)}]);`);
  assert.equal(narrowed.text, "edit,find,grep,ls,read,write");
  assert.match(denied.error, /approvals.execute is "deny"/);
  assert.match(unknown.error, /mock\/none/);
  assert.match(unanswered.error, /an agent's tool use was denied: it needs approval for the write risk/);
  assert.equal(world.model.requests.length, 1);
});

test("a recursive run that fills a worker can still have children there", async ({ machine }) => {
  await machine({ agents: { maxConcurrent: 1 } }).worker();
  const code = `return (await agents.run(${remote([{ say: "from below" }])})).text;`;
  const { value } = await machine().run(`return agents.run(${remote([{ tool: "fabric_exec", args: { code } }], { recursive: true })});`);
  assert.match(value.text, /from below/);
});

test("an agent sees only the summary of another root's run on its worker", async ({ machine, gate }) => {
  const [first, second, hold] = [machine(), machine(), gate()];
  await machine().worker();
  const held = first.start(`return agents.run(${remote([hold.step])});`);
  await hold.reached();
  const { id } = await agentSeenBy(second);
  const code = `const listed = (await agents.list({ scope: "project" })).find((agent) => agent.id === "${id}");
    return [await agents.status({ id: "${id}" }), listed];`;
  const steps = [{ tool: "fabric_exec", args: { code, resultFormat: "json" } }, { say: "$tool" }];
  const { value } = await second.run(`return agents.run(${remote(steps, { recursive: true })});`);
  const summary = [id, "running", undefined, undefined];
  assert.deepEqual(JSON.parse(value.text).map((seen) => [seen.id, seen.status, seen.task, seen.text]), [summary, summary]);
  hold.open();
  assert.equal((await held.report()).value.status, "completed");
});

test("a worker keeps to its places, and on SIGTERM finishes its runs and takes no more", async ({ machine, gate }) => {
  const [laptop, first, second, hold] = [machine(), machine({ agents: { maxConcurrent: 2 } }), machine(), gate()];
  const worker = await first.worker();
  const program = laptop.start(`return (await Promise.all([1, 2, 3].map(() => agents.run(${remote([hold.step])})))).map(({ status }) => status);`);
  await hold.reached(2);
  worker.kill("SIGTERM");
  await until("the drain", () => worker.stderr.includes("Finishing"));
  hold.open();
  assert.equal(await worker.ended, 0);
  await second.worker();
  assert.deepEqual((await program.report()).value, ["completed", "completed", "completed"]);
  assert.deepEqual(hold.arrivals(), [first.home, first.home, second.home]);
});

test("with the database gone, an idle worker exits at the first signal, and a busy one and a program at the second", async ({ machine, gate, t }) => {
  const link = await startLink(postgresUrl());
  t.after(link.close);
  const [box, hold] = [machine({ url: link.url }), gate()];
  const [idle, busy] = [await box.worker(), await box.worker("--label", "busy")];
  const program = box.start(`return Promise.all([agents.run(${remote([hold.step], { on: "busy" })}), agent(${text(script(hold.step))})]);`);
  await hold.reached(2);
  link.cut();
  const statuses = [];
  for (const [index, running] of [idle, busy, program].entries()) {
    running.ended.then((status) => (statuses[index] = status));
    running.kill("SIGTERM");
  }
  await until("the drain", () => busy.stderr.includes("Finishing"));
  busy.kill("SIGTERM");
  // Well short of the minute that a call waits for the database.
  await until("every process to end", () => (program.kill("SIGTERM"), box.processes().length === 0 && Object.keys(statuses).length === 3), 50_000);
  assert.deepEqual(statuses, [0, 130, 130]);
});

test("a worktree starts from an unpushed commit on top of one that the worker must fetch, and its commits merge", async ({ machine }) => {
  const [laptop, box] = [machine(), machine()];
  const commit = (path, content) => (put(join(laptop.project, path), content), laptop.git("add", "-A"), laptop.git("commit", "-qm", path));
  commit("pushed.txt", "pushed ");
  laptop.git("push", "-q");
  commit("new/unpushed.txt", "unpushed");
  put(join(laptop.project, "README.md"), "edited\n");
  await box.worker();
  const copy = (name) => remote([{ tool: "bash", args: { command: `cat ../pushed.txt unpushed.txt > ${name}` } }], { worktree: true, cwd: "new" });
  const base = laptop.git("rev-parse", "HEAD");
  const { value: [one, two, merged] } = await laptop.run(`const [one, two] = await Promise.all([agents.run(${copy("one")}), agents.run(${copy("two")})]);
    return [one, two, await agents.merge({ id: one.id })];`);
  assert.deepEqual([one.changes.base, one.changes.files, one.notCarried, merged.merged], [base, ["new/one"], ["README.md"], true]);
  assert.deepEqual([laptop.file("new/one"), readFileSync(join(two.cwd, "two"), "utf8")], ["pushed unpushed", "pushed unpushed"]);
  await laptop.run(`await agents.merge({ id: "${two.id}" }); for (const id of ["${one.id}", "${two.id}", "${two.id}"]) await agents.cleanup({ id, deleteBranch: true });`);
  assert.equal(laptop.file("new/two"), "pushed unpushed");
  for (const clone of [laptop, box]) assert.deepEqual([clone.git("worktree", "list").split("\n").length, clone.git("branch")], [1, "* main"]);
});

test("a resumed agent goes on from what its failed run had committed on a worker", async ({ machine }) => {
  const [laptop, box] = [machine(), machine()];
  await box.worker();
  const steps = [{ tool: "bash", args: { command: "echo attempt >> count.txt" } }, { status: 400, times: 1, say: "done" }];
  const failed = await laptop.run(`const { id, error } = await agents.run(${remote(steps, { worktree: true })}); if (error) throw new Error(error); return agents.merge({ id });`);
  assert.equal(failed.code, 1);
  assert.equal((await laptop.json("run", "--resume", failed.id)).value.merged, true);
  assert.equal(laptop.file("count.txt"), "attempt\nattempt\n");
});

test("commits past the size limit are refused on the way out, and stay on the worker on the way back", async ({ machine }) => {
  const [laptop, box] = [machine(), machine()];
  await box.worker();
  const { value } = await laptop.run(`return agents.run(${remote([{ tool: "bash", args: { command: "head -c 34000000 /dev/urandom > large" } }], { worktree: true })});`);
  assert.equal(value.status, "failed");
  assert.equal(box.git("cat-file", "-s", `${value.error.match(/on the branch (\S+): .*32 MiB/)[1]}:large`), "34000000");
  put(join(laptop.project, "large"), randomBytes(34_000_000));
  laptop.git("add", "-A");
  laptop.git("commit", "-qm", "large");
  assert.match((await laptop.run(`return agents.run(${remote([], { worktree: true })});`)).error, /push your commits first.*32 MiB/);
});

test("a killed worker's run goes to another with its messages and its cost", async ({ world, machine, gate }) => {
  const [laptop, first, second, hold] = [machine(), machine(), machine(), gate()];
  const victim = await first.worker();
  const program = laptop.start(`return agents.run(${remote([hold.step, { say: "finished" }])});`);
  await hold.reached();
  const { id } = await agentSeenBy(laptop, ({ turns }) => turns === 1);
  await laptop.json("follow-up", id, "do not forget");
  const { worker } = await second.worker();
  victim.kill("SIGKILL");
  await hold.reached(2);
  hold.open();
  const { value, usage, agents } = await program.report();
  assert.deepEqual([value.text, value.worker, hold.arrivals()], ["ack: do not forget", worker, [first.home, second.home]]);
  assert.deepEqual([world.model.requests.length, value.usage.input, usage.input, agents.total], [4, 400, 400, 1]);
});

test("a run that loses a second worker fails, and no third takes it", async ({ machine, gate }) => {
  const [laptop, box, hold] = [machine(), machine(), gate()];
  const program = laptop.start(`return agents.run(${remote([hold.step])});`);
  const impatient = await box.worker();
  await hold.reached();
  impatient.kill("SIGTERM");
  await until("the drain", () => impatient.stderr.includes("Finishing"));
  impatient.kill("SIGTERM");
  const victim = await box.worker();
  await hold.reached(2);
  victim.kill("SIGKILL");
  await box.worker();
  const { value } = await program.report();
  assert.deepEqual([value.status, hold.arrivals().length], ["failed", 2]);
  assert.match(value.error, /two workers/);
});

test("a worker that was cut off and returns cannot write its result", async ({ machine, gate, t }) => {
  const link = await startLink(postgresUrl());
  t.after(link.close);
  const [laptop, lost, second, hold, later] = [machine(), machine({ url: link.url }), machine(), gate(), gate("later")];
  put(join(lost.project, "who"), "the lost one");
  put(join(second.project, "who"), "the second");
  const stale = await lost.worker();
  const holdSecond = { tool: "bash", args: { command: `if grep -q second who; then ${later.step.args.command}; fi; cat who` } };
  const program = laptop.start(`return agents.run(${remote([hold.step, holdSecond])});`);
  await hold.reached();
  await second.worker();
  link.cut();
  hold.open();
  await later.reached();
  link.mend();
  assert.equal(await stale.ended, 1);
  assert.match(stale.stderr, /cut off from the store/);
  later.open();
  const { value } = await program.report();
  assert.deepEqual([value.text.trim(), (await laptop.json("wait", value.id)).text.trim()], ["the second", "the second"]);
});

test("a session that was cut off stops its own agents and says so", async ({ machine, gate, t }) => {
  const link = await startLink(postgresUrl());
  t.after(link.close);
  const [laptop, observer, hold] = [machine({ url: link.url }), machine(), gate()];
  const program = laptop.start(`return agent(${text(script(hold.step))});`);
  await hold.reached();
  link.cut();
  await until("the others to give it up", async () => (await observer.json("ps")).length === 0);
  link.mend();
  assert.equal(await program.ended, 1);
  assert.match(program.stderr, /agents and programs are stopped.*cut off from the store/);
});

test("the database restarts in the middle of runs and of publishing, and nothing is lost or done twice", async ({ world, machine, gate, t }) => {
  const server = startPostgres();
  t.after(server.stop);
  const [laptop, box, hold] = [machine({ url: server.url }), machine({ url: server.url, agents: { maxConcurrent: 2 } }), gate()];
  const worker = await box.worker();
  const program = laptop.start(`let published = 0, done = false;
    const runs = Promise.all([1, 2, 3, 4].map(() => agents.run(${remote([hold.step, { say: "survived" }])}))).finally(() => (done = true));
    while (!done) await mesh.publish({ topic: "beat", data: published++ });
    const read = [];
    for (let page, after = 0; (page = await mesh.read({ topic: "beat", after })).length; after = page.at(-1).sequence) read.push(...page);
    return [(await runs).map(({ text }) => text), read.length === published && read.every(({ data }, index) => data === index)];`);
  await hold.reached(2);
  server.restart();
  hold.open();
  const { value, usage, error } = await program.report();
  assert.deepEqual(value, [Array(4).fill("survived"), true], error);
  assert.deepEqual([world.model.requests.length, usage.input], [8, 800]);
  worker.kill("SIGTERM");
  assert.equal(await worker.ended, 0);
});

test("concurrent publishers never make a reader skip an event", async ({ machine }) => {
  const reader = machine().start(`const seen = { a: [], b: [], c: [] };
    for (let after = 0, count = 0; count < 600;) {
      for (const { sequence, kind, data } of await mesh.read({ topic: "race", after })) seen[kind].push(data), (after = sequence), count++;
    }
    return seen;`);
  await Promise.all(["a", "b", "c"].map((kind) => machine().run(`for (let data = 0; data < 200; data++) await mesh.publish({ topic: "race", kind: "${kind}", data });`)));
  const all = Array.from({ length: 200 }, (_, index) => index);
  assert.deepEqual((await reader.report()).value, { a: all, b: all, c: all });
});

test("a wrong URL fails without its password, and `on` and workers say what they need", async ({ machine }) => {
  const listener = createServer().listen(0, "127.0.0.1");
  await once(listener, "listening");
  const url = `postgres://me:hunter2@127.0.0.1:${listener.address().port}/db`;
  await once(listener.close(), "close");
  for (const [options, cause] of [[{ url }, /cannot connect to PostgreSQL at 127.0.0.1/], [{ url: "" }, /needs a store on PostgreSQL/], [{ namespace: null }, /needs mesh.namespace/]]) {
    const lost = machine(options);
    for (const command of [lost.fabric("worker"), lost.start(`return agents.run(${remote([])});`)]) {
      assert.notEqual(await command.ended, 0);
      assert.match(command.stderr, cause);
      assert.doesNotMatch(command.stdout + command.stderr, /hunter2/);
    }
  }
  assert.match((await machine().run(`return agents.run(${remote([], { on: "" })});`)).error, /is no label/);
  assert.match((await machine().run(`return agents.run(${remote([], { cwd: ".." })});`)).error, /is outside it/);
});

test("namespaces share no keys, participants or workers", async ({ machine }) => {
  const [ours, theirs] = [machine(), machine({ namespace: randomBytes(8).toString("hex") })];
  await theirs.worker();
  const program = ours.start(`await mesh.put({ key: "secret", value: 1 }); return agents.run(${remote([])});`);
  await agentSeenBy(ours);
  assert.deepEqual(await theirs.json("ps"), []);
  assert.deepEqual((await theirs.run(`return [await mesh.get({ key: "secret" }), (await agents.run(${remote([])})).status];`)).value, [null, "completed"]);
  const { worker } = await ours.worker();
  assert.equal((await program.report()).value.worker, worker);
});

test("copy-store carries a project's keys, runs and journals into an empty namespace, once nobody uses them", async ({ world, machine, gate }) => {
  const [laptop, other, hold] = [machine({ url: "" }), machine(), gate()];
  const copy = async () => {
    laptop.env.FABRIC_STORE_URL = postgresUrl();
    try { return await laptop.json("copy-store"); } finally { laptop.env.FABRIC_STORE_URL = ""; }
  };
  assert.match((await copy()).error, /no SQLite store/);
  const program = laptop.start(`await mesh.put({ key: "kept", value: 7 }); return agents.run({ task: ${text(script(hold.step, { say: "before the move" }))} });`);
  await hold.reached();
  assert.match((await copy()).error, /still uses the SQLite store/);
  hold.open();
  const { id, value } = await program.report();
  assert.ok((await copy()).rows > 0);
  assert.match((await copy()).error, /already holds/);
  assert.equal((await other.run('return (await mesh.get({ key: "kept" })).value;')).value, 7);
  assert.deepEqual([(await other.json("run", "--resume", id)).value.text, world.model.requests.length], ["before the move", 2]);
  laptop.env.FABRIC_STORE_URL = postgresUrl();
  assert.equal((await laptop.json("log", value.id)).events.at(-1).parsed.type, "end");
});
