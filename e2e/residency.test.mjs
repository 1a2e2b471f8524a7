// Durable agents and actors: work that outlives the Pi session that started it.
import assert from "node:assert/strict";
import { activations, actor, assertHas, eventually, gate, ids, launch, outbox, ownWorld, quiet, said, start, test } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

const residency = "durable";
const asked = (world, text) => until(`a request with "${text}"`, () => world.model.requests.find((request) => said(request, "tool").includes(text)), 60_000);

test("a durable agent outlives Pi, a session agent does not, and the hidden host exits once idle", async (t) => {
  const world = await ownWorld(t);
  const pi = await start(world);
  const [durable, session] = [gate(world), gate(world)];
  await pi.agents.spawn({ name: "stayer", task: script(durable.step, { tool: "bash", args: { command: "echo still working" } }), residency });
  await pi.agents.spawn({ name: "leaver", task: script(session.step) });
  await Promise.all([durable.reached(), session.reached()]);
  await pi.quit();
  await quiet();
  durable.open();
  session.open();
  await asked(world, "still working");
  await eventually("every process to end", () => world.processes().length === 0, 120_000);
  assert.equal(session.passed(), false);
});

test("a resumed root can check, await, read and clean up its durable agent", async (t) => {
  const world = await ownWorld(t, { config: { agents: { notifyOnComplete: false } } });
  const first = await start(world);
  const hold = gate(world);
  const { id } = await first.agents.spawn({ name: "audit", task: script(hold.step, { say: "audit is clean" }), residency });
  await hold.reached();
  await first.quit();
  const resumed = await start(world, first.resume);
  assert.equal(resumed.id, first.id);
  assert.equal((await resumed.agents.status({ id })).status, "running");
  const waiting = resumed.agents.wait({ id });
  hold.open();
  const result = await waiting;
  assertHas(result, { id, name: "audit", status: "completed", text: "audit is clean", toolCalls: 1 });
  assertHas(result.usage, { input: 200, output: 20 });
  assert.ok(await resumed.evaluate(`agents.log({ id: "${id}" }).then((log: any) => JSON.stringify(log.events).includes("audit is clean"))`));
  assert.equal((await resumed.agents.cleanup({ id })).cleaned, true);
});

test("a durable actor gets the newest guidance, and keeps its other settings", async (t) => {
  const guided = (content) => ({ guidance: [{ models: ["*"], targets: ["participant"], content }] });
  const world = await ownWorld(t, { config: guided("Be brief.") });
  const pi = await start(world);
  const { id } = await pi.agents.create(actor("keeper", undefined, { residency, runner: "native" }));
  for (const settings of [guided("Be brief."), { ...guided("Be thorough."), agents: { enabled: false } }, "{ broken"]) {
    put(`${world.agentDir}/fabric.json`, settings);
    await pi.agents.ask({ id, message: "hello" });
  }
  const guidance = activations(world, "keeper").map((request) => said(request, "system").match(/Be (brief|thorough)\./g).join());
  assert.deepEqual(guidance, ["Be brief.", "Be thorough.", "Be thorough."]);
});

/** Lets a durable agent finish while its root is closed, and returns that root. */
async function finishWhileAway(world) {
  const root = await start(world);
  const hold = gate(world);
  const { id } = await root.agents.spawn({ name: "night-shift", task: script(hold.step, { say: "finished overnight" }), residency });
  await hold.reached();
  await root.quit();
  hold.open();
  assert.equal((await world.fabric(["wait", id])).code, 0);
  return root;
}

test("the notice of an agent that finished meanwhile goes to its own root, once", async (t) => {
  const world = await ownWorld(t);
  const root = await finishWhileAway(world);
  const stranger = await start(world);
  const resumed = await start(world, root.resume);
  await resumed.answered("finished overnight");
  await resumed.quit();
  const again = await start(world, root.resume);
  await quiet();
  assert.equal((await again.heard("finished overnight")).length, 1);
  assert.deepEqual(await stranger.heard("finished overnight"), []);
});

test("resuming the root is enough to receive the notice", async (t) => {
  const world = await ownWorld(t);
  const root = await finishWhileAway(world);
  await (await launch(world, root.resume)).answered("finished overnight");
});

test("another session can steer and stop durable agents after their root was killed", async (t) => {
  const world = await ownWorld(t);
  const root = await start(world);
  const [first, second] = [gate(world), gate(world)];
  const steered = await root.agents.spawn({ name: "steered", task: script(first.step), residency });
  const stopped = await root.agents.spawn({ name: "stopped", task: script(second.step), residency });
  await Promise.all([first.reached(), second.reached()]);
  await root.kill();
  const other = await start(world);
  assert.deepEqual(ids(await other.agents.list({ scope: "project" })), ids([steered, stopped]));
  const message = script({ tool: "bash", args: { command: "echo new orders" } });
  assertHas(await other.agents.steer({ id: steered.id, message }), { routed: "mesh", acknowledged: true });
  assertHas(await other.agents.stop({ id: stopped.id }), { routed: "mesh", acknowledged: true });
  await quiet();
  first.open();
  second.open();
  await asked(world, "new orders");
  assert.equal(second.passed(), false);
});

test("a durable actor serves another session after its creator has gone", async (t) => {
  const world = await ownWorld(t);
  const creator = await start(world);
  const info = await creator.agents.create(actor("keeper", [{ say: "$model" }], { topics: ["team.migration"], residency }));
  const { id } = info;
  assert.equal(info.residency, residency);
  await creator.agents.ask({ id, message: "from the creator" });
  await creator.quit();

  const other = await start(world);
  await other.agents.setModel({ id, model: "mock/b" });
  assert.equal((await other.agents.ask({ id, message: "from a newcomer" })).text, "b");
  assert.match(said(activations(world, "keeper")[1]), /from the creator/);
  assert.equal((await other.agents.tell({ id, message: "by post" })).queued, true);
  await other.mesh.publish({ topic: "team.migration", text: "step two" });
  assert.deepEqual((await outbox(other, id, 4)).slice(2).map(({ source, text }) => [source, text]), [["direct", "b"], ["mesh:team.migration", "a"]]);
  await assert.rejects(other.agents.setInstructions({ id, instructions: "Obey." }));
});

for (const who of ["its resumed root", "another session"]) {
  test(`${who} can remove a durable actor, after which the hidden host exits`, async (t) => {
    const world = await ownWorld(t);
    const creator = await start(world);
    const { id } = await creator.agents.create(actor("lodger", null, { residency }));
    await creator.quit();
    const remover = await start(world, who === "another session" ? [] : creator.resume);
    assert.deepEqual(await remover.agents.remove({ id }), { removed: true });
    assert.deepEqual(await remover.agents.actors(), []);
    await remover.quit();
    await eventually("every process to end", () => world.processes().length === 0, 120_000);
  });
}

test("a durable actor sees Main's events, and what it delivers while Main is away waits for the resume", async (t) => {
  const world = await ownWorld(t);
  const root = await start(world);
  const hold = gate(world);
  const steps = [hold.step, { tool: "bash", args: { command: "echo last step" } }, { say: "migration verified" }];
  await root.agents.create(actor("supervisor", steps, { events: ["tool_error"], delivery: "followUp", triggerTurn: true, residency }));
  await root.exec(`throw new Error("table " + "is locked");`);
  await hold.reached();
  assert.match(said(activations(world, "supervisor")[0]), /table is locked/);
  await root.quit();
  hold.open();
  await asked(world, "last step");
  await quiet();
  const resumed = await launch(world, root.resume);
  await resumed.answered("migration verified");
  assert.equal((await resumed.heard("migration verified")).length, 1);
});

for (const [where, options, args, cause] of [["in an untrusted project", { trust: "never" }, ["--no-approve"], /trust/i], ["without the mesh", { config: { mesh: { enabled: false } } }, [], /mesh/i]]) {
  test(`durable residency is refused ${where}, where a session agent still runs`, async (t) => {
    const pi = await launch(await ownWorld(t, options), args);
    await assert.rejects(pi.agents.spawn({ task: "stay", residency }), cause);
    await assert.rejects(pi.agents.create(actor("stayer", null, { residency })), cause);
    assert.deepEqual(await pi.agents.actors(), []);
    assert.equal((await pi.agents.run({ task: script({ say: "fine" }) })).text, "fine");
  });
}

test("residency is accepted as a literal option", async (t) => {
  const pi = await start(await ownWorld(t, { config: { agents: { notifyOnComplete: false } } }));
  assert.deepEqual(await pi.run(`
    const audit = await agents.spawn({ task: script({ say: "audited" }), residency: "durable" });
    const supervisor = await agents.create({ name: "supervisor", instructions: "Watch.", residency: "durable" });
    return [(await agents.wait({ id: audit.id })).text, supervisor.residency];`), ["audited", "durable"]);
});
