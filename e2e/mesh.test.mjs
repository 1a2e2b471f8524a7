// Topics, shared state, the participant directory, cross-session control, lifecycle subscriptions and switchModel.
import assert from "node:assert/strict";
import { after, before } from "node:test";
import { activations, actor, assertHas, eventually, gate, ids, newWorld, newest, ownWorld, quiet, start, test, textOf } from "./harness/sessions.mjs";
import { script } from "./harness/world.mjs";

let world, one, two;
before(async () => {
  world = await newWorld({ config: { agents: { notifyOnComplete: false }, models: { aliases: { quick: "mock/b", spare: ["absent/model", "other/c", "mock/b"] } } } });
  one = await start(world);
  two = await start(world);
});
after(() => world?.close());

const texts = (events) => events.map((event) => event.text);
const visible = (pi, id) => eventually("the participant to be listed", async () => (await pi.agents.members()).find((member) => member.id === id));

test("an event published in one session is read whole in another", async () => {
  const event = await one.mesh.publish({ topic: "team.auth", kind: "finding", text: "not atomic", data: { path: "a.ts", lines: [1, 2] } });
  assertHas(event, { topic: "team.auth", kind: "finding", text: "not atomic", data: { path: "a.ts", lines: [1, 2] } });
  assertHas(event.from, { id: one.id, kind: "main" });
  assert.deepEqual([typeof event.id, typeof event.sequence, typeof event.createdAt], ["string", "number", "number"]);
  assert.equal((await one.mesh.publish({ topic: "team.auth.other" })).kind, "message");
  assert.deepEqual(await two.mesh.read({ topic: "team.auth" }), [event]);
});

test("a cursor pages forward through a topic, and a read without one gives the newest events", async () => {
  await one.run(`for (const text of "abcde") { await mesh.publish({ topic: "pages", text }); await mesh.publish({ topic: "noise", text }); } return 0;`);
  const first = await one.mesh.read({ topic: "pages", after: 0, limit: 2 });
  const rest = await one.mesh.read({ topic: "pages", after: first[1].sequence });
  assert.deepEqual([texts(first), texts(rest)], [["a", "b"], ["c", "d", "e"]]);
  assert.deepEqual(await one.mesh.read({ topic: "pages", after: rest[2].sequence }), []);
  assert.deepEqual(texts(await one.mesh.read({ topic: "pages", limit: 2 })), ["d", "e"]);
});

test("a read by recipient gives only the direct messages addressed to it", async () => {
  await one.mesh.publish({ topic: "post", to: "ada", text: "for ada" });
  await one.mesh.publish({ topic: "post", to: "bob", text: "for bob" });
  await one.mesh.publish({ topic: "post", text: "for all" });
  await one.mesh.publish({ topic: "other-post", to: "ada", text: "ada again" });
  assert.deepEqual(texts(await two.mesh.read({ to: "ada" })), ["for ada", "ada again"]);
  assert.deepEqual(texts(await two.mesh.read({ to: "ada", topic: "post" })), ["for ada"]);
});

test("ifVersion 0 creates, the current version updates, and any other version changes nothing", async () => {
  const key = "tasks/review";
  assert.equal(await one.mesh.get({ key }), null);
  assertHas(await one.mesh.put({ key, value: { owner: null }, ifVersion: 0 }), { key, value: { owner: null }, version: 1 });
  const claimed = await two.mesh.put({ key, value: { owner: "two" }, ifVersion: 1 });
  assert.deepEqual([claimed.version, claimed.updatedBy.id, typeof claimed.updatedAt], [2, two.id, "number"]);
  for (const ifVersion of [0, 1, 3]) await assert.rejects(one.mesh.put({ key, value: "late", ifVersion }), /tasks\/review/);
  assert.deepEqual(await one.mesh.get({ key }), claimed);
  assert.equal((await one.mesh.put({ key, value: "unconditional" })).version, 3);
});

test("list filters by prefix in key order, and delete honours ifVersion", async () => {
  for (const key of ["lease/b", "lease/a", "leases/c"]) await one.mesh.put({ key, value: key });
  const keys = async (options) => (await two.mesh.list(options)).map((entry) => entry.key);
  assert.deepEqual(await keys({ prefix: "lease/" }), ["lease/a", "lease/b"]);
  assert.deepEqual(await keys({ prefix: "lease/", limit: 1 }), ["lease/a"]);
  await assert.rejects(one.mesh.delete({ key: "lease/a", ifVersion: 7 }), /lease\/a/);
  assert.deepEqual(await one.mesh.delete({ key: "lease/a", ifVersion: 1 }), { deleted: true, version: 1 });
  assert.equal((await one.mesh.delete({ key: "lease/a" })).deleted, false);
  assert.deepEqual(await keys({ prefix: "lease/" }), ["lease/b"]);
});

test("two sessions racing compare-and-swap on one counter lose no update", async () => {
  await one.mesh.put({ key: "race/count", value: 0 });
  const [left, right] = [gate(world), gate(world)];
  const race = (pi, { command }) => pi.run(`
    await pi.bash({ command: ${JSON.stringify(command)} });
    const won: number[] = [];
    await Promise.all([1, 2].map(async () => {
      for (let wins = 0; wins < 15; ) {
        const seen = (await mesh.get({ key: "race/count" })) as any;
        try { won.push((await mesh.put({ key: seen.key, value: seen.value + 1, ifVersion: seen.version })).value); wins++; } catch {}
      }
    }));
    return won;`);
  const racing = Promise.all([race(one, left), race(two, right)]);
  await Promise.all([left.reached(), right.reached()]);
  left.open();
  right.open();
  assert.deepEqual((await racing).flat().sort((a, b) => a - b), Array.from({ length: 60 }, (_, i) => i + 1));
  assertHas(await two.mesh.get({ key: "race/count" }), { value: 60, version: 61 });
});

test("keys and topics reserved for the host are refused by name, their lookalikes are not", async () => {
  for (const key of ["topology/x", "sessions/x", "actors/x"]) {
    await assert.rejects(one.mesh.put({ key, value: 1 }), new RegExp(key));
    await assert.rejects(one.mesh.delete({ key }), new RegExp(key));
  }
  for (const topic of ["fabric.control.command", "fabric.control.anything", "fabric.participant.lifecycle"]) await assert.rejects(one.mesh.publish({ topic }), new RegExp(topic));
  assert.equal((await one.mesh.put({ key: "team/actors/x", value: 1 })).version, 1);
  assert.equal((await one.mesh.publish({ topic: "fabric.controller" })).topic, "fabric.controller");
});

test("an event or value over 256 KiB is refused and leaves nothing behind", async () => {
  await assert.rejects(one.evaluate(`mesh.publish({ topic: "big", text: "x".repeat(270_000) })`));
  await assert.rejects(one.evaluate(`mesh.put({ key: "big", value: "x".repeat(270_000) })`));
  assert.equal(await one.mesh.get({ key: "big" }), null);
  await one.evaluate(`mesh.publish({ topic: "big", text: "x".repeat(250_000) }).then(() => 0)`);
  assert.deepEqual(await two.evaluate(`mesh.read({ topic: "big" }).then((events) => events.map((event) => event.text!.length))`), [250_000]);
});

test("self, main and mesh.self describe the same root", async () => {
  const { sessionId } = await one.state();
  const self = await one.agents.self();
  assertHas(self, { kind: "root", rootId: one.id, sessionId, cwd: world.project, runner: "pi", transport: "host", local: true, stale: false });
  assert.ok(self.ownerHostId && self.ownerIdentityId && self.capabilities.includes("steer") && self.capabilities.includes("followUp"));
  assertHas(await one.agents.main(), { id: one.id, name: "Main", kind: "main", status: "running", model: "mock/a", local: true });
  assertHas(await one.mesh.self(), { id: one.id, kind: "main", sessionId });
  assert.equal((await one.agents.status({ id: "main" })).id, one.id);
});

test("peers are the other roots, and members narrows by scope and kind", async () => {
  await visible(one, two.id);
  const peers = await one.agents.peers();
  assert.deepEqual(ids(peers), [two.id]);
  assertHas(peers[0], { kind: "peer", local: false, sessionId: (await two.state()).sessionId });
  assert.match(peers[0].name, /^Peer /);
  const both = [one.id, two.id].sort();
  assert.deepEqual(ids(await one.agents.members({ kinds: ["root"] })), both);
  assert.deepEqual(ids(await one.mesh.members({ kinds: ["root"] })), both);
  for (const scope of ["local", "lineage"]) assert.deepEqual(ids(await one.agents.members({ scope, kinds: ["root"] })), [one.id]);
  assert.deepEqual(await one.agents.members({ kinds: ["actor"] }), []);
});

test("another session's agent is listed only in project scope, as a summary without its prompt", async (t) => {
  const hold = gate(world);
  t.after(hold.open);
  const { id } = await one.agents.spawn({ name: "auditor", task: `private words ${script(hold.step)}` });
  assertHas(await visible(two, id), { kind: "agent", name: "auditor", rootId: one.id, local: false });
  const listed = async (pi, scope) => ids(await pi.agents.list(scope && { scope })).includes(id);
  assert.deepEqual([await listed(one), await listed(one, "lineage"), await listed(one, "project")], [true, true, true]);
  assert.deepEqual([await listed(two), await listed(two, "lineage"), await listed(two, "project")], [false, false, true]);
  assert.ok(!ids(await two.agents.list({ scope: "project" })).includes(one.id));
  assert.doesNotMatch(JSON.stringify([await two.agents.status({ id }), await two.agents.members(), await two.agents.list({ scope: "project" })]), /private words/);
});

test("a follow-up to Main is routed locally, and one to an idle peer is acknowledged and starts its turn", async () => {
  assertHas(await one.agents.followUp({ id: "main", message: "note to self" }), { queued: true, routed: "main" });
  await one.answered("note to self");
  const receipt = await one.agents.followUp({ id: two.id, message: "share the migration", data: { table: "user accounts" } });
  assertHas(receipt, { queued: true, routed: "mesh", acknowledged: true });
  assert.ok(receipt.messageId);
  await two.answered("share the migration");
  assert.equal((await two.heard("share the migration")).length, 1);
  assert.equal((await two.heard("user accounts")).length, 1);
});

test("a busy peer gets a steer before its next model call and a follow-up only after that", async () => {
  const hold = gate(world);
  const busy = two.exec(`await pi.bash({ command: ${JSON.stringify(hold.command)} }); return 0;`);
  await hold.reached();
  await one.agents.followUp({ id: two.id, message: "when you are done" });
  await one.agents.steer({ id: two.id, message: "change course now" });
  hold.open();
  await busy;
  await two.answered("when you are done");
  const messages = await two.messages();
  const tail = messages.slice(messages.findLastIndex((message) => message.role === "toolResult") + 1);
  const labels = tail.map((message) => (message.role === "assistant" ? "reply" : textOf(message).match(/change course now|when you are done/)?.[0])).filter(Boolean);
  assert.deepEqual(labels, ["change course now", "reply", "when you are done", "reply"]);
});

test("another session can steer one agent and stop another, each with an acknowledgement", async () => {
  const [first, second] = [gate(world), gate(world)];
  const steered = await one.agents.spawn({ name: "steered", task: script(first.step, { say: "unmoved" }) });
  const stopped = await one.agents.spawn({ name: "stopped", task: script(second.step, { say: "unmoved" }) });
  await Promise.all([first.reached(), second.reached()]);
  await visible(two, steered.id);
  await visible(two, stopped.id);
  assertHas(await two.agents.steer({ id: steered.id, message: script({ say: "redirected" }) }), { queued: true, routed: "mesh", acknowledged: true });
  assertHas(await two.agents.stop({ id: stopped.id }), { routed: "mesh", acknowledged: true });
  await quiet();
  first.open();
  assertHas(await one.agents.wait({ id: steered.id }), { status: "completed", text: "redirected" });
  assert.equal((await one.agents.wait({ id: stopped.id })).status, "stopped");
});

test("an unknown participant is named in the error, and a peer cannot be stopped", async () => {
  for (const method of ["steer", "followUp"]) await assert.rejects(one.agents[method]({ id: "nobody-here", message: "hello" }), /nobody-here/);
  for (const method of ["stop", "status"]) await assert.rejects(one.agents[method]({ id: "nobody-here" }), /nobody-here/);
  await assert.rejects(one.agents.subscribe({ from: "nobody-here", events: ["pi.input"], delivery: "steer", triggerTurn: false }), /nobody-here/);
  await assert.rejects(one.agents.stop({ id: two.id }));
  assert.equal((await two.agents.self()).id, two.id);
});

test("a once subscription wakes Main for the next event only, and replays nothing", async () => {
  const request = { from: two.id, events: ["pi.agent_settled"], delivery: "followUp", triggerTurn: true, once: true };
  await assert.rejects(one.agents.subscribe({ ...request, triggerTurn: undefined }), /triggerTurn/);
  await two.prompt("an earlier turn");
  await quiet();
  const subscription = await one.agents.subscribe(request);
  assertHas(subscription, { ...request, to: one.id });
  assert.deepEqual(ids(await one.agents.subscriptions({ from: two.id })), [subscription.id]);
  await quiet();
  assert.deepEqual(await one.heard("pi.agent_settled"), []);

  await two.prompt("confidential plans");
  await one.answered("pi.agent_settled");
  await eventually("the subscription to go", async () => (await one.agents.subscriptions()).length === 0);
  await two.prompt("a later turn");
  await quiet();
  const heard = await one.heard("pi.agent_settled");
  assert.equal(heard.length, 1);
  assert.ok(heard[0].includes(two.id));
  assert.doesNotMatch(heard[0], /confidential plans/);
});

test("a passive subscription delivers every match without starting a turn, until it is removed", async () => {
  const { id } = await one.agents.subscribe({ from: two.id, events: ["pi.tool_error"], delivery: "steer", triggerTurn: false });
  const runs = one.runs();
  await two.exec("return 1;");
  for (const count of [1, 2]) {
    await two.exec(`throw new Error("broken");`);
    await eventually("the event", async () => (await one.heard("pi.tool_error")).length === count);
  }
  assert.equal(one.runs(), runs);
  assert.deepEqual([await one.agents.unsubscribe({ id }), await one.agents.unsubscribe({ id })], [{ removed: true }, { removed: false }]);
  await two.exec(`throw new Error("broken");`);
  await quiet();
  assert.equal((await one.heard("pi.tool_error")).length, 2);
});

test("an actor can subscribe to the end of an agent's run", async (t) => {
  const hold = gate(world);
  const watcher = await one.agents.create(actor("run-watcher", [{ say: "noted" }]));
  t.after(() => one.agents.remove({ id: watcher.id }));
  const { id } = await one.agents.spawn({ name: "worker", task: script(hold.step, { say: "built" }) });
  await one.agents.subscribe({ from: id, to: watcher.id, events: ["run.completed", "run.failed"], delivery: "followUp", triggerTurn: false, once: true });
  hold.open();
  const request = await eventually("the activation", () => activations(world, "run-watcher")[0]);
  assert.ok(newest(request).includes("run.completed") && newest(request).includes(id));
});

test("a killed session and its agents leave discovery together, while what it wrote stays", async (t) => {
  const world = await ownWorld(t);
  const [victim, witness] = [await start(world), await start(world)];
  const hold = gate(world);
  const agent = await victim.agents.spawn({ name: "orphan", task: script(hold.step) });
  await victim.mesh.put({ key: "will", value: "kept" });
  await visible(witness, victim.id);
  await visible(witness, agent.id);
  await victim.kill();
  await eventually("the peer to go", async () => (await witness.agents.peers()).length === 0);
  assert.deepEqual(ids(await witness.agents.members()), [witness.id]);
  assert.equal((await witness.agents.members({ includeStale: true })).find((member) => member.id === victim.id)?.stale, true);
  await assert.rejects(witness.agents.steer({ id: victim.id, message: "anyone there" }));
  assert.equal((await witness.mesh.get({ key: "will" })).value, "kept");
});

test("switchModel moves Main to a model named in full, by bare id or by a unique part, and keeps it there", async (t) => {
  t.after(() => two.send({ type: "set_model", provider: "mock", modelId: "a" }));
  assertHas(await two.agents.switchModel({ model: "mock/b" }), { switched: true, model: "mock/b", previous: "mock/a" });
  await two.prompt(script({ say: "now on $model" }));
  assert.equal(textOf((await two.messages()).at(-1)), "now on b");
  assertHas(await two.agents.switchModel({ model: "mock/b" }), { switched: false, reason: "already-active" });
  assertHas(await two.agents.switchModel({ model: "a" }), { switched: true, model: "mock/a" });
  assertHas(await two.agents.switchModel({ model: "othe", provider: "other" }), { switched: true, model: "other/c" });
  assert.equal((await one.state()).model.id, "a");
});

test("switchModel resolves aliases and fallback chains, and refuses unknown or ambiguous selectors", async (t) => {
  t.after(() => two.send({ type: "set_model", provider: "mock", modelId: "a" }));
  assertHas(await two.agents.switchModel({ model: "quick" }), { switched: true, model: "mock/b", alias: "quick" });
  assertHas(await two.agents.switchModel({ model: "spare" }), { switched: true, model: "other/c", alias: "spare" });
  await assert.rejects(two.agents.switchModel({ model: "no-such-model" }), /no-such-model/);
  await assert.rejects(two.agents.switchModel({ model: "mock" }), /mock/);
  assert.equal((await two.state()).model.id, "c");
});
