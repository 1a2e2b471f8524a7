// Settings, trust and saved programs, from the shell.
import assert from "node:assert/strict";
import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "./harness/cli.mjs";
import { put } from "./harness/world.mjs";

const files = { ".pi/fabric.json": { approvals: { execute: "allow" } }, ".pi/fabric/programs/hello.ts": 'return "project";' };
const guarded = { trust: "ask", files, config: { approvals: { execute: "deny" } } };

test("a project's settings and programs count only once it is trusted", async (world) => {
  const shell = (...flags) => world.fabric(["run", ...flags, "-e", 'return (await pi.bash("echo ran")).output;']);
  const ignored = await shell();
  assert.equal(ignored.code, 1);
  assert.match(ignored.stderr, /fabric\.json is ignored[^]*approvals\.execute/);
  assert.match((await world.fabric(["run", "hello"])).stderr, /not trusted/);
  put(join(world.agentDir, "fabric/programs/hello.ts"), 'return "user";');
  assert.equal((await world.fabric(["run", "hello"])).stdout, "user\n");
  assert.equal((await shell("--trust")).stdout, "ran\n");

  put(join(world.agentDir, "trust.json"), { "/elsewhere": false });
  assert.equal((await world.fabric(["trust"])).code, 0);
  assert.deepEqual(JSON.parse(readFileSync(join(world.agentDir, "trust.json"), "utf8")), { "/elsewhere": false, [world.project]: true });
  mkdirSync(join(world.project, "deep"));
  assert.equal((await world.fabric(["run", "hello"], { cwd: join(world.project, "deep") })).stdout, "project\n");
  await world.fabric(["trust", "--deny"]);
  assert.equal((await shell()).code, 1);
}, guarded);

test("a wrong flag, setting or program exits 2 with the cause, and --json still prints one report", async (world) => {
  for (const [args, cause] of [
    [["-c", "agents.maxConcurent=2", "-e", "1"], /maxConcurrent/],
    [["-c", "agents.maxConcurrent=many", "-e", "1"], /agents\.maxConcurrent/],
    [["--runner", "gemini", "-e", "1"], /native/],
    [["--budget-usd", "0", "-e", "1"], /above zero/],
    [["./absent.ts"], /absent\.ts/],
    [["absent"], /saved program/],
  ]) {
    const { code, stdout } = await world.fabric(["run", "--json", ...args]);
    assert.deepEqual([code, JSON.parse(stdout).status], [2, "failed"], args.join(" "));
    assert.match(JSON.parse(stdout).error, cause);
  }
  put(join(world.agentDir, "fabric.json"), '{\n  "approvals": {\n    "execute": "never"\n  }\n}');
  const { code, error } = await world.run('return pi.bash("touch ran");');
  assert.deepEqual([code, world.file("ran")], [2, undefined]);
  assert.match(error, /fabric\.json, line 3/);
});

test("a missing runner, or no model at all, is named with its fix, and nothing is spent", async (world) => {
  const missing = await world.run('return agent("x");', "--runner", "claude", "-c", "agents.claude.binary=absent-claude");
  assert.match(missing.error, /absent-claude.*install/is);
  put(join(world.agentDir, "models.json"), {});
  put(join(world.agentDir, "settings.json"), {});
  delete world.env.ANTHROPIC_API_KEY;
  const { code, error, agents } = await world.run('return agent("x");');
  assert.deepEqual([code, agents.total, world.model.requests.length], [1, 0, 0]);
  assert.match(error, /API_KEY/);
});

test("check refuses what run would, and runs nothing", async (world) => {
  assert.equal((await world.fabric(["check", "-e", 'await pi.write("ran", "");'])).code, 0);
  const { code, stderr } = await world.fabric(["check", "-"], { input: "\nawait mesh.pubish({ topic: 't' });" });
  assert.deepEqual([code, world.file("ran")], [2, undefined]);
  assert.match(stderr, /`publish`.*line 2/s);
});

test("a repository's linked worktrees share its mesh, and guidance reaches matching children only", async (world) => {
  world.git("worktree", "add", "-q", join(world.root, "linked"));
  await world.fabric(["mesh", "put", "shared", "yes"]);
  assert.equal((await world.fabric(["mesh", "get", "shared"], { cwd: join(world.root, "linked") })).stdout, "yes\n");
  await world.run('await agent("on mock"); await agent("on other", { model: "other/c" });', "-c", 'guidance=[{"models":["mock/*"],"content":"Be terse."}]');
  assert.deepEqual(["on mock", "on other"].map((task) => JSON.stringify(world.asked(task)[0].body).includes("Be terse.")), [true, false]);
});

test("every command says that untrusted settings are ignored, and copy-store refuses", async (world) => {
  for (const args of [["ps"], ["cost"], ["answer"], ["mesh", "list"], ["log", "absent"], ["check", "-e", "1"], ["run", "--resume", "last"]]) {
    assert.match((await world.fabric(args)).stderr, /^warning: .*fabric\.json is ignored.*`fabric trust`/, args.join(" "));
  }
  assert.equal((await world.fabric(["ps", "--trust"])).stderr, "");
  const { code, stderr } = await world.fabric(["copy-store"]);
  assert.equal(code, 1);
  assert.match(stderr, /error: nothing was copied.*--trust/);
}, { trust: "ask", files: { ".pi/fabric.json": '{ "mesh": { "namespace": "team" } }' } });

test("a leading ~ is the home directory in settings and in an agent's cwd", async (world) => {
  delete world.env.FABRIC_STORE_URL;
  const { value } = await world.run('return agent(script({ tool: "bash", args: { command: "pwd; ls -d st" } }, { say: "$tool" }), { cwd: "~" });', "-c", "mesh.root=~/st");
  assert.equal(value?.trim(), `${world.home}\nst`);
  const { error } = await world.run('return agent("x");', "--runner", "veda", "-c", "agents.veda.binary=~/absent");
  assert.ok(error.includes(`${world.home}/absent`), error);
});

test("a hand-written template works or is named with its fault, and survives a rewrite", async (world) => {
  const file = join(world.agentDir, "fabric/actors/global-actors.json");
  const unreadable = { name: "Prüfer", instructions: "Check." };
  put(file, { about: "mine", actors: [{ name: "plain", instructions: "Wait.", note: "kept" }, unreadable] });
  const { stdout, stderr } = await world.start(`
    await agents.setInstructions({ id: "plain", instructions: "Rest.", scope: "global" });
    const refusal = await agents.import({ name: "Prüfer" }).catch((error) => error.message);
    return [(await agents.import({ name: "plain" })).name, (await agents.actors({ scope: "global" })).length, refusal];`);
  const [imported, listed, refusal] = JSON.parse(stdout).value ?? assert.fail(stderr);
  assert.deepEqual([imported, listed], ["plain", 1]);
  for (const text of [refusal, stderr]) assert.match(text, /template `Prüfer` in .*global-actors\.json cannot be read.*ASCII/);
  const { about, actors } = JSON.parse(readFileSync(file, "utf8"));
  assert.deepEqual([about, actors[0].instructions, actors[0].note, actors[1]], ["mine", "Rest.", "kept", unreadable]);
});

test("a command's refusal has its own shape, and advice that fits a shell", async (world) => {
  const refusal = async (...args) => JSON.parse((await world.fabric([...args, "--json"])).stdout);
  const flag = await refusal("cost", "--by", "run", "--days", "x");
  assert.deepEqual([Object.keys(flag), flag.code], [["error", "code"], "invalid"]);
  assert.match((await refusal("run", "missing.ts")).error, /no file missing\.ts.*programs\/missing\.ts$/);
  assert.match((await refusal("stop", "nobody")).error, /`fabric ps`/);
  assert.match((await world.run('await agent("a"); await agent("b");', "--budget-usd", "0.05")).error, /--budget-usd/);
  put(join(world.agentDir, "fabric.json"), "{ oops");
  assert.match((await refusal("check", "-e", "1")).error, /fabric\.json, line 1/);
});

test("mesh put takes tagged words as text, and refuses broken JSON", async (world) => {
  for (const text of ["[WIP] fix", "[1/3] done"]) {
    await world.fabric(["mesh", "put", "k", text]);
    assert.equal((await world.fabric(["mesh", "get", "k"])).stdout, `${text}\n`);
  }
  for (const text of ["[1, 2", "[a,b]", '["a"], "b"]', "{a:1}"]) {
    const { code, stderr } = await world.fabric(["mesh", "put", "k", text]);
    assert.deepEqual([code, stderr.includes(JSON.stringify(text))], [2, true], stderr);
  }
});
