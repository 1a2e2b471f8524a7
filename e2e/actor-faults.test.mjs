// Actors while things go wrong: kills, failing models, bad directives, interrupts and loops.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { activations, actor, assertHas, directive, eventually, gate, launch, newest, outbox, ownWorld, quiet, said, start, test } from "./harness/sessions.mjs";
import { put, running, script, sleep, until } from "./harness/world.mjs";

const native = { config: { agents: { runner: "native" } } };
const proc = (pid, file) => { try { return readFileSync(`/proc/${pid}/${file}`, "utf8"); } catch { return ""; } };
const residents = (world) => running(world, "__resident");
const piChildren = (world, main) => world.processes().filter((pid) => pid !== main.pid && proc(pid, "comm") === "pi\n");
const kill = (pids) => pids.forEach((pid) => process.kill(pid, "SIGKILL"));
const settled = (pi, id) => eventually("an idle actor", async () => (await pi.agents.actorStatus({ id })).status === "idle");

test("killing the resident host at any moment loses no mail and answers none twice", async (t) => {
  const world = await ownWorld(t, native);
  const pi = await start(world);
  const { id } = await pi.agents.create(actor("clerk", [{ sleep: 10, say: "$user" }], { topics: ["post"], residency: "durable" }));
  const sent = [];
  for (let round = 0; round < 6; round++) {
    const letters = [1, 2, 3].map((n) => `letter ${round}.${n};`);
    sent.push(...letters);
    const before = world.model.requests.length;
    const sending = world.fabric(["run", "-e", `await agents.tell({ id: "${id}", message: "${letters[0]}" });
      await agents.tell({ id: "${id}", message: "${letters[1]}" }); await mesh.publish({ topic: "post", text: "${letters[2]}" });`]);
    await until("work to begin", () => world.model.requests.length > before);
    await sleep(round * 7);
    kill(residents(world));
    assert.equal((await sending).code, 0);
    await eventually("the round's replies", async () => (await pi.mesh.read({ topic: "fabric.actor.output" })).length >= sent.length);
  }
  await settled(pi, id);
  const replies = (await pi.mesh.read({ topic: "fabric.actor.output" })).map(({ text }) => text.match(/letter [\d.]+;/)[0]);
  assert.deepEqual(replies, sent);
});

test("an ask outlasts the death of the resident host, and its reply is marked as repeated", async (t) => {
  const world = await ownWorld(t, native);
  const hold = gate(world);
  await world.fabric(["run", "-e", `await agents.create(${JSON.stringify(actor("oracle", [hold.step, { say: "at last" }], { residency: "durable" }))})`]);
  const asking = world.fabric(["ask", "oracle", "well?", "--json"]);
  await hold.reached();
  kill(residents(world));
  await until("a second attempt", () => activations(world, "oracle").length === 2);
  hold.open();
  assertHas(JSON.parse((await asking).stdout), { text: "at last", repeated: true });
  assert.match(newest(activations(world, "oracle")[1]), /Repeated/);
});

test("one of two sessions adopts a killed session's actor, and delivers its reply once", async (t) => {
  const world = await ownWorld(t, native);
  const [owner, ...heirs] = await Promise.all([start(world), start(world), start(world)]);
  const hold = gate(world);
  const { id } = await owner.agents.create(actor("ward", [hold.step, { say: "all done" }], { delivery: "followUp", triggerTurn: false }));
  await owner.agents.tell({ id, message: "work" });
  await hold.reached();
  await owner.kill();
  await until("a second attempt", () => activations(world, "ward").length === 2);
  hold.open();
  assert.deepEqual((await outbox(heirs[0], id)).map(({ text, repeated }) => [text, repeated]), [["all done", true]]);
  const heard = async () => (await Promise.all(heirs.map((heir) => heir.heard("all done")))).flat();
  await eventually("the delivery", async () => (await heard()).length);
  const owned = await Promise.all(heirs.map(async (heir) => (await heir.agents.members({ kinds: ["actor"] }))[0].local));
  assert.deepEqual([owned.sort(), (await heard()).length, activations(world, "ward").length], [[false, true], 1, 2]);
});

test("an actor whose process is killed tries once more, then gives that message up and goes on", async (t) => {
  const world = await ownWorld(t);
  const pi = await start(world);
  const { id } = await pi.agents.create(actor("fragile"));
  await pi.agents.ask({ id, message: "remember the milk" });
  kill(piChildren(world, pi));
  assert.equal((await pi.agents.ask({ id, message: script({ say: "back again" }) })).text, "back again");
  await pi.agents.tell({ id, message: `slow one ${script({ sleep: 60_000, say: "never" })}` });
  await pi.agents.tell({ id, message: script({ say: "next one" }) });
  for (const attempt of [1, 2]) {
    await until("its request", () => activations(world, "fragile").filter((request) => /slow one/.test(newest(request))).length === attempt);
    kill(piChildren(world, pi));
  }
  const [failed, next] = (await outbox(pi, id, 4)).slice(2);
  assert.deepEqual([Boolean(failed.error), failed.repeated, next.text], [true, true, "next one"]);
  assert.match(said(activations(world, "fragile").at(-1)), /remember the milk/);
});

test("a bad directive, a failing model and a throwing predicate are recorded, and the actor goes on", async (t) => {
  const world = await ownWorld(t, native);
  const pi = await start(world);
  const validWhile = ({ activation }) => activation.sequence !== 4 || activation.no.such.fact;
  const { id } = await pi.agents.create(actor("judge", null, { responseMode: "directive", delivery: "steer", triggerTurn: false, validWhile }));
  const ask = (step) => pi.agents.ask({ id, message: script(step) });
  assert.match((await ask({ say: "no directive at all" })).error, /schema/);
  assert.match((await ask(directive({ action: "message" }))).error, /no `message`/);
  assert.match((await ask({ status: 400, error: "model is broken" })).error, /model is broken/);
  await assert.rejects(ask(directive({ action: "message", message: "not seen" })), /stale.*validWhile/);
  assert.equal((await ask(directive({ action: "message", message: "still here" }))).text, "still here");
  await eventually("one delivery", async () => (await pi.heard("judge")).length);
  assert.deepEqual([(await pi.heard("judge")).length, (await pi.agents.actorStatus({ id })).lastError], [1, undefined]);

  await pi.agents.create(actor("teller"));
  await assert.rejects(pi.agents.ask({ id: "teller", message: script({ status: 400, error: "model is broken" }) }), /teller.*model is broken/);
  assert.match((await pi.agents.actorStatus({ id: "teller" })).lastError, /model is broken/);
});

test("Escape halts actors until the next input, and loses none of their direct mail", async (t) => {
  const world = await ownWorld(t, native);
  const pi = await start(world);
  const [working, main] = [gate(world), gate(world)];
  await pi.agents.create(actor("worker", [working.step, { say: "finished" }]));
  await pi.agents.tell({ id: "worker", message: "work" });
  await working.reached();
  const creation = `await agents.create(${JSON.stringify(actor("nag", [{ say: "go on" }], { events: ["agent_settled"], delivery: "followUp", triggerTurn: true }))});`;
  const interrupted = pi.exec(`${creation} await pi.bash(${JSON.stringify(main.command)});`);
  await main.reached();
  await pi.send({ type: "abort" });
  await interrupted;
  await until("the worker's command to end", () => !world.processes().some((pid) => proc(pid, "cmdline").includes(working.command)));
  working.open();
  await quiet();
  assert.deepEqual([activations(world, "nag").length, activations(world, "worker").length, working.passed()], [0, 1, false]);
  await pi.prompt("carry on");
  await until("both to work again", () => working.passed() && activations(world, "nag").length);
});

for (const ending of ["stop", "remove", "Escape"]) {
  test(`${ending} ends the agents and processes that a native actor started`, async (t) => {
    const world = await ownWorld(t, native);
    const pi = await start(world);
    const [child, working, main] = [gate(world), gate(world), gate(world)];
    const code = `await pi.bash("nohup sleep 601 >/dev/null 2>&1 &"); await agents.spawn({ task: "${script(child.step)}" });`;
    const left = async () => [world.processes().filter((pid) => proc(pid, "cmdline") === "sleep\x00601\x00").length, (await pi.agents.list({ scope: "lineage" }))[0].status];
    await pi.agents.create(actor("boss", undefined, { extensions: true }));
    await pi.agents.ask({ id: "boss", message: script({ tool: "fabric_exec", args: { code } }, { say: "started" }) });
    await child.reached();
    assert.deepEqual(await left(), [1, "running"]);
    if (ending === "Escape") {
      await pi.agents.tell({ id: "boss", message: script(working.step) });
      const interrupted = pi.exec(`await pi.bash(${JSON.stringify(main.command)});`);
      await Promise.all([working.reached(), main.reached()]);
      await pi.send({ type: "abort" });
      await interrupted;
      await until("the process to end", () => !world.processes().some((pid) => proc(pid, "cmdline") === "sleep\x00601\x00"));
    } else await pi.agents[ending]({ id: "boss" });
    assert.deepEqual(await left(), [0, "stopped"]);
  });
}

test("a paused loop between Main and an actor goes on at the next input", async (t) => {
  const world = await ownWorld(t, { config: { agents: { runner: "native" }, mesh: { maxIdleRounds: 4 } } });
  const pi = await start(world);
  await pi.agents.create(actor("nag", [{ say: "go on" }], { events: ["agent_settled"], delivery: "followUp", triggerTurn: true }));
  await eventually("the notice", async () => (await pi.heard("is paused until")).length);
  assert.equal(activations(world, "nag").length, 2);
  await pi.prompt("carry on");
  await until("more rounds", () => activations(world, "nag").length > 2);
  // Either side may be the one that waits this time, or both.
  await until("the second pause", () => pi.events.filter((event) => event.type !== "message_start" && /is paused until/.test(event.message?.content ?? event.message)).length >= 2);
});

test("a Claude actor's directives do not keep a loop from being paused", async (t) => {
  const world = await ownWorld(t, { config: { mesh: { maxIdleRounds: 4 } } });
  const pi = await start(world);
  const steps = [{ tool: "StructuredOutput", args: { action: "message", message: "go on" } }];
  await pi.agents.create(actor("nag", steps, { runner: "claude", responseMode: "directive", events: ["agent_settled"], delivery: "followUp", triggerTurn: true }));
  await eventually("the notice", async () => (await pi.heard("is paused until")).length);
  assert.equal((await pi.heard("go on")).length, 2);
});

test("two sessions that only wake each other are paused", async (t) => {
  const relay = 'await agents.followUp({ id: (await agents.peers())[0].id, message: "your turn" }).catch(() => {}); return 1;';
  const guidance = [{ models: ["*"], content: script({ tool: "fabric_exec", args: { code: relay } }, { say: "sent" }) }];
  const world = await ownWorld(t, { config: { guidance, mesh: { maxIdleRounds: 4 } } });
  const peers = await Promise.all([launch(world), launch(world)]);
  await eventually("both to be listed", async () => JSON.parse((await world.fabric(["ps", "--json"])).stdout).length === 2);
  await peers[0].prompt("begin");
  await until("the notice", () => peers[1].events.some((event) => /is paused until/.test(event.message)));
  await quiet();
  assert.deepEqual(peers.map((peer) => peer.runs()), [3, 2]);
});

test("an adopted actor has the stricter of its creator's and its adopter's grants", async (t) => {
  const world = await ownWorld(t, native);
  const code = 'return mesh.put({ key: "k", value: 1 }).then(() => mcp.reload()).catch((error) => error.code);';
  const definition = actor("bound", [{ tool: "fabric_exec", args: { code } }, { say: "$tools $tool" }], { extensions: true });
  await world.fabric(["run", "-c", "approvals.write=deny", "-c", "approvals.network=deny", "-e", `await agents.create(${JSON.stringify(definition)})`]);
  put(join(world.agentDir, "fabric.json"), { approvals: { execute: "deny" } });
  assert.equal((await (await start(world)).agents.ask({ id: "bound", message: "try" })).text, "fabric_exec,find,grep,ls,read denied");
});

test("an adopted actor stays under its program's token budget", async (t) => {
  const world = await ownWorld(t, native);
  await world.fabric(["run", "--token-budget", "100", "-e", `await agents.create(${JSON.stringify(actor("bound", [{ say: "ok" }]))})`]);
  const heir = await start(world);
  assert.equal((await heir.agents.ask({ id: "bound", message: "one" })).text, "ok");
  await assert.rejects(heir.agents.ask({ id: "bound", message: "two" }), /token budget of 100/);
});

test("slash commands show, change, copy and remove an actor, and its cost is in the session's total", async (t) => {
  const world = await ownWorld(t, native);
  const pi = await start(world);
  await pi.agents.create(actor("two words", [{ say: "an answer" }]));
  await pi.agents.ask({ id: "two words", message: "a question" });
  const counted = async () => (await pi.send({ type: "get_session_stats" })).cost.toFixed(2) === (world.model.requests.length * 0.11).toFixed(2);
  await eventually("the cost", counted, 5000);
  assert.match(await pi.command("/fabric messages two words"), /a question[^]*an answer/);
  assert.match(await pi.command('/fabric log "two words" all --lines 5'), /a question[^]*Run [^]*an answer/);
  await pi.command('/fabric export-log "two words" copy');
  assert.deepEqual(readdirSync(join(world.project, "copy")), ["runs", "session.jsonl"]);
  await pi.command('/fabric export-log "two words" ~/out');
  assert.deepEqual(readdirSync(join(world.home, "out")), ["runs", "session.jsonl"]);
  assert.match(await pi.command('/fabric export-log "two words" copy'), /give a new directory/);
  assert.match(await pi.command('/fabric events "two words" project_trust'), /unknown variant/);
  await pi.command('/fabric events "two words" user_bash model_select');
  await pi.command("/fabric clear-messages two words");
  assertHas(await pi.agents.actorStatus({ id: "two words" }), { events: ["user_bash", "model_select"], messages: 0 });
  await pi.command("/fabric remove two words");
  assert.match(await pi.command("/fabric actors"), /no actors/);
});

test("an event that a held-up host reads late still shows the conversation as it was then", async (t) => {
  const world = await ownWorld(t, native);
  const pi = await start(world);
  await pi.agents.create(actor("witness", [{ say: "seen" }], { events: ["input"], coalesce: false }));
  const [host] = running(world, "pi-host");
  process.kill(host, "SIGSTOP");
  for (const word of ["first", "second"]) await pi.prompt(`the ${word} remark`);
  process.kill(host, "SIGCONT");
  await until("both activations", () => activations(world, "witness").length === 2);
  const remarks = (request) => [...new Set(newest(request).match(/\w+(?= remark)/g))].sort().join();
  assert.deepEqual(activations(world, "witness").map(remarks), ["first", "first,second"]);
});

test("agentBudget counts actors, and an ask raises a program's time limit", async (t) => {
  const world = await ownWorld(t, { config: { ...native.config, executor: { timeoutMs: 2000 } } });
  const pi = await start(world);
  const create = (name) => `await agents.create({ name: "${name}", instructions: "File." });`;
  assert.match((await pi.call("fabric_exec", { code: create("one") + create("two"), agentBudget: 1 })).text, /raise agentBudget/);
  assert.equal(await pi.run('await agents.ask({ id: "one", message: "a ledger" }); await new Promise((done) => setTimeout(done, 2100)); return 1;'), 1);
  assert.ok((await pi.ref("memory.recall", { query: "ledger", scope: "session" })).items.some(({ text }) => text.startsWith("ack: ")), "recall reads its log");
});

test("mail that waits for a tool goes on once its server offers it", async (t) => {
  const pi = await start(await ownWorld(t, native));
  const server = join(import.meta.dirname, "../crates/fabric-tools/src/mcp/test-server.mjs");
  await pi.ref("mcp.register", { name: "s", command: process.execPath, args: [server] });
  await pi.agents.create({ name: "user", instructions: "Use it.", requires: ["mcp.s.new"] });
  await pi.agents.tell({ id: "user", message: "a letter" });
  await until("the tool to be missed", async () => JSON.stringify(await pi.agents.actorStatus({ id: "user" })).includes("missing"));
  await pi.run("await mcp.s.grow(); return 1;");
  await until("the reply", async () => (await pi.agents.messages({ id: "user" })).some(({ text }) => text?.startsWith("ack: ")));
});

for (const runner of ["native", "pi", "claude"]) {
  test(`${runner}: a message that the provider refuses does not fail the later ones`, async (t) => {
    const pi = await start(await ownWorld(t));
    await pi.agents.create({ name: "clerk", runner, instructions: script({ refuse: "bad word", say: "read $turns" }), tools: [], extensions: false });
    const replies = await pi.run(`const replies = [];
      for (const message of ["a bad word", "hello", "a bad word", "again"]) replies.push(await agents.ask({ id: "clerk", message }).then(({ text }) => text, () => "refused"));
      return replies;`);
    assert.deepEqual(replies, ["refused", "read 1", "refused", "read 2"]);
  });
}
