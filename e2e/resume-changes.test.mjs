// A resume after the workspace, the mesh or an actor has changed under the journal.
import assert from "node:assert/strict";
import { join } from "node:path";
import { command, test } from "./harness/cli.mjs";
import { put, script } from "./harness/world.mjs";

const resume = async (world, ...flags) => (await command(world, "run", "--resume", "last", ...flags)).value;
const write = (world, path, content) => put(join(world.project, path), content);
const writes = (content, rest) => JSON.stringify(script({ tool: "write", args: { path: "README.md", content }, ...rest }, { say: "ok" }));
const lib = (instructions = "Help.") => `const { id } = await agents.create({ name: "lib", instructions: ${JSON.stringify(instructions)} });`;

/** The first resume only replays, and says so. Gives the second. */
async function resumeOutOfRut(world) {
  assert.match((await resume(world)).error, /failed on a recorded result/);
  return resume(world);
}

test("an actor stays under its program's budgets and in its report over all attempts", async (world) => {
  await world.run(`${lib()} for (let n = 0; n < 6; n++) await agents.ask({ id, message: "more " + n }); return "done";`, "--budget-usd", "0.2");
  assert.match((await resume(world)).error, /budget of \$0.2 is spent/);
  assert.equal(world.model.requests.length, 2);
  assert.match((await resume(world, "--budget-usd", "50", "--token-budget", "300")).error, /token budget of 300/);
  assert.equal(world.model.requests.length, 3);
  const { value, usage } = await resume(world, "--token-budget", "9000");
  assert.deepEqual([value, usage.cost.toFixed(2), world.model.requests.length], ["done", "0.33", 6]);
});

test("a mesh write that runs anew outdates the later calls on its key or topic, and no others", async (world) => {
  const code = `const add = async (item: string) => mesh.put({ key: "k/list", value: [...((await mesh.get({ key: "k/list" }))?.value as string[] ?? []), item] });
    if (π.first) { await mesh.put({ key: "k/list", value: [π.first] }); await mesh.publish({ topic: "t", text: π.first }); }
    await add("B");
    await mesh.put({ key: "other", value: 1 });
    await mesh.publish({ topic: "t", text: "end" });
    return [(await mesh.list({ prefix: "k/" }))[0].value, (await mesh.read({ topic: "t" })).map((event) => event.text)];`;
  assert.deepEqual((await world.run(code, "-s", "first=")).value, [["B"], ["end"]]);
  for (const _ of ["anew", "replayed"]) assert.deepEqual((await resume(world, "-s", "first=A")).value, [["A", "B"], ["end", "A"]]);
  assert.equal((await command(world, "mesh", "get", "other")).value.version, 1);
});

test("what another attempt has written over is not taken as done", async (world) => {
  const code = 'await mesh.put({ key: "k", value: π.q }); await pi.write("out", π.q); return [(await mesh.get({ key: "k" }))?.value, await pi.read("out")];';
  await world.run(code, "-s", "q=one");
  assert.deepEqual((await resume(world, "-s", "q=two")).value, ["two", "two"]);
  assert.match((await resume(world, "-s", "q=one")).error, /uncertain: pi.write `out`.*workspace has changed/);
  assert.deepEqual([(await resume(world, "--retry-uncertain")).value, (await resume(world)).value], [["one", "one"], ["one", "one"]]);
});

test("a durable agent's write outdates later reads", async (world) => {
  await world.run(`const { id } = await agents.spawn({ residency: "durable", task: ${writes("new", { status: 400, times: 1 })} });
    await agents.wait({ id }); return pi.read("README.md");`);
  assert.equal((await resume(world)).value, "new");
});

test("an actor's write outdates later reads", async (world) => {
  const code = (text) => `${lib()} await agents.ask({ id, message: ${writes(text)} }); return pi.read("README.md");`;
  assert.equal((await world.run(code("one"))).value, "one");
  assert.equal((await world.run(code("two"), "--resume", "last")).value, "two");
});

test("an edited actor replaces that of the earlier attempt, and is asked again", async (world) => {
  const code = (say) => `${lib(script({ say }))} return (await agents.ask({ id: "lib", message: "hello" })).text;`;
  assert.equal((await world.run(code("old"))).value, "old");
  assert.equal((await world.run(code("new"), "--resume", "last")).value, "new");
  assert.deepEqual([(await resume(world)).value, world.model.requests.length], ["new", 2]);
});

test("an actor that the failed attempt removed is created again", async (world) => {
  await world.run(`${lib()} try { await agents.ask({ id, message: "one" }); await pi.read("gate"); return (await agents.ask({ id, message: script({ say: "two" }) })).text; }
    finally { await agents.remove({ id }); }`);
  write(world, "gate", "x");
  assert.equal((await resumeOutOfRut(world)).value, "two");
});

test("a version conflict has the key read afresh", async (world) => {
  await world.run(`const seen = await mesh.get({ key: "k" }); await agent("paid once"); await pi.read("gate");
    return (await mesh.put({ key: "k", value: 1, ifVersion: seen?.version ?? 0 })).version;`);
  await world.fabric(["mesh", "put", "k", "5"]);
  write(world, "gate", "x");
  assert.deepEqual([(await resumeOutOfRut(world)).value, world.asked("paid once").length], [2, 1]);
});

test("the last reads of a resume that only replayed and failed are made afresh, but none that an effect followed", async (world) => {
  write(world, "c.json", "{oops");
  await world.run('await pi.bash(`echo ${await pi.read("README.md")} | tee -a log`.replace("\\n", "")); return JSON.parse(await pi.read("c.json"));');
  for (const file of ["c.json", "README.md"]) write(world, file, "[1]");
  assert.deepEqual([(await resumeOutOfRut(world)).value, world.file("log")], [[1], "demo\n"]);
});

test("a merge that was blocked is tried again", async (world) => {
  write(world, "README.md", "mine");
  await world.run(`const { id } = await agents.run({ worktree: true, task: ${writes("theirs")} });
    if (!(await agents.merge({ id })).merged) throw new Error("blocked");`);
  world.git("checkout", "README.md");
  assert.deepEqual([(await resumeOutOfRut(world)).status, world.file("README.md"), world.model.requests.length], ["completed", "theirs", 2]);
});
