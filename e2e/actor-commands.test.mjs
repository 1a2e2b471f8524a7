// Actors without a Pi session: under `fabric run`, and reached with `fabric ask` and `fabric tell`.
import assert from "node:assert/strict";
import { activations, actor, eventually, gate, newest, ownWorld, said, test } from "./harness/sessions.mjs";
import { PRELUDE, script } from "./harness/world.mjs";

async function run(world, code, ...flags) {
  const { code: status, stdout, stderr } = await world.fabric(["run", "--json", "--runner", "native", ...flags, "-e", PRELUDE + code]);
  assert.equal(status, 0, stderr);
  return { ...JSON.parse(stdout), stderr };
}
const create = (...definition) => `await agents.create(${JSON.stringify(actor(...definition))});`;
const exec = (code) => [{ tool: "fabric_exec", args: { code, resultFormat: "json" } }, { say: "$tool" }];

for (const runner of ["native", "pi", "claude"]) {
  test(`a ${runner} actor keeps its context, and its cost is in the summary`, async (t) => {
    const world = await ownWorld(t);
    const { value, usage } = await run(world, `${create("memo", [{ say: "turn $turns" }], { runner })}
      await agents.ask({ id: "memo", message: "first question" });
      await agents.ask({ id: "memo", message: "second question" });
      return [(await agents.list()).length, (await agents.members()).map((who) => who.kind), (await agents.status({ id: "memo" })).status];`);
    assert.deepEqual(value, [0, ["root", "actor"], "idle"]);
    assert.match(said(activations(world, "memo")[1]), /first question[^]*second question/);
    assert.equal(usage.output, 20);
  });
}

test("the command waits for mail and topic events, prints deliveries, and can be run again", async (t) => {
  const world = await ownWorld(t);
  const program = `${create("first", exec('await mesh.publish({ topic: "relay", text: "baton" }); return 1;'), { extensions: true })}
    ${create("second", [{ say: "got the baton" }], { topics: ["relay"], delivery: "followUp", triggerTurn: true })}
    await agents.tell({ id: "first", message: "go" });`;
  for (const _ of [1, 2]) assert.match((await run(world, program)).stderr, /second[^]*got the baton/);
  const { code, stderr } = await world.fabric(["ask", "second", "anyone there?"]);
  assert.deepEqual([code, /has ended/.test(stderr)], [1, true]);
});

test("a durable actor answers fabric ask and fabric tell after its command has ended", async (t) => {
  const world = await ownWorld(t);
  await run(world, create("oracle", [{ say: "$model says $turns" }], { residency: "durable" }));
  assert.equal((await world.fabric(["tell", "oracle", "note", "this", "--data", '{"key": "a b"}'])).code, 0);
  assert.equal((await world.fabric(["ask", "oracle", "well?", "--model", "mock/b"])).stdout, "b says 2\n");
  assert.match(newest(activations(world, "oracle")[0]), /note this[^]*a b/);
  assert.match((await world.fabric(["log", "oracle"])).stdout, /note this[^]*b says 2/);
  assert.equal((await world.fabric(["stop", "oracle"])).code, 0);
  assert.match((await world.fabric(["ask", "oracle", "again"])).stderr, /stopped/);
});

test("actors that ask actors need no second place, and a circle of asks is refused", async (t) => {
  const world = await ownWorld(t, { config: { agents: { maxConcurrent: 1 } } });
  const asks = (id) => exec(`return agents.ask({ id: "${id}", message: "pass it on" }).then((reply) => reply.text, (error) => error.message);`);
  const ring = [["a", "b"], ["b", "c"], ["c", "a"]].map(([name, next]) => create(name, asks(next), { extensions: true })).join("");
  const { value } = await run(world, `${ring} return (await agents.ask({ id: "a", message: "start" })).text;`);
  assert.match(value, /wait forever/);
});

test("no more actors work at once than agents.maxConcurrent", async (t) => {
  const world = await ownWorld(t, { config: { agents: { maxConcurrent: 2 } } });
  const hold = gate(world);
  const swarm = [1, 2, 3, 4, 5].map((n) => create(`bee ${n}`, [hold.step, { say: "done" }], { topics: ["jobs"] })).join("");
  const { value } = await run(world, `${swarm}
    await mesh.publish({ topic: "jobs" });
    await pi.bash("until [ -e " + ${JSON.stringify(hold.command.split(/[ ;]/)[1])} + " ]; do sleep 0.05; done");
    const states = (await agents.actors()).map((bee) => bee.status).sort();
    await pi.bash("touch " + ${JSON.stringify(hold.command.split(/[ ;]/)[1].replace(".reached", ""))});
    return states;`);
  assert.deepEqual(value, ["queued", "queued", "queued", "running", "running"]);
  assert.equal(world.model.requests.length, 10);
});

test("two actors that only wake each other are paused, unless they use a tool", async (t) => {
  const world = await ownWorld(t, { config: { mesh: { maxIdleRounds: 4 } } });
  const pair = (work) => [["ping", "pong"], ["pong", "ping"]]
    .map(([name, other]) => create(name, exec(`${work}; return agents.tell({ id: "${other}", message: "your turn" });`), { extensions: true }))
    .join("") + 'await agents.tell({ id: "ping", message: "begin" });';
  const rounds = () => activations(world, "ping").length + activations(world, "pong").length;
  assert.match((await run(world, pair(""))).stderr, /paused until your next input/);
  assert.equal(rounds(), 4);
  const counting = 'const n = ((await mesh.get({ key: "n" }))?.value ?? 0) + 1; await mesh.put({ key: "n", value: n }); if (n === 9) return 0';
  assert.doesNotMatch((await run(world, pair(counting))).stderr, /paused/);
  assert.equal(rounds(), 4 + 9);
});

test("requires closes the surface of an actor's programs", async (t) => {
  const world = await ownWorld(t);
  const code = 'return [await mesh.get({ key: "k" }), await mesh.put({ key: "k", value: 1 }).catch((error) => error.code), (await tools.list({ provider: "mesh" })).map((action) => action.ref)];';
  const { value } = await run(world, `${create("narrow", exec(code), { extensions: true, requires: ["mesh.get"] })} return (await agents.ask({ id: "narrow", message: "try" })).text;`);
  assert.deepEqual(JSON.parse(value), [null, "denied", ["mesh.get"]]);
  const { status } = (await run(world, 'return (await agents.log({ id: "narrow", type: "run" })).run;')).value;
  assert.deepEqual(status.capabilityRequirements, ["mesh.get"]);
  assert.match(status.capabilityDigest, /^[0-9a-f]{64}$/);
});

test("a full mailbox refuses, and an ask that its sender gives up is withdrawn", async (t) => {
  const world = await ownWorld(t, { config: { mesh: { actorQueueLimit: 1 } } });
  await run(world, create("clerk", null, { residency: "durable" }));
  const hold = gate(world);
  const asking = world.fabric(["ask", "clerk", script(hold.step)]);
  await hold.reached();
  assert.equal((await world.fabric(["tell", "clerk", "second letter"])).code, 0);
  assert.match((await world.fabric(["tell", "clerk", "third letter"])).stderr, /actorQueueLimit/);
  asking.kill("SIGINT");
  assert.equal((await asking).code, 130);
  await eventually("the next letter", () => activations(world, "clerk").some((request) => /second letter/.test(newest(request))));
  assert.equal(hold.passed(), false);
});

test("mail waits while the budget is spent, and an ask says why", async (t) => {
  const world = await ownWorld(t);
  const { value } = await run(world, `${create("spender", [{ say: "ok" }])}
    await agents.ask({ id: "spender", message: "one" });
    await agents.tell({ id: "spender", message: "two" });
    const refusal = await agents.ask({ id: "spender", message: "three" }).catch((error) => error.code);
    return [refusal, (await agents.actorStatus({ id: "spender" })).queued];`, "--budget-usd", "0.1");
  assert.deepEqual(value, ["budget", 1]);
  assert.equal(world.model.requests.length, 1);
});

test("the end of an activation is a lifecycle event of its actor", async (t) => {
  const { stderr } = await run(await ownWorld(t), `${create("worker", [{ say: "done" }])}
    await agents.subscribe({ from: "worker", events: ["run.completed"], delivery: "followUp", triggerTurn: false });
    await agents.ask({ id: "worker", message: "go" });`);
  assert.match(stderr, /actor worker[^]*run\.completed/);
});
