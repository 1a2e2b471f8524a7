// Actors under commands and detached programs: what is paid for, waited for, stopped and reported.
import assert from "node:assert/strict";
import { command, hold, holdStep, listed, open, reached, test } from "./harness/cli.mjs";
import { eventually, ownWorld, start, test as sessionTest } from "./harness/sessions.mjs";
import { running, script, until } from "./harness/world.mjs";

const create = (options) => `const { id } = await agents.create(${JSON.stringify({ name: "lead", instructions: "Lead.", ...options })});`;
/** The source of a task on which an agent runs `code`, and answers with what came of it. */
const runs = (code) => JSON.stringify(script({ tool: "fabric_exec", args: { code } }, { say: "$tool" }));

test("stopping a detached program ends its actor's work", async (world) => {
  const { id } = await world.run(`${create()} for (const message of [script(${holdStep("gate")}), "second", "third"]) await agents.tell({ id, message });`, "--detach");
  await reached(world, "gate");
  assert.equal((await command(world, "stop", id)).code, 0);
  assert.deepEqual([(await command(world, "wait", id)).value.status, world.model.requests.length], ["stopped", 1]);
});

test("an agent cannot ask the actor that waits for it, but a spawned one can", async (world) => {
  const asks = runs('return (await agents.ask({ id: "lead", message: "which file" })).text;');
  const ask = async (code) => (await world.run(`${create()} return (await agents.ask({ id, message: ${runs(code)} })).text;`)).value;
  assert.match(await ask(`return (await agents.run({ recursive: true, task: ${asks} })).text;`), /would wait forever/);
  const isAsked = () => world.model.requests.some(({ turns }) => turns.at(-1).text.endsWith("which file"));
  assert.equal(isAsked(), false);
  await ask(`await agents.spawn({ recursive: true, task: ${asks} });`);
  assert.equal(isAsked(), true, "the command waits for what its actor has spawned");
});

for (const [first, spawned, refusal] of [["waits", "agents.wait(agent)", /use agents.tell/], ["asks", "queued().then(() => agents.wait(agent))", /without waiting/]]) {
  test(`an actor and the agent that it has spawned do not wait for each other when one ${first} first`, async (world) => {
    const ask = 'return (await agents.ask({ id: "lead", message: "which file" })).text;';
    const { value } = await world.run(`${create()} return (await agents.ask({ id, message: ${runs(`
      const queued = async () => { while (!(await agents.actorStatus({ id: "lead" })).queued); };
      const agent = { id: (await agents.spawn({ recursive: true, task: ${runs(`${first === "waits" ? 'await mesh.wait({ topic: "go", after: 0 });' : ""} ${ask}`)} })).id };
      const [ended] = await Promise.all([${spawned}, agents.status(agent).then(() => mesh.publish({ topic: "go" }))]);
      return ended.text;`)} })).text;`);
    assert.match(value, /would wait forever/);
    assert.match(value, refusal);
  });
}

test("a circle through an agent that another agent runs is refused", async (world) => {
  const lead = runs('return (await agents.wait({ id: (await mesh.get({ key: "inner" })).value })).status;');
  const inner = runs(`await mesh.put({ key: "inner", value: (await mesh.self()).id }); return (await agents.ask({ id: "lead", message: ${lead} })).text;`);
  const outer = runs(`return (await agents.run({ recursive: true, task: ${inner} })).text;`);
  const { value } = await world.run(`${create()} return (await agents.run({ recursive: true, task: ${outer} })).text;`, "-c", "agents.maxDepth=4");
  assert.match(value, /would wait forever/);
});

test("a durable agent that is still at work when its program resumes counts in the report", async (world) => {
  const program = `const { id } = await agents.spawn({ task: script(${holdStep("gate")}, { say: "done" }), residency: "durable" });`;
  await world.run(`${program} throw new Error("stop here");`);
  await reached(world, "gate");
  const { agents } = await world.run(`${program} await pi.write("gate.open", ""); await agents.wait({ id });`, "--resume", "last");
  assert.deepEqual([agents.total, agents.reused, agents.completed], [1, 1, 1]);
});

test("a durable agent counts in its program's report", async (world) => {
  const { agents } = await world.run('await agents.wait({ id: (await agents.spawn({ task: "work", residency: "durable" })).id });');
  assert.deepEqual([agents.total, agents.completed], [1, 1]);
});

test("asking an earlier command's actor counts in the asker's budget and report", async (world) => {
  await world.run(create({ residency: "durable" }));
  const code = 'return (await Promise.allSettled([1, 2, 3].map((n) => agents.ask({ id: "lead", message: "ask " + n })))).map((ask) => ask.reason?.code ?? "ok").sort();';
  for (const budget of [["--budget-usd", "0.1"], ["--token-budget", "100"]]) {
    const { value, usage } = await world.run(code, ...budget);
    assert.deepEqual([value, usage.cost.toFixed(2)], [["budget", "budget", "ok"], "0.11"]);
  }
  assert.deepEqual([(await world.run(code)).value, world.model.requests.length], [["ok", "ok", "ok"], 5]);
});

for (const runner of ["native", "pi"]) {
  test(`an asker's budget stops a ${runner} actor that is under way`, async (world) => {
    await world.run(`${create({ runner, residency: "durable" })} await agents.ask({ id, message: "warm up" });`);
    const { error } = await world.run('await agents.ask({ id: "lead", message: script(...Array(5).fill({ tool: "ls", args: {} })) });', "--token-budget", "100");
    assert.deepEqual([/token budget of 100/.test(error), world.model.requests.length], [true, 2]);
  });

  test(`a command waits for the agent that its ${runner} actor has spawned`, async (world) => {
    const task = JSON.stringify(script({ sleep: 1000, tool: "write", args: { path: "late", content: "done" } }, { say: "ok" }));
    await world.run(`${create({ runner })} await agents.tell({ id, message: ${runs(`await agents.spawn({ runner: "native", task: ${task} });`)} });`);
    assert.equal(world.file("late"), "done");
  });
}

sessionTest("an actor's cost is in its owner's total alone, whoever asks", async (t) => {
  const world = await ownWorld(t, { config: { agents: { runner: "native", budgetUsd: 50 } } });
  const [owner, asker] = [await start(world), await start(world)];
  await owner.agents.create({ name: "lead", instructions: "Lead." });
  await asker.agents.ask({ id: "lead", message: script({ say: "dear", usage: { input: 10_000, output: 0 } }) });
  const tens = async (pi) => (await pi.run("return 1;"), Math.floor((await pi.send({ type: "get_session_stats" })).cost / 10));
  await eventually("the owner's total", async () => (await tens(owner)) === 1);
  assert.equal(await tens(asker), 0);
});

test("a command warns of a message that failed, though a later one did not", async (world) => {
  const { stderr } = await world.start(`${create()} for (const step of [{ status: 401 }, { say: "fine" }]) await agents.tell({ id, message: script(step) });`);
  assert.match(stderr, /lead failed at 1 message.*401/);
});

test("a command's durable actor can be stopped where actors belong to sessions", async (world) => {
  const { value: id } = await world.run(`${create({ residency: "durable" })} return id;`, "-c", "mesh.actorScope=session");
  assert.equal((await command(world, "stop", id)).code, 0);
  assert.deepEqual((await command(world, "ps")).value, []);
});

test("a durable agent whose host dies gets its end without anyone asking", async (world) => {
  const program = world.start(`${create()}
    const run = await agents.spawn({ name: "far", residency: "durable", task: script(${holdStep("agent")}) });
    await agents.subscribe({ from: run.id, to: id, events: ["run.failed"], delivery: "followUp", triggerTurn: true });
    await pi.bash(${JSON.stringify(hold("program"))});`);
  await Promise.all([reached(world, "agent"), reached(world, "program"), listed(world, "far")]);
  for (const pid of running(world, "__resident")) process.kill(pid, "SIGKILL");
  await until("the actor to hear of it", () => world.asked("run.failed").length);
  open(world, "program");
  await program;
});
