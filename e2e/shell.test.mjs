// The command among other Unix programs: flags, signals, descriptors, file modes and names.
import assert from "node:assert/strict";
import { mkdirSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { command, hold, open, reached, test } from "./harness/cli.mjs";
import { tmux, withoutTerminals } from "./harness/terminals.mjs";
import { until } from "./harness/world.mjs";

const sh = (world, line) => world.command("bash", ["-c", line]);

test("-c counts at every level of the command, and the last wins", async (world) => {
  const put = (...flags) => command(world, "-c", "approvals.agent=deny", "mesh", "-c", "agents.maxDepth=1", "put", "k", "v", ...flags);
  assert.equal((await put()).value.code, "denied");
  assert.equal((await put("-c", "approvals.agent=allow")).value.version, 1);
});

test("a run under nohup outlives a hang-up", async (world) => {
  const running = world.command("nohup", [process.env.FABRIC_BIN, "run", "-e", `await pi.bash("${hold("work")}"); return "whole";`]);
  await reached(world, "work");
  running.kill("SIGHUP");
  open(world, "work");
  assert.equal((await running).stdout, "whole\n");
});

test("a detached program holds no lock of its starter", async (world) => {
  await sh(world, `flock job.lock "$FABRIC_BIN" run --detach -e 'await pi.bash("${hold("work")}");'`);
  await reached(world, "work");
  assert.equal((await sh(world, "flock --nonblock job.lock true")).code, 0);
});

test("a store in a directory that others can read is private", async (world) => {
  delete world.env.FABRIC_STORE_URL;
  const shared = join(world.project, "shared");
  mkdirSync(shared, { mode: 0o755 });
  await command(world, "-c", "mesh.root=shared", "mesh", "put", "k", "v");
  assert.ok(readdirSync(shared).includes("store.db"));
  assert.deepEqual(readdirSync(shared).filter((name) => statSync(join(shared, name)).mode & 0o077), []);
});

test("a secret stays out of a detached program's error, also where another is its start", async (world) => {
  Object.assign(world.env, { A_TOKEN: "prefix123", B_TOKEN: "prefix123-and-more", C_TOKEN: "prefix12" });
  const { id } = await world.run('await pi.bash("echo $B_TOKEN; exit 1");', "--detach");
  const { value } = await command(world, "wait", id);
  assert.match(value.error, /\[redacted\]/);
  assert.doesNotMatch(value.error, /prefix|and-more/);
});

test("fabric mesh gives every key and event past a page, and keeps what only looks like a number", async (world) => {
  await world.run('for (let i = 0; i < 25; i++) { await mesh.put({ key: "k/" + i, value: i }); await mesh.publish({ topic: "t" }); }');
  const count = async (...args) => (await command(world, "mesh", ...args)).value.length;
  assert.deepEqual([await count("list"), await count("list", "k/", "--limit", "15"), await count("read", "t", "--after", "0")], [25, 15, 25]);
  assert.match((await command(world, "mesh", "read", "--limit", "20")).stderr, /newest 10/);
  for (const [typed, stored] of [["1.10", "1.10"], ["1234e56", "1234e56"], ["-1.5", -1.5], ["7", 7]]) {
    assert.equal((await command(world, "mesh", "put", "v", typed)).value.value, stored);
  }
  assert.match((await world.run('await mesh.put({ key: "v", value: 1, ifVersion: NaN });')).error, /NaN/);
}, { config: { mesh: { maxReadEvents: 10 } } });

test("a directory or an instruction file that is not UTF-8 is named as the cause", async (world) => {
  for (const words of ["trust", `run -e 'await agent("a task")'`, "run --detach -e 1"]) {
    const { stderr } = await sh(world, `mkdir -p $'../caf\\351'; cd $'../caf\\351'; "$FABRIC_BIN" ${words}`);
    assert.match(stderr, /caf. is not UTF-8; rename/u, words);
  }
  await sh(world, "echo 'Use tabs.' | iconv -t utf-16 > AGENTS.md");
  assert.match((await world.run('await agent("a task");')).error, /AGENTS\.md is UTF-16/);
});

test("the terminal takes only what is typed for its question, whole, and numbers no numbers", async (world) => {
  withoutTerminals(world);
  const terminal = await tmux(world);
  const code = `const ask = (question, more = {}) => workflow.ask({ question, ...more });
    const answers = [await ask("First?"), await ask("Second?"), await ask("Third?", { choices: ["2", "1"] })];
    await pi.write("answers", answers.join());`;
  terminal.run("new-session", "-d", "-s", "t", "-c", world.project, process.env.FABRIC_BIN, "run", "-e", code);
  const shown = (pattern) => until(`${pattern} on the screen`, () => pattern.test(terminal.screen("t")));
  await shown(/First\?\nType/);
  terminal.run("send-keys", "-l", "-t", "=t:", "stale");
  await shown(/stale/);
  await command(world, "answer", (await command(world, "answer")).value[0].id, "elsewhere");
  await shown(/Second\?\nType/);
  terminal.type("t", "x".repeat(5000));
  await shown(/has cut that line/);
  terminal.type("t", "fresh");
  await shown(/Third\?\n {2}- 2\n {2}- 1\nType/);
  terminal.type("t", "1");
  assert.equal(await until("the answers", () => world.file("answers")), "elsewhere,fresh,1");
});
