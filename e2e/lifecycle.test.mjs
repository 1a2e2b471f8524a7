// Lifecycle events beyond mesh.test.mjs: each kind of source and target, restarts, and recall of past conversations.
import assert from "node:assert/strict";
import { actor, eventually, gate, launch, ownWorld, start, test } from "./harness/sessions.mjs";
import { running, script } from "./harness/world.mjs";

const config = { agents: { runner: "native", notifyOnComplete: false } };
const passive = { delivery: "steer", triggerTurn: false };

/** Waits until Main has been told of `count` events, and returns them in order. */
const told = (pi, count) =>
  eventually(`${count} event(s)`, async () => {
    const events = (await pi.heard("Lifecycle event")).flatMap((text) => text.match(/(?<=Data: ).*/g)).map((json) => JSON.parse(json));
    return events.length >= count && events;
  });

test("an agent's turns, tool errors, usage and end arrive in order, and end its subscriptions", async (t) => {
  const world = await ownWorld(t, { config });
  const [pi, hold] = [await start(world), gate(world)];
  const { id } = await pi.agents.spawn({ task: script(hold.step, { tool: "read", args: { path: "absent" } }, { say: "secret answer" }) });
  await hold.reached();
  await pi.agents.subscribe({ from: id, events: ["pi.turn_end", "pi.tool_error", "pi.agent_settled", "tokens.usage", "run.completed"], ...passive });
  hold.open();
  const events = await told(pi, 8);
  assert.deepEqual(events.map(({ event }) => event), ["pi.turn_end", "tokens.usage", "pi.tool_error", "pi.turn_end", "tokens.usage", "pi.turn_end", "pi.agent_settled", "run.completed"]);
  assert.deepEqual([events[1].data.input, events[2].data, events[7].runId, events[7].status], [100, { toolName: "read" }, id, "completed"]);
  assert.doesNotMatch(JSON.stringify(events), /secret answer/);
  assert.deepEqual(await pi.agents.subscriptions(), []);
});

test("a running agent can be the target, and an actor's activation the source", async (t) => {
  const world = await ownWorld(t, { config });
  const [pi, hold] = [await start(world), gate(world)];
  const source = await pi.agents.create(actor("source"));
  const target = await pi.agents.spawn({ task: script(hold.step, { say: "unaware" }) });
  await hold.reached();
  await pi.agents.subscribe({ from: source.id, to: target.id, events: ["run.completed"], delivery: "followUp", triggerTurn: false });
  await pi.agents.ask({ id: source.id, message: "work" });
  hold.open();
  assert.match((await pi.agents.wait({ id: target.id })).text, new RegExp(`run\\.completed[^]*${source.id}`));
});

test("a session's usage and its MCP servers' states are events", async (t) => {
  const world = await ownWorld(t, { config });
  const [source, pi] = [await start(world), await start(world)];
  await pi.agents.subscribe({ from: source.id, events: ["tokens.usage"], once: true, ...passive });
  await source.prompt("hello");
  assert.equal((await told(pi, 1))[0].data.cost.toFixed(2), "0.11");
  await pi.agents.subscribe({ from: source.id, events: ["component.state"], ...passive });
  await source.exec('await mcp.register({ name: "broken", command: "false" }); await mcp.broken.anything({});');
  assert.deepEqual((await told(pi, 2))[1].data, { kind: "mcp", component: "broken", state: "failed" });
});

test("events wait for a closed target and resume with a killed source, each once", async (t) => {
  const world = await ownWorld(t, { config });
  const [source, target] = [await start(world), await start(world)];
  await target.agents.subscribe({ from: source.id, events: ["pi.input"], ...passive });
  await source.prompt("one");
  await told(target, 1);
  await target.kill();
  await source.prompt("two");
  await source.kill();
  const revived = await launch(world, source.resume);
  await revived.prompt("three");
  const resumed = await launch(world, target.resume);
  await told(resumed, 3);
  await revived.prompt("four");
  const sequences = (await told(resumed, 4)).map(({ sequence }) => sequence);
  assert.deepEqual([sequences.length, sequences], [4, [...new Set(sequences)].sort((a, b) => a - b)]);
});

test("events that a stalled host finds together with its session's death still arrive", async (t) => {
  const world = await ownWorld(t, { config });
  const source = await start(world);
  const [host] = running(world, "pi-host");
  const target = await start(world);
  await target.agents.subscribe({ from: source.id, events: ["pi.input"], ...passive });
  process.kill(host, "SIGSTOP");
  source.write({ type: "steer", message: "last words" });
  await source.next((event) => event.command === "steer");
  await source.kill();
  process.kill(host, "SIGCONT");
  assert.equal((await told(target, 1)).length, 1);
});

test("memory.recall finds other sessions and agents' logs in the project scope, and only its own in the session's", async (t) => {
  const world = await ownWorld(t, { config });
  const [earlier, pi] = [await start(world), await start(world)];
  await earlier.prompt(`the staging port is 4242 ${script({ say: "noted" })}`);
  const { id } = await pi.run('return agents.run({ task: "look " + script({ say: ["the staging", "host is down"].join(" ") }) }).then(({ id }) => ({ id }));');
  const recall = async (options) => (await pi.ref("memory.recall", options)).items;
  const [best] = await recall({ query: "staging port", limit: 1 });
  assert.deepEqual([best.session, best.role, best.text.includes("4242")], [(await earlier.state()).sessionId, "user", true]);
  const own = await recall({ query: "staging host is down", scope: "session" });
  assert.deepEqual([own[0].session, own[0].role, own.some(({ session }) => session === best.session)], [id, "assistant", false]);
});

test("a removed actor leaves no subscription behind", async (t) => {
  const pi = await start(await ownWorld(t, { config }));
  const { id } = await pi.agents.create(actor("brief"));
  await pi.agents.subscribe({ from: id, events: ["run.completed"], ...passive });
  await pi.agents.subscribe({ from: "main", to: id, events: ["pi.session_compact"], ...passive });
  await pi.agents.remove({ id });
  assert.deepEqual(await pi.agents.subscriptions(), []);
});
