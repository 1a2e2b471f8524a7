// The compactions of Main that Fabric starts.
import assert from "node:assert/strict";
import { arm, assertHas, gate, launch, outerResult, ownWorld, said, test } from "./harness/sessions.mjs";
import { script } from "./harness/world.mjs";

const FILLER = "filler words ".repeat(2500);

/** A session whose history starts with `code` and is then longer than a compaction keeps. */
async function longSession(t, config, code = "return 0;") {
  const world = await ownWorld(t, { config });
  const pi = await launch(world);
  await pi.prompt("Expire the tokens, and never touch vendor/");
  await pi.exec(code);
  for (let turn = 0; turn < 6; turn++) await pi.prompt(`${FILLER} ${script({ say: "ok" })}`);
  const summary = async () => (await pi.messages()).find(({ role }) => role === "compactionSummary")?.summary;
  return { world, pi, summary };
}

test("compact.request compacts Main when it settles, with no model call", async (t) => {
  const { world, pi, summary } = await longSession(t, {}, `
    await pi.read("README.md"); await pi.write("guard.ts", "x"); await pi.bash("exit 3", { settle: true });`);
  const hold = gate(world);
  await pi.agents.spawn({ name: "scout", runner: "native", model: "mock/b", task: script(hold.step) });
  await hold.reached();
  const from = world.model.requests.length;
  const asked = { reason: "survey done", instructions: "Go on with the guard", preserve: ["the port is 4242"] };
  const got = await pi.run(`return [await compact.request(${JSON.stringify(asked)}), await compact.status()];`);
  assert.deepEqual(got, [{ requested: true }, { pending: asked }]);
  assert.equal(world.model.requests.length - from, 2);
  for (const fact of [/never touch vendor/, /Go on with the guard\n- the port is 4242/, /changed\n- guard.ts/, /read\n- README.md/, /bash exit 3\n {2}failed/, /running\n- scout/]) {
    assert.match(await summary(), fact);
  }
  const { pending, last } = await pi.ref("compact.status");
  assertHas({ pending, ...last }, { pending: undefined, status: "completed", engine: "fabric", reason: "survey done" });
  assert.ok(said(world.model.requests.at(-1)).length < 4 * FILLER.length);
});

test("with the engine pi, the model writes the summary from the instructions", async (t) => {
  const { world, pi, summary } = await longSession(t, { compaction: { engine: "pi" } });
  const from = world.model.requests.length;
  await pi.ref("compact.request", { preserve: ["the port is 4242"] });
  assert.match(said(world.model.requests[from + 2]), /word for word: the port is 4242/);
  assert.doesNotMatch(await summary(), /shortened to this record/);
  assertHas((await pi.ref("compact.status")).last, { status: "completed", engine: "pi" });
});

test("a message that arrives during the compaction wakes Main once, afterwards", async (t) => {
  const { world, pi } = await longSession(t, { compaction: { engine: "pi" } });
  const hold = gate(world);
  await pi.agents.spawn({ runner: "native", model: "mock/b", task: script(hold.step, { say: "late news" }) });
  await hold.reached();
  pi.next(({ type }) => type === "compaction_start").then(hold.open);
  await pi.ref("compact.request", { instructions: script({ sleep: 3000, say: "a slow summary" }) });
  await pi.answered("late news");
  assert.equal((await pi.ref("compact.status")).last.status, "completed");
  assert.equal((await pi.heard("late news")).length, 1);
});

test("a cancelled request compacts nothing, and Pi's own compaction stays Pi's", async (t) => {
  const { world, pi, summary } = await longSession(t);
  assert.deepEqual(await pi.run("await compact.request(); return [await compact.cancel(), await compact.status()];"), [{ cancelled: true }, {}]);
  assert.equal(await summary(), undefined);
  const from = world.model.requests.length;
  await pi.send({ type: "compact" });
  assert.ok(world.model.requests.length > from);
});

test("a short history is skipped quietly, and a request past the limits is refused", async (t) => {
  const pi = await launch(await ownWorld(t));
  await assert.rejects(pi.ref("compact.request", { preserve: ["x".repeat(2049)] }), /preserve\[0\].*2048/);
  await pi.ref("compact.request", { preserve: ["a fact"] });
  assert.equal((await pi.ref("compact.status")).last.status, "skipped");
  assert.ok(!pi.events.some(({ type }) => type === "compaction_start"));
});

test("a request outlives an interruption", async (t) => {
  const { world, pi, summary } = await longSession(t);
  const hold = gate(world);
  await pi.send({ type: "prompt", message: script({ tool: "fabric_exec", args: { code: `await compact.request(); await pi.bash(${JSON.stringify(hold.command)});` } }) });
  await hold.reached();
  await pi.send({ type: "abort" });
  assert.equal(await summary(), undefined);
  await pi.prompt("go on");
  assert.match(await summary(), /never touch vendor/);
});

for (const compactOnReturn of [true, false]) {
  test(`an in-place prewalk returns to Main with compactOnReturn ${compactOnReturn}`, async (t) => {
    const { pi, summary } = await longSession(t, { prewalk: { model: "mock/b", compactOnReturn } });
    await arm(pi);
    await outerResult(pi, 'await pi.write("guard.ts", "x");');
    assert.equal((await pi.state()).model.id, "a");
    assert.equal(/never touch vendor/.test(await summary()), compactOnReturn);
  });
}
