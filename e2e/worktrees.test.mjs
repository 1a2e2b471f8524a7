// Worktrees through the command. The states that git can be left in are covered in crates/fabric-host/src/worktrees.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { put, script, until } from "./harness/world.mjs";

const request = (command, more) => JSON.stringify({ worktree: true, task: script({ tool: "bash", args: { command } }, { say: "$tool" }), ...more });
const setUp = (command) => ["-c", `agents.worktreeSetup=${command}`];
const leftovers = (world) => world.git("branch", "--list", "pi-fabric/*") + world.git("worktree", "list").split("\n").slice(1).join("");

/** The value of a program that must succeed. Each is a command of its own. */
async function valueOf(world, code, ...flags) {
  const { value, error } = await world.run(code, ...flags);
  assert.equal(error, undefined);
  return value;
}
const edit = (world, command, more, ...flags) => valueOf(world, `return agents.run(${request(command, more)});`, ...flags);
const call = (world, name, args) => valueOf(world, `return agents.${name}(${JSON.stringify(args)});`);

test("two commands each create, merge and remove sixteen worktrees at once", async (world) => {
  const sixteen = (side) => valueOf(world, `return Promise.all(Array.from({ length: 16 }, async (_, i) => {
    const task = script({ tool: "write", args: { path: "${side}" + i, content: "x" } }, { say: "ok" });
    const { id, changes, error } = await agents.run({ name: "same name", worktree: true, task });
    return [error ?? changes.files.join(), (await agents.merge({ id })).merged, await agents.cleanup({ id, deleteBranch: true })];
  }));`, "-c", "agents.maxConcurrent=16");
  const expected = (side) => Array.from({ length: 16 }, (_, i) => [side + i, true, { cleaned: true }]);
  assert.deepEqual(await Promise.all(["a", "b"].map(sixteen)), ["a", "b"].map(expected));
  assert.deepEqual([world.git("ls-files").trim().split("\n").length, world.git("status", "-s"), leftovers(world)], [33, "", ""]);
});

test("a result lists its changes and what it lacked, and later commands merge and clean up", async (world) => {
  put(join(world.project, "README.md"), "my edit\n");
  const result = await edit(world, "cat ../README.md; echo fix > fix.txt", { cwd: "pkg", name: "--Fix $(it)" });
  const { id, branch, worktree } = result;
  assert.match(branch, /^pi-fabric\/fix-it-\w+$/);
  assert.deepEqual([result.text.trim(), result.cwd, result.notCarried], ["demo", join(worktree, "pkg"), ["README.md"]]);
  const [base, commit] = world.git("rev-parse", "HEAD", branch).split("\n");
  assert.deepEqual(result.changes, { base, commit, files: ["pkg/fix.txt"] });

  put(join(worktree, "later.txt"), "by hand\n");
  assert.deepEqual(await call(world, "merge", { id }), { merged: true, conflicts: [] });
  assert.deepEqual(["pkg/fix.txt", "later.txt", "README.md"].map(world.file), ["fix\n", "by hand\n", "my edit\n"]);
  assert.deepEqual(await call(world, "cleanup", { id, deleteBranch: true }), { cleaned: true });
  assert.deepEqual([existsSync(worktree), leftovers(world)], [false, ""]);
}, { files: { "README.md": "demo\n", "pkg/index.js": "" } });

test("a branch that conflicts changes nothing, and cleanup saves it", async (world) => {
  const [first, second] = [await edit(world, "echo first > README.md"), await edit(world, "echo second > README.md")];
  await call(world, "cleanup", { id: first.id });
  assert.equal((await call(world, "merge", { id: first.id })).merged, true);
  assert.deepEqual(await call(world, "merge", { id: second.id }), { merged: false, conflicts: ["README.md"] });
  assert.deepEqual([world.file("README.md"), world.git("status", "-s")], ["first\n", ""]);
  const { saved } = await call(world, "cleanup", { id: second.id, deleteBranch: true });
  assert.equal(world.git("show", `${saved}:README.md`), "second\n");
});

test("the set-up command runs first, and its failure fails the run before anything is spent", async (world) => {
  const failed = await world.run(`return agents.run(${request("true")});`, ...setUp("echo out of disk; exit 1"));
  assert.match(failed.error ?? failed.value.error, /worktreeSetup.*out of disk/);
  assert.deepEqual([world.model.requests.length, leftovers(world)], [0, ""]);
  const { text, changes } = await edit(world, "cat deps; touch mine", {}, ...setUp("echo installed > deps; sleep 600 &"));
  assert.deepEqual([text.trim(), changes.files], ["installed", ["mine"]]);
  await noProcesses(world);
});

for (const signal of ["SIGINT", "SIGKILL"]) {
  test(`${signal} ends a set-up command`, async (world) => {
    const running = world.start(`return agents.run(${request("true")});`, ...setUp(`cd "$FABRIC_SOURCE_CHECKOUT"; ${hold("setup")}`));
    await reached(world, "setup");
    running.kill(signal);
    await noProcesses(world);
  });

  test(`the edits of a run cut off by ${signal} can be merged`, async (world) => {
    const busy = request(`echo partial > work.txt; cd '${world.project}'; ${hold("busy")}`);
    const running = world.start(`const { id } = await agents.spawn(${busy}); await pi.write({ path: "id", content: id }); await agents.wait({ id });`);
    await reached(world, "busy");
    const id = await until("the run's id", () => world.file("id"));
    running.kill(signal);
    await noProcesses(world);
    assert.equal((await call(world, "merge", { id })).merged, true);
    assert.equal(world.file("work.txt"), "partial\n");
  });
}

test("a worktree is not merged or removed under its running agent", async (world) => {
  const refusals = await valueOf(world, `const { id } = await agents.spawn(${request(hold("busy"))});
    const codes = await Promise.all([agents.merge({ id }), agents.cleanup({ id })].map((call) => call.catch((error) => error.code)));
    await agents.stop({ id });
    return codes;`);
  assert.deepEqual(refusals, ["refused", "refused"]);
});

for (const runner of ["native", "pi"]) {
  test(`under a git hook, a ${runner} agent has the hook's index in the checkout and its own in a worktree`, async (world) => {
    const [before, index] = [world.git("rev-parse", "HEAD"), join(world.project, ".git/index")];
    Object.assign(world.env, { GIT_DIR: join(world.project, ".git"), GIT_INDEX_FILE: index });
    const { changes } = await edit(world, "touch own && git add own && git commit -qm own && touch left", { runner });
    assert.deepEqual([changes.files, world.git("rev-parse", "HEAD"), world.git("status", "-s")], [["left", "own"], before, ""]);
    assert.equal((await edit(world, "echo $GIT_INDEX_FILE", { runner, worktree: false })).text.trim(), index);
  });
}

test("outside a repository the request is refused", async (world) => {
  const { error } = await world.run(`return agents.run(${request("true", { cwd: world.home })});`);
  assert.match(error, /`worktree` needs a git repository/);
  assert.equal(world.model.requests.length, 0);
});

test("an edit is kept that git was told not to look for, and a run that is cleaned up leaves the list", async (world) => {
  world.git("config", "core.ignoreStat", "true");
  const value = await valueOf(world, `const { id, changes } = await agents.run(${request("echo edited > README.md")});
    const before = await agents.list();
    return [changes.files, before.length, Boolean((await agents.cleanup({ id })).saved), await agents.list(), (await agents.status({ id })).status];`);
  assert.deepEqual(value, [["README.md"], 1, true, [], "completed"]);
});

test("a branch that is in the way of every agent's is named", async (world) => {
  world.git("branch", "pi-fabric");
  assert.match(await valueOf(world, `return (await agents.run(${request("true")})).error;`), /your branch pi-fabric; rename/);
});
