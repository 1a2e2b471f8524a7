// A resume after the workspace, the mesh or an actor has changed under the journal.
import assert from "node:assert/strict";
import { join } from "node:path";
import { command, test } from "./harness/cli.mjs";
import { put, script } from "./harness/world.mjs";

const resume = async (world, ...flags) => (await command(world, "run", "--resume", "last", ...flags)).value;
const write = (world, path, content) => put(join(world.project, path), content);
const writes = (content, rest, last = { say: "ok" }) => JSON.stringify(script({ tool: "write", args: { path: "README.md", content }, ...rest }, last));
const lib = (instructions = "Help.") => `const { id } = await agents.create({ name: "lib", instructions: ${JSON.stringify(instructions)} });`;

/** A plain resume fails and names the way out, which is another resume with `flags`. */
async function resumeOutOfRut(world, ...flags) {
  for (const _ of ["once", ...flags]) assert.match((await resume(world)).error, new RegExp(`failed on a recorded result.*${flags}`));
  return resume(world, ...flags);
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

for (const last of [{ say: "ok" }, { status: 400 }]) test(`an actor's write outdates later reads, before ${JSON.stringify(last)}`, async (world) => {
  const code = (text) => `${lib()} await agents.ask({ id, message: ${writes(text, {}, last)} }).catch(() => {}); return pi.read("README.md");`;
  assert.equal((await world.run(code("one"))).value, "one");
  assert.equal((await world.run(code("two"), "--resume", "last")).value, "two");
});

test("an edited actor replaces that of the earlier attempt, and is asked again", async (world) => {
  const code = (say) => `${lib(script({ say }))} return (await agents.ask({ id: "lib", message: "hello" })).text;`;
  assert.equal((await world.run(code("old"))).value, "old");
  assert.equal((await world.run(code("new"), "--resume", "last")).value, "new");
  assert.deepEqual([(await resume(world)).value, world.model.requests.length], ["new", 2]);
});

for (const ending of ["remove", "stop"]) test(`after agents.${ending} in the failed attempt, an actor is created again on request`, async (world) => {
  await world.run(`${lib()} try { await agents.ask({ id, message: "one" }); await pi.read("gate"); return (await agents.ask({ id, message: script({ say: "two" }) })).text; }
    finally { await agents.${ending}({ id }); }`);
  write(world, "gate", "x");
  assert.equal((await resumeOutOfRut(world, "--retry-uncertain")).value, "two");
});

test("a version conflict has the key read afresh on request", async (world) => {
  await world.run(`const seen = await mesh.get({ key: "k" }); await agent("paid once"); await pi.read("gate");
    return (await mesh.put({ key: "k", value: 1, ifVersion: seen?.version ?? 0 })).version;`);
  await world.fabric(["mesh", "put", "k", "5"]);
  write(world, "gate", "x");
  assert.deepEqual([(await resumeOutOfRut(world, "--retry-uncertain")).value, world.asked("paid once").length], [2, 1]);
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
    const { merged } = await agents.merge({ id }); await mesh.publish({ topic: "tried" }); if (!merged) throw new Error("blocked");`);
  world.git("checkout", "README.md");
  assert.deepEqual([(await resumeOutOfRut(world)).error.split("`")[0], world.file("README.md"), world.model.requests.length], ["uncertain: mesh.publish ", "theirs", 2]);
});

test("an event that a wait has received is kept through any number of failures", async (world) => {
  await world.fabric(["mesh", "publish", "approved", "first"]);
  const wait = 'const event = await mesh.wait({ topic: "approved", after: 0 });';
  await world.run(`${wait} throw new Error("bug");`);
  for (const _ of [1, 2]) assert.doesNotMatch((await resume(world)).error, /recorded result/);
  assert.equal((await world.run(`${wait} return event?.text;`, "--resume", "last")).value, "first");
});

const firstFails = (name) => `script(${name} === "a" ? { status: 400, times: 1, say: "a" } : { say: ${name} })`;

test("a list does not show what the earlier attempt wrote after it", async (world) => {
  await world.run(`for (const key of "abc") await mesh.put({ key, value: "todo" });
    const done: string[] = [];
    for (let job; (job = (await mesh.list({})).find(({ value }) => value === "todo")); ) {
      const { status, text } = await agents.run({ task: ${firstFails("job.key")} });
      await mesh.put({ key: job.key, value: status }); done.push(text);
    }
    return done;`);
  assert.deepEqual([(await resume(world)).value, world.model.requests.length], [["a", "b", "c"], 4]);
});

test("of actors that follow each other under one name, only the changed one is asked again", async (world) => {
  await world.run(`for (const file of "abc") {
      const { text } = await agents.run({ task: ${firstFails("file")} });
      await agents.create({ name: "lib", instructions: "Review " + text });
      const { actorId } = await agents.ask({ id: "lib", message: "review " + file }); await agents.remove({ id: actorId });
    }`);
  assert.deepEqual([(await resume(world)).status, ...["a", "b", "c"].map((file) => world.asked(`review ${file}`).length)], ["completed", 2, 1, 1]);
});

const append = (item) => `for (;;) {
  const seen = await mesh.get({ key: "log" });
  try { await mesh.put({ key: "log", value: [...(seen?.value as string[] ?? []), ${item}], ifVersion: seen?.version ?? 0 }); break; } catch {}
}`;
const log = async (world) => (await command(world, "mesh", "get", "log")).value.value;

for (const [kind, condition, before] of [["changed", "true", ["afailed", "bcompleted", "ccompleted"]], ["added", 'status === "completed"', ["bcompleted", "ccompleted"]]]) {
  test(`a loop on a version conflict does not repeat the updates after one that is ${kind}`, async (world) => {
    await world.run(`for (const file of "abc") {
      const { status } = await agents.run({ task: ${firstFails("file")} });
      if (${condition}) ${append("file + status")}
    }`);
    for (const flags of [[], ["--keep-uncertain"]]) assert.match((await resume(world, ...flags)).error, /uncertain: mesh.put `log`.*applied twice/);
    assert.deepEqual(await log(world), before);
    await command(world, "mesh", "put", "log", "[]");
    for (const flags of [["--retry-uncertain"], []]) assert.equal((await resume(world, ...flags)).status, "completed");
    assert.deepEqual([await log(world), world.model.requests.length], [["acompleted", "bcompleted", "ccompleted"], 4]);
  });
}

test("an update after a change of the workspace is uncertain, and can be kept", async (world) => {
  await world.run(`await agents.run({ task: ${writes("new", { status: 400, times: 1 })} }); for (const item of "ab") ${append("item")}`);
  assert.match((await resume(world)).error, /uncertain: mesh.put `log`.*applied twice/);
  for (const flags of [["--keep-uncertain"], []]) assert.deepEqual([(await resume(world, ...flags)).status, await log(world)], ["completed", ["a", "b"]]);
});

test("after a change of the workspace, a key that marks finished work is read afresh", async (world) => {
  await world.run(`for (const key of "ab") {
    if (await mesh.get({ key })) continue;
    if ((await agents.run({ task: ${firstFails("key")} })).status !== "completed") continue;
    await pi.bash(\`echo \${key} >> done\`); await mesh.put({ key, value: 1 });
  }`);
  assert.deepEqual([(await resume(world)).status, world.file("done")], ["completed", "b\na\n"]);
});

test("a kept read is no base for a new write, and the refusal lets the program clean up", async (world) => {
  await world.run(`const { status } = await agents.run({ task: ${writes("new", { status: 400, times: 1 })} });
    try { await mesh.put({ key: "log", value: [...((await mesh.get({ key: "log" }))?.value as string[] ?? []), status] }); }
    finally { await mesh.put({ key: "cleaned", value: status }); }`);
  await command(world, "mesh", "put", "log", '["theirs"]');
  assert.match((await resume(world, "--keep-uncertain")).error, /uncertain: mesh.put `log`/);
  assert.deepEqual([await log(world), (await command(world, "mesh", "get", "cleaned")).value.value], [["theirs"], "completed"]);
});

for (const tries of [3, Infinity]) test(`${tries} tries on any error do not get past an uncertain command`, async (world) => {
  await world.run(`await agents.run({ task: ${writes("new", { status: 400, times: 1 })} });
    for (let n = 0; n < ${tries}; n++) try { return await pi.bash("echo deployed | tee -a deploys"); } catch {}`);
  assert.match((await resume(world)).error, /uncertain: pi.bash/);
  assert.deepEqual([(await resume(world, "--keep-uncertain")).status, world.file("deploys")], ["completed", "deployed\n"]);
});

test("a retry helper that gives up with its own error does not hide an uncertain command", async (world) => {
  await world.run(`await agents.run({ task: ${writes("new", { status: 400, times: 1 })} });
    await pi.bash("echo deployed >> deploys").catch(() => {}); throw new Error("gave up");`);
  assert.match((await resume(world)).error, /gave up[^]*uncertain: pi.bash[^]*--retry-uncertain/);
});

test("a resume that cannot get further says so", async (world) => {
  const { error } = await world.run('await pi.bash("test -e ready").catch(() => { throw new Error("gave up"); });');
  assert.doesNotMatch(error, /Nothing ran anew/);
  assert.match((await resume(world)).error, /gave up[^]*Nothing ran anew/);
});

const CLAIMS = {
  lock: ['await mesh.put({ key: "held", value: 1, ifVersion: 0 });', 'await mesh.delete({ key: "held" });'],
  task: ['await mesh.put({ key: "held", value: 1 }); await mesh.delete({ key: "held" });', 'await mesh.put({ key: "held", value: 2 });'],
};
const FAILURES = { read: 'await pi.read("later");', agent: `await agent(${JSON.stringify(script({ status: 400, times: 1, say: "ok" }))});` };
for (const [claim, [take, giveUp]] of Object.entries(CLAIMS)) for (const [failure, fail] of Object.entries(FAILURES)) {
  test(`a ${claim} that was given up after a failed ${failure} does not count as held`, async (world) => {
    await world.run(`${take} try { ${fail} } catch (error) { ${giveUp} throw error; } await pi.bash("echo worked >> work");`);
    write(world, "later", "");
    for (const _ of [1, 2]) assert.match((await resume(world)).error, /uncertain: .*had claimed/);
    assert.equal(world.file("work"), undefined);
    assert.deepEqual([(await resume(world, "--retry-uncertain")).status, world.file("work")], ["completed", "worked\n"]);
  });
}

test("a claim that is still held, and a status that was reset, do not hold up a resume", async (world) => {
  await world.run(`${CLAIMS.lock[0]} await mesh.put({ key: "status", value: "busy" });
    try { ${FAILURES.read} } finally { await mesh.put({ key: "status", value: "idle" }); } ${CLAIMS.lock[1]}`);
  write(world, "later", "");
  assert.equal((await resume(world)).status, "completed");
});
