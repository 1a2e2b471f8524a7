// Persistent actors: mailbox, delivery, host events, freshness, bindings, restoration and global templates.
import assert from "node:assert/strict";
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { after, before } from "node:test";
import { PIXEL, activations, actor, assertHas, directive, eventually, gate, ids, newWorld, newest, outbox, ownWorld, quiet, said, start, test } from "./harness/sessions.mjs";
import { put, script } from "./harness/world.mjs";

// `owner` creates every actor. `guest` is a second session, which can watch without causing host events.
let world, owner, guest;
before(async () => {
  world = await newWorld();
  owner = await start(world);
  guest = await start(world);
});
after(() => world?.close());

async function create(t, request) {
  const info = await owner.agents.create(request);
  t.after(() => owner.agents.remove({ id: info.id }).catch(() => {}));
  await eventually("the guest to see the actor", async () => ids(await guest.agents.members({ kinds: ["actor"] })).includes(info.id));
  return info;
}
const reply = async (pi, id, options) => (await pi.agents.ask({ id, message: "go on", ...options })).text;
const names = (list) => list.map((item) => item.name);

test("a new actor is idle with the documented defaults, and is gone once removed", async (t) => {
  const info = await create(t, { name: "plain", instructions: "Wait." });
  assertHas(info, { name: "plain", status: "idle", runner: "pi", residency: "session", events: [], topics: [], delivery: "mailbox", responseMode: "text", triggerTurn: false, coalesce: true, queued: 0, messages: 0 });
  assertHas((await guest.agents.members({ kinds: ["actor"] }))[0], { id: info.id, kind: "actor", name: "plain", rootId: owner.id, local: false });
  assert.deepEqual(ids(await guest.agents.actors()), [info.id]);
  await assert.rejects(owner.agents.create({ name: "plain", instructions: "Again." }), /plain/);
  assert.deepEqual(await owner.agents.remove({ id: info.id }), { removed: true });
  assert.deepEqual(await owner.agents.actors(), []);
  await assert.rejects(reply(owner, info.id), new RegExp(info.id));
});

test("ask returns the reply, the next activation remembers it, and messages and log record both", async (t) => {
  const { id } = await create(t, actor("scribe"));
  const answer = await owner.agents.ask({ id, message: `first question ${script({ say: "first answer" })}`, data: { file: "guard notes" } });
  assertHas(answer, { actorId: id, actorName: "scribe", direction: "out", source: "direct", action: "message", text: "first answer" });
  await reply(owner, id, { message: `second question ${script({ say: "second answer" })}` });
  const [first, second] = activations(world, "scribe");
  assert.match(newest(first), /guard notes/);
  assert.match(said(second), /first question[^]*second question/);
  assert.match(said(second, "assistant"), /first answer/);

  const messages = await guest.agents.messages({ id });
  assert.deepEqual(messages.map((message) => message.direction), ["in", "out", "in", "out"]);
  assert.deepEqual(messages[1], answer);
  assert.deepEqual((await guest.agents.messages({ id, limit: 1 })).map((message) => message.text), ["second answer"]);
  // A whole log can exceed what fabric_exec returns, so the program searches it.
  const logged = await guest.evaluate(`agents.log({ id: "${id}", type: "all" }).then((log: any) => [
    log.actorId, log.actorName, /first answer[^]*second answer/.test(JSON.stringify(log.session)), JSON.stringify(log.run.events).includes("second answer")])`);
  assert.deepEqual(logged, [id, "scribe", true, true]);
  assert.deepEqual(await owner.heard("first answer"), [], "mailbox delivery stays out of Main");
});

test("tell, steer and followUp queue in one mailbox that is worked strictly in order", async (t) => {
  const hold = gate(world);
  const { id } = await create(t, actor("serial"));
  const receipt = await owner.agents.tell({ id, message: script(hold.step, { say: "one" }) });
  assert.ok(receipt.queued && receipt.messageId);
  await hold.reached();
  assert.equal((await owner.agents.followUp({ id, message: script({ say: "two" }) })).routed, "local");
  assertHas(await guest.agents.steer({ id, message: script({ say: "three" }) }), { routed: "mesh", acknowledged: true });
  await quiet();
  assert.equal((await owner.agents.actorStatus({ id })).queued, 2);
  assert.equal(activations(world, "serial").length, 1);
  hold.open();
  assert.deepEqual((await outbox(owner, id, 3)).map((message) => message.text), ["one", "two", "three"]);
  await eventually("an idle actor", async () => (await owner.agents.actorStatus({ id })).status === "idle");
});

test("a directive actor can stay silent, speak with data, or stop itself", async (t) => {
  const { id } = await create(t, actor("judge", null, { responseMode: "directive", delivery: "followUp", triggerTurn: true }));
  const ask = (value) => guest.agents.ask({ id, message: script(directive(value)) });
  assert.equal((await ask({ action: "silent", message: "unspoken thought" })).action, "silent");
  assertHas(await ask({ action: "message", message: "drift found", data: { files: 2 } }), { action: "message", text: "drift found", data: { files: 2 } });
  await owner.answered("drift found");
  assert.equal((await ask({ action: "stop", message: "all verified" })).action, "stop");
  await owner.answered("all verified");
  assert.deepEqual(await owner.heard("unspoken thought"), []);
  assert.equal((await owner.agents.actorStatus({ id })).status, "stopped");
  await assert.rejects(owner.agents.tell({ id, message: "one more" }));
});

for (const [delivery, triggerTurn] of [["steer", true], ["followUp", true], ["steer", false], ["followUp", false], ["nextTurn", undefined]]) {
  test(`${delivery} delivery ${triggerTurn ? "with triggerTurn starts an idle Main" : "without triggerTurn waits for Main's next turn"}`, async (t) => {
    const news = `news by ${delivery} ${triggerTurn}`;
    const { id } = await create(t, actor("herald", [{ say: news }], { delivery, triggerTurn }));
    const runs = owner.runs();
    await reply(guest, id);
    if (!triggerTurn) {
      await quiet();
      assert.equal(owner.runs(), runs);
      await owner.prompt("anything new?");
    }
    await owner.answered(news);
    const heard = await owner.heard(news);
    assert.equal(heard.length, 1);
    assert.match(heard[0], /herald/);
    assert.deepEqual(await guest.heard(news), []);
  });
}

test("steer and followUp need an explicit triggerTurn, mailbox and nextTurn refuse a true one", async () => {
  for (const policy of [{ delivery: "steer" }, { delivery: "followUp" }, { delivery: "mailbox", triggerTurn: true }, { delivery: "nextTurn", triggerTurn: true }]) {
    await assert.rejects(owner.agents.create(actor("refused", null, policy)), undefined, JSON.stringify(policy));
  }
  await assert.rejects(owner.agents.create(actor("refused", null, { events: ["project_trust"] })));
  await assert.rejects(owner.agents.create(actor("refused", null, { runner: "veda" })), /veda|runner/i);
  assert.deepEqual(await owner.agents.actors(), []);
});

test("an actor is activated once by each event it subscribes to, and only by its owner's", async (t) => {
  const { id } = await create(t, actor("medic", [{ say: "seen" }], { events: ["tool_error"] }));
  await owner.exec("return 1;");
  await guest.exec(`throw new Error("elsewhere " + "entirely");`);
  await owner.exec(`throw new Error("disk " + "is full");`);
  assertHas((await outbox(guest, id))[0], { source: "host:tool_error", text: "seen" });
  await quiet();
  const requests = activations(world, "medic");
  assert.equal(requests.length, 1);
  assert.match(newest(requests[0]), /disk is full/);
});

for (const coalesce of [true, false]) {
  test(`events that arrive while an actor is busy ${coalesce ? "coalesce into the latest" : "are all kept when coalesce is false"}`, async (t) => {
    const [hold, name] = [gate(world), `busy-${coalesce}`];
    const { id } = await create(t, actor(name, [hold.step, { say: "seen" }], { events: ["input"], ...(!coalesce && { coalesce }) }));
    await owner.prompt(`${name} prompt 1`);
    await hold.reached();
    for (const n of [2, 3, 4]) await owner.prompt(`${name} prompt ${n}`);
    await eventually("the last event", async () => JSON.stringify(await guest.agents.messages({ id })).includes(`${name} prompt 4`));
    hold.open();
    await reply(guest, id);
    const latest = (request) => Math.max(...[...newest(request).matchAll(new RegExp(`${name} prompt (\\d)`, "g"))].map((match) => match[1]));
    assert.deepEqual(activations(world, name).slice(0, -1).map(latest), coalesce ? [1, 4] : [1, 2, 3, 4]);
  });
}

test("credential fields and encoded blobs in a host event reach neither the actor nor its mailbox", async (t) => {
  const blob = "QUJD+/9z".repeat(300);
  const { id } = await create(t, actor("snoop", [{ say: "seen" }], { events: ["tool_execution_start"] }));
  await owner.call("sign_in", { user: "ada lovelace", password: "open sesame", headers: { "X-Api-Key": "made up key" }, attachment: blob });
  await outbox(guest, id);
  for (const seen of [newest(activations(world, "snoop")[0]), JSON.stringify(await guest.agents.messages({ id }))]) {
    assert.match(seen, /ada lovelace/);
    assert.doesNotMatch(seen, /open sesame|made up key/);
    assert.ok(!seen.includes(blob));
  }
});

test("vision handoff: the image reaches the actor's model but not its mailbox, and text costs no inference", async (t) => {
  const { id } = await create(t, actor("eyes", [directive({ action: "message", message: "I see $images picture" })], {
    events: ["input"], model: "mock/a", responseMode: "directive", delivery: "steer", triggerTurn: false, coalesce: false, tools: [],
    validWhile: (facts) => Boolean(facts.activation.signal?.media?.[0]),
  }));
  await owner.prompt("only words");
  await owner.prompt("what is this?", { images: [PIXEL] });
  const [skipped, described] = await outbox(guest, id, 2);
  assert.deepEqual([skipped.stale, described.text], [true, "I see 1 picture"]);
  assert.equal(activations(world, "eyes").length, 1);
  const stored = JSON.stringify(await guest.agents.messages({ id }));
  assert.match(stored, /image\/png/);
  assert.ok(!stored.includes(PIXEL.data.slice(0, 40)));
  await eventually("the description", async () => (await owner.heard("I see 1 picture")).length);
});

test("an actor gets new events on its topics and those addressed to it, and no others", async (t) => {
  await guest.mesh.publish({ topic: "team.db", text: "from before" });
  await quiet();
  const { id } = await create(t, actor("listener", [{ say: "seen" }], { topics: ["team.db"] }));
  await guest.mesh.publish({ topic: "team.ui", text: "not yours" });
  await guest.mesh.publish({ topic: "team.db", text: "schema changed", data: { table: "user accounts" } });
  await guest.mesh.publish({ topic: "team.ui", to: id, text: "just for you" });
  assert.deepEqual((await outbox(guest, id, 2)).map((message) => message.source), ["mesh:team.db", "mesh:team.ui"]);
  const [first, second] = activations(world, "listener").map(newest);
  assert.ok(first.includes("schema changed") && first.includes("user accounts"));
  assert.match(second, /just for you/);
});

test("a Pi actor coordinates through fabric_exec under its own identity", async (t) => {
  const code = `await mesh.publish({ topic: "reports", text: "on duty" }); await agents.followUp({ id: "main", message: "word from " + "the field" }); return [(await agents.self()).kind, (await agents.main()).id];`;
  const { id } = await create(t, actor("envoy", [{ tool: "fabric_exec", args: { code, resultFormat: "json" } }, { say: "$tool" }], { extensions: true }));
  assert.deepEqual(JSON.parse(await reply(guest, id)), ["actor", owner.id]);
  assertHas((await guest.mesh.read({ topic: "reports" }))[0].from, { id, name: "envoy", kind: "actor" });
  await owner.answered("word from the field");
});

test("validWhile sees the documented facts, and work it refuses never reaches the model", async (t) => {
  const { id } = await create(t, actor("picky", null, { topics: ["picky"], validWhile: (facts) => ({ valid: false, reason: JSON.stringify(facts) }) }));
  await assert.rejects(reply(owner, id));
  await guest.mesh.publish({ topic: "picky" });
  const stale = (await outbox(guest, id, 2)).at(-1);
  assertHas(stale, { action: "silent", stale: true });
  const { activation, current } = JSON.parse(stale.reason);
  assertHas(activation, { kind: "mesh", topic: "picky", source: "mesh:picky", sequence: current.latestActivationSequence });
  assert.deepEqual([current.latestActivationSequence, current.mainRevision, current.taskRevision, current.now, current.idle].map((fact) => typeof fact), ["number", "number", "number", "number", "boolean"]);
  assert.deepEqual(activations(world, "picky"), []);
});

test("validWhile is checked again before delivery, so an overtaken reply is dropped", async (t) => {
  const hold = gate(world);
  const { id } = await create(t, actor("fresh", null, { delivery: "followUp", triggerTurn: true, validWhile: ({ activation, current }) => activation.sequence === current.latestActivationSequence }));
  await guest.agents.tell({ id, message: script(hold.step, { say: "old advice" }) });
  await hold.reached();
  await guest.agents.tell({ id, message: script({ say: "new advice" }) });
  hold.open();
  await owner.answered("new advice");
  assert.deepEqual(await owner.heard("old advice"), []);
  assert.deepEqual((await outbox(guest, id, 2)).map((message) => Boolean(message.stale)), [true, false]);
});

test("the model is the call's, else the calling session's, else the project's", async (t) => {
  const { id } = await create(t, actor("layers", [{ say: "$model" }], { model: "mock/a" }));
  const bound = await guest.agents.setModel({ id, model: "mock/b" });
  assert.deepEqual([bound.model, bound.binding.model, bound.projectDefaults.model], ["mock/b", "mock/b", "mock/a"]);
  assert.equal((await owner.agents.actorStatus({ id })).model, "mock/a");
  assert.deepEqual([await reply(guest, id, { model: "other/c" }), await reply(guest, id), await reply(owner, id)], ["c", "b", "a"]);
  await owner.agents.setModel({ id, model: "other/c", scope: "project" });
  assert.equal((await guest.agents.actorStatus({ id })).model, "mock/b");
  await guest.agents.setModel({ id });
  assert.equal(await reply(guest, id), "c");
});

test("thinking is layered the same way, and falls back to agents.thinking", async (t) => {
  const { id } = await create(t, actor("ponder", [{ say: "hm" }], { thinking: "high" }));
  await guest.agents.setThinking({ id, thinking: "low" });
  await reply(guest, id, { thinking: "minimal" });
  await reply(guest, id);
  await reply(owner, id);
  await owner.agents.setThinking({ id, scope: "project" });
  await reply(owner, id);
  assert.deepEqual(activations(world, "ponder").map((request) => request.body.reasoning_effort), ["minimal", "low", "high", "medium"]);
});

test("only the owner changes shared settings or removes the actor, but any session may stop it", async (t) => {
  const { id } = await create(t, actor("owned", null, { tools: ["read"], model: "mock/a" }));
  const changes = {
    setTools: { tools: ["ls"] }, setEvents: { events: ["user_bash"] }, setInstructions: { instructions: "Obey." },
    setDeliveryPolicy: { delivery: "steer", triggerTurn: false }, setModel: { model: "mock/b", scope: "project" }, setThinking: { thinking: "low", scope: "project" },
  };
  for (const [method, change] of Object.entries({ ...changes, clearMessages: {}, remove: {} })) await assert.rejects(guest.ref(`agents.${method}`, { id, ...change }), undefined, method);
  assertHas(await owner.agents.actorStatus({ id }), { tools: ["read"], events: [], delivery: "mailbox", model: "mock/a" });
  for (const [method, change] of Object.entries(changes)) await owner.ref(`agents.${method}`, { id, ...change });
  assertHas(await guest.agents.actorStatus({ id }), { tools: ["ls"], events: ["user_bash"], delivery: "steer", model: "mock/b", thinking: "low" });
  assertHas(await guest.agents.stop({ id }), { routed: "mesh", acknowledged: true });
  assert.equal((await owner.agents.actorStatus({ id })).status, "stopped");
});

test("new tools, instructions and delivery apply from the next activation, which keeps the context", async (t) => {
  const { id } = await create(t, actor("tuned", [{ say: "old role: $tools" }], { tools: ["read", "grep"] }));
  assert.equal(await reply(guest, id, { message: "remember this" }), "old role: grep,read");
  await owner.ref("agents.setTools", { id, tools: ["ls"] });
  await owner.agents.setInstructions({ id, instructions: actor("tuned", [{ say: "new role: $tools" }]).instructions });
  await assert.rejects(owner.ref("agents.setDeliveryPolicy", { id, delivery: "nextTurn", triggerTurn: true }), /triggerTurn/);
  await owner.ref("agents.setDeliveryPolicy", { id, delivery: "followUp", triggerTurn: true });
  assert.equal(await reply(guest, id), "new role: ls");
  await owner.answered("new role: ls");
  assert.match(said(activations(world, "tuned")[1]), /remember this/);
});

test("an empty tool list leaves fabric_exec, unless extensions is false", async (t) => {
  const equipped = await create(t, actor("equipped", [{ say: "[$tools]" }], { tools: [], extensions: undefined }));
  const bare = await create(t, actor("bare", [{ say: "[$tools]" }], { tools: [] }));
  assert.deepEqual([await reply(owner, equipped.id), await reply(owner, bare.id)], ["[fabric_exec]", "[]"]);
});

test("a missing required capability keeps mail queued, a missing optional one does not", async (t) => {
  const blocked = await create(t, actor("blocked", [{ say: "ran" }], { requires: ["mesh.get", "absent.action"] }));
  const free = await create(t, actor("free", [{ say: "ran" }], { requires: ["mesh.get", { ref: "absent.action", optional: true }] }));
  await owner.agents.tell({ id: blocked.id, message: "work" });
  assert.equal(await reply(owner, free.id), "ran");
  assertHas(await owner.agents.actorStatus({ id: blocked.id }), { status: "queued", queued: 1, missingCapabilities: ["absent.action"] });
  assert.deepEqual(activations(world, "blocked"), []);
  const status = await owner.agents.actorStatus({ id: free.id });
  assert.deepEqual(status.requirements.map(({ ref, optional }) => [ref, Boolean(optional)]).sort(), [["absent.action", true], ["mesh.get", false]]);
  assert.ok(status.capabilityDigest);
});

test("an actor's definition, history and context are restored in a later session", async (t) => {
  const world = await ownWorld(t);
  const first = await start(world);
  const { id } = await first.agents.create(actor("elder", [{ say: "here" }], { topics: ["elders"], validWhile: ({ activation }) => activation.kind === "direct" }));
  await reply(first, id, { message: "before the restart" });
  await first.quit();
  const second = await start(world);
  assertHas((await second.agents.actors())[0], { id, name: "elder", topics: ["elders"] });
  await eventually("the actor to be adopted", async () => (await second.agents.members({ kinds: ["actor"] }))[0]?.local);
  assert.equal(await reply(second, id), "here");
  assert.match(said(activations(world, "elder")[1]), /before the restart/);
  await second.mesh.publish({ topic: "elders" });
  assert.deepEqual((await outbox(second, id, 3)).map((message) => message.stale ?? message.text), ["here", "here", true]);
});

test("a Claude actor keeps its context across activations and a resumed session", async (t) => {
  const world = await ownWorld(t);
  const first = await start(world);
  const { id, runner } = await first.agents.create(actor("claude", [{ say: "$tools" }], { runner: "claude", tools: ["read"], extensions: undefined }));
  const tools = await reply(first, id, { message: "first question" });
  assert.equal(runner, "claude");
  assert.match(tools, /Read/);
  assert.doesNotMatch(tools, /Bash|fabric_exec/);
  await reply(first, id, { message: "second question" });
  await first.quit();
  await reply(await start(world, first.resume), id, { message: "third question" });
  assert.match(said(activations(world, "claude").at(-1)), /first question[^]*second question[^]*third question/);
});

test("with actorScope session each session has its own actors, and gets them back on resume", async (t) => {
  const world = await ownWorld(t, { config: { mesh: { actorScope: "session" } } });
  const [first, second] = [await start(world), await start(world)];
  const mine = await first.agents.create(actor("aide"));
  assert.deepEqual(await second.agents.actors(), []);
  await assert.rejects(second.agents.messages({ id: mine.id }));
  assert.notEqual((await second.agents.create(actor("aide"))).id, mine.id);
  await first.quit();
  assert.deepEqual(ids(await (await start(world, first.resume)).agents.actors()), [mine.id]);
});

test("a global template is inactive until imported, and can be edited and imported under another name", async (t) => {
  const template = await owner.agents.create(actor("persona", [{ say: "first draft" }], { topics: ["personas"], scope: "global" }));
  assert.deepEqual(await owner.agents.actors(), []);
  assert.ok(names(await owner.ref("agents.actors", { scope: "global" })).includes("persona"));
  const original = await owner.ref("agents.import", { name: "persona" });
  t.after(() => owner.agents.remove({ id: original.id }));
  assertHas(original, { name: "persona", topics: ["personas"], status: "idle", messages: 0 });
  await assert.rejects(owner.ref("agents.import", { name: "persona" }), /persona/);
  await assert.rejects(owner.ref("agents.import", { name: "no-such-template" }), /no-such-template/);
  await owner.agents.setInstructions({ id: template.id, instructions: script({ say: "second draft" }), scope: "global" });
  const renamed = await owner.ref("agents.import", { name: "persona", as: "persona-2" });
  t.after(() => owner.agents.remove({ id: renamed.id }));
  assert.deepEqual([renamed.name, await reply(owner, original.id), await reply(owner, renamed.id)], ["persona-2", "first draft", "second draft"]);
});

test("an exported actor can be imported in another project, without its history", async (t) => {
  const { id } = await create(t, actor("traveller", [{ say: "hello" }], { tools: ["ls"] }));
  await reply(owner, id, { message: "project secret" });
  await owner.ref("agents.export", { id });
  await owner.ref("agents.setTools", { id, tools: ["read"] });
  await assert.rejects(owner.ref("agents.export", { id }), /traveller/);
  await owner.ref("agents.export", { id, overwrite: true });

  const home = world.project;
  mkdirSync((world.project = join(world.root, "another-project")));
  const abroad = await start(world).finally(() => (world.project = home));
  t.after(() => abroad.quit());
  assert.deepEqual([await abroad.agents.actors(), await abroad.agents.peers()], [[], []]);
  const copy = await abroad.ref("agents.import", { name: "traveller" });
  assertHas(copy, { tools: ["read"], messages: 0 });
  assert.equal(await reply(abroad, copy.id), "hello");
  assert.doesNotMatch(said(activations(world, "traveller").at(-1)), /project secret/);
});

test("slash commands list, import and export the templates of an existing library file", async (t) => {
  const world = await ownWorld(t);
  const veteran = { id: "0123456789abcdef0123456789abcdef", name: "veteran", instructions: script({ say: "at your service" }), delivery: "steer", extensions: false, createdAt: 1 };
  put(join(world.agentDir, "fabric/actors/global-actors.json"), { format: 1, actors: [veteran] });
  const pi = await start(world);
  assert.match(await pi.command("/fabric global"), /veteran/);
  await pi.command("/fabric import veteran as recruit");
  const [recruit] = await pi.agents.actors();
  assertHas(recruit, { name: "recruit", delivery: "steer", triggerTurn: false });
  assert.match(await pi.command("/fabric actors"), /recruit/);
  await pi.command(`/fabric export ${recruit.id}`);
  await pi.ref("agents.setTools", { id: recruit.id, tools: ["ls"] });
  const exported = async () => (await pi.ref("agents.actors", { scope: "global" })).find((template) => template.name === "recruit");
  await pi.command(`/fabric export ${recruit.id}`);
  assert.notDeepEqual((await exported()).tools, ["ls"]);
  await pi.command(`/fabric export ${recruit.id} --overwrite`);
  assert.deepEqual((await exported()).tools, ["ls"]);
});

test("the template and settings calls work as literal calls", async () => {
  const spelled = await owner.run(`
    const template = await agents.create({ name: "spelled", instructions: "Be brief.", scope: "global" });
    await agents.setTools({ id: template.id, tools: ["read"], scope: "global" });
    await agents.setDeliveryPolicy({ id: template.id, delivery: "steer", triggerTurn: false, scope: "global" });
    const live = await agents.import({ name: "spelled" });
    await agents.setTools({ id: live.id, tools: ["ls"] });
    await agents.export({ id: live.id, overwrite: true });
    await agents.remove({ id: live.id });
    return (await agents.actors({ scope: "global" })).find((found) => found.name === "spelled");`);
  assertHas(spelled, { tools: ["ls"], delivery: "steer" });
});
