// Ways in which people lose work, money or control with agent runtimes. None may happen here under default settings.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { activations, actor, eventually, gate, launch, newest, ownWorld, quiet, start, test } from "./harness/sessions.mjs";
import { put, script, sleep, until } from "./harness/world.mjs";

const bash = (command) => ({ tool: "bash", args: { command } });
const childRequests = (world, text) => world.model.requests.filter(({ turns }) => turns.find((turn) => turn.role === "user").text.includes(text));
const silent = { agents: { notifyOnComplete: false } };

describe("programs", () => {
  test("a busy program neither freezes Pi nor outlives an abort", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const running = pi.exec('await pi.write("began", ""); return [Array(2 ** 32 - 1).join("").length];');
    running.catch(() => {});
    await until("the program", () => existsSync(join(world.project, "began")));
    await sleep(500);
    const aborted = pi.send({ type: "abort" }).then(() => running);
    aborted.catch(() => {});
    assert.equal((await Promise.race([aborted, sleep(10_000, { isError: "no answer" })])).isError, true);
  });

  test("a cloned repository's fabric.json cannot loosen the user's approvals", async (t) => {
    const world = await ownWorld(t, { trust: "never", config: { approvals: { execute: "deny" } }, files: { ".pi/fabric.json": { approvals: { execute: "allow" } } } });
    const { text } = await (await launch(world)).exec('return pi.bash("touch ran");');
    assert.ok(!existsSync(join(world.project, "ran")));
    assert.match(text, /execute/);
  });
});

describe("agents", () => {
  test("budgetUsd stops a child that is already running", async (t) => {
    const world = await ownWorld(t, { config: { agents: { budgetUsd: 0.25 } } });
    const result = await (await start(world)).agents.run({ task: `big spender ${script(...Array(20).fill(bash("sleep 0.3")), { say: "done" })}` });
    assert.equal(childRequests(world, "big spender").length, 3);
    assert.match(result.error, /budget/i);
  });

  test("budgetUsd holds for children asked for together", async (t) => {
    const world = await ownWorld(t, { config: { agents: { budgetUsd: 0.25, maxConcurrent: 2 } } });
    await (await start(world)).run('return (await Promise.allSettled(Array.from({ length: 12 }, (_, i) => agent("one of many " + i)))).length;');
    const { length } = childRequests(world, "one of many");
    assert.ok(length >= 2 && length <= 4, `${length} requests`);
  });

  test("Pi's session total counts the children", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    await pi.run('return parallel(["a", "b", "c"], (task) => agent(task));');
    assert.equal((await pi.send({ type: "get_session_stats" })).cost.toFixed(2), (world.model.requests.length * 0.11).toFixed(2));
  });

  test("with Fabric installed, a leaf child has its own tools and is no peer", async (t) => {
    const world = await ownWorld(t, { extension: undefined, config: silent });
    assert.equal((await world.command("pi", ["install", process.env.FABRIC_PACKAGE])).code, 0);
    const pi = await start(world);
    const hold = gate(world);
    const { id } = await pi.agents.spawn({ tools: ["bash"], task: script(hold.step, { say: "$tools" }) });
    await hold.reached();
    assert.deepEqual(await pi.agents.peers(), []);
    hold.open();
    assert.equal((await pi.agents.wait({ id })).text, "bash");
  });

  test("a long answer comes back whole", async (t) => {
    const pi = await start(await ownWorld(t));
    const value = await pi.run('const say = "HEAD" + "x".repeat(500000); const { text } = await agents.run({ task: script({ say }) }); return [text.slice(0, 4), text.length];');
    assert.deepEqual(value, ["HEAD", 500004]);
  });

  test("cleanup never destroys a worktree's work", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const { id, worktree } = await pi.agents.run({ worktree: true, task: script(bash("echo by-the-child > new.txt"), { say: "ok" }) });
    put(join(worktree, "later.txt"), "by-the-user\n");
    await pi.agents.cleanup({ id, deleteBranch: true });
    for (const text of ["by-the-child", "by-the-user"]) assert.notEqual(world.git("log", "--all", "--format=%h", "-S", text), "", text);
  });

  test("a worktree's changes are listed and can be merged, and a conflict leaves the checkout alone", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const edit = (text) => pi.agents.run({ worktree: true, task: script(bash(`echo ${text} > README.md`), { say: "ok" }) });
    const [first, second] = [await edit("first"), await edit("second")];
    assert.deepEqual(first.changes?.files, ["README.md"]);
    assert.equal((await pi.agents.merge({ id: first.id })).merged, true);
    const { merged, conflicts } = await pi.agents.merge({ id: second.id });
    assert.deepEqual([merged, conflicts, readFileSync(join(world.project, "README.md"), "utf8"), world.git("status", "--porcelain")], [false, ["README.md"], "first\n", ""]);
  });

  test("killing Pi ends its children, and the resumed session learns how they ended", async (t) => {
    const world = await ownWorld(t, { config: silent });
    const pi = await start(world);
    const hold = gate(world);
    const { id } = await pi.agents.spawn({ task: script(bash("nohup sleep 600 >/dev/null 2>&1 &"), hold.step) });
    await hold.reached();
    await pi.kill();
    await until("every process to end", () => world.processes().length === 0, 15_000);
    assert.match((await (await start(world, pi.resume)).agents.status({ id })).status, /stopped|failed/);
  });
});

describe("actors", () => {
  test("queued mail survives a kill", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const hold = gate(world);
    const { id } = await pi.agents.create(actor("clerk"));
    await pi.agents.tell({ id, message: script(hold.step, { say: "ok" }) });
    await hold.reached();
    for (const n of [1, 2, 3]) await pi.agents.tell({ id, message: `letter ${n}` });
    await pi.kill();
    // The host outlives Pi for a moment, in which it could begin the next letter.
    await until("every process to end", () => world.processes().length === 0);
    hold.open();
    await start(world, pi.resume);
    const letters = () => activations(world, "clerk").flatMap((request) => newest(request).match(/letter \d/) ?? []);
    await eventually("three letters", () => letters().length >= 3, 20_000);
    assert.deepEqual(letters(), ["letter 1", "letter 2", "letter 3"]);
  });

  test("a flood on a topic loses no event", async (t) => {
    const world = await ownWorld(t, { config: { mesh: { actorQueueLimit: 4 } } });
    const pi = await start(world);
    await pi.agents.create(actor("reader", [{ say: "read" }], { topics: ["news"] }));
    await pi.run('for (let i = 0; i < 30; i++) await mesh.publish({ topic: "news", text: "item " + i + "." }); return 1;');
    const items = () => activations(world, "reader").flatMap((request) => newest(request).match(/item \d+\./) ?? []);
    await eventually("30 items", () => items().length >= 30, 30_000);
    assert.deepEqual(items(), Array.from({ length: 30 }, (_, i) => `item ${i}.`));
  });

  test("an actor and Main that only wake each other are paused", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    await pi.agents.create(actor("nag", [{ say: "keep going" }], { events: ["agent_settled"], delivery: "followUp", triggerTurn: true }));
    await eventually("the exchange to begin", () => activations(world, "nag").length >= 2);
    await eventually("the pause", () => JSON.stringify(pi.events).includes("is paused until your next input"));
    await eventually("the exchange to stop", async () => {
      const before = world.model.requests.length;
      await quiet();
      await quiet();
      return world.model.requests.length === before;
    }, 40_000);
    assert.ok(activations(world, "nag").length <= 20);
  });
});
