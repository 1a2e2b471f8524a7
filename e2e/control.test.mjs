// Commands that watch and steer another process's agents, and what they answer when that process is stuck or gone.
import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { command, holdStep, listed, noProcesses, open, reached, test } from "./harness/cli.mjs";
import { put, running as commands, script, until } from "./harness/world.mjs";

const sqliteOnly = (name, body) => process.env.FABRIC_STORE_URL || test(name, body);
const stateFile = (world, ending) => join(world.agentDir, readdirSync(world.agentDir, { recursive: true }).find((path) => path.endsWith(ending)));
const suspended = (pid) => until("the command to stop", () => readFileSync(`/proc/${pid}/stat`, "utf8").includes(") T "));

/** Starts a command whose one agent, `worker`, waits at a gate. */
async function busy(world, ...flags) {
  const running = world.start(`return agents.run({ name: "worker", task: "private words " + script(${holdStep("gate")}, { say: "as planned" }) });`, ...flags);
  await reached(world, "gate");
  return { running, id: (await listed(world, "worker")).id, result: async () => JSON.parse((await running).stdout).value };
}

test("ps shows a run without its prompt, and steer, follow-up and wait reach it from another shell", async (world) => {
  const { id, result } = await busy(world);
  await listed(world, ({ currentTool }) => currentTool === "bash");
  const { stdout } = await world.fabric(["ps"]);
  assert.match(stdout, new RegExp(`${id} +agent +worker +in bash +native +mock/a`));
  assert.doesNotMatch(JSON.stringify((await command(world, "ps")).value), /private words/);
  const waiting = world.fabric(["wait", id.slice(0, 8)]);
  assert.equal((await command(world, "steer", id, "turn left")).value.acknowledged, true);
  assert.equal((await command(world, "follow-up", id, "and", "then", "stop")).code, 0);
  open(world, "gate");
  assert.deepEqual([(await waiting).code, (await waiting).stdout, (await result()).turns], [0, "ack: and then stop\n", 3]);
  const late = await command(world, "steer", id, "too late");
  assert.deepEqual([late.code, late.value.code], [1, "refused"]);
});

test("stop ends another process's agent, and wait then fails with the reason", async (world) => {
  const { id, result } = await busy(world);
  assert.equal((await world.fabric(["stop", id])).code, 0);
  assert.equal((await result()).status, "stopped");
  const { code, value, stderr } = await command(world, "wait", id);
  assert.deepEqual([code, value.status], [1, "stopped"]);
  assert.match(stderr, /worker ended as stopped/);
});

test("a message to a command's Main is printed by it", async (world) => {
  const { running } = await busy(world);
  assert.equal((await world.fabric(["steer", "main", "mind \x1b[2J the gap"])).code, 0);
  open(world, "gate");
  assert.match((await running).stderr, /mind ␛\[2J the gap/);
});

test("an unknown id, a suspended owner and a dead owner each give their own error, and nothing arrives late", async (world) => {
  assert.equal((await command(world, "steer", "nobody-here", "x")).value.code, "not_found");
  const { running, id } = await busy(world);
  // SIGSTOP could catch it in the middle of a write.
  running.kill("SIGTSTP");
  await suspended(commands(world, "run")[0]);
  assert.equal((await command(world, "mesh", "put", "free", "1")).code, 0, "a suspended host blocks nobody");
  assert.equal((await command(world, "steer", id, "never read")).value.code, "timeout");
  running.kill("SIGCONT");
  await command(world, "steer", id, script({ tool: "bash", args: { command: "touch again.reached; sleep 600" } }));
  open(world, "gate");
  await reached(world, "again");
  assert.doesNotMatch(JSON.stringify(world.model.requests), /never read/);
  const waiting = command(world, "wait", id);
  running.kill("SIGKILL");
  assert.deepEqual([(await waiting).value.status, (await command(world, "ps")).value], ["failed", []]);
  const [root] = (await command(world, "ps", "--all")).value;
  assert.equal((await command(world, "steer", root.id, "anyone there")).value.code, "stale");
  await noProcesses(world);
});

test("steers go one for each turn, or together once the mode is all, and so do follow-ups", async (world) => {
  for (const [mode, turns] of [["one-at-a-time", 5], ["all", 3]]) {
    const { value } = await world.run(`
      const { id } = await agents.spawn({ task: script(${holdStep(mode)}, { say: "done" }) });
      await pi.bash("until [ -e ${mode}.reached ]; do sleep 0.05; done");
      await agents.setSteeringMode({ id, mode: "${mode}" });
      await agents.setFollowUpMode({ id, mode: "${mode}" });
      for (const message of ["s1", "s2"]) await agents.steer({ id, message });
      for (const message of ["f1", "f2"]) await agents.followUp({ id, message });
      await pi.write("${mode}.open", "");
      return agents.wait({ id });`);
    assert.deepEqual([value.turns, value.text], [turns, mode === "all" ? "ack: f1\n\nf2" : "ack: f2"]);
  }
});

test("log --follow prints a run as it goes and ends with it, with credentials redacted", async (world) => {
  world.env.DEPLOY_TOKEN = "made-up-token-value";
  const running = world.start(`return agent(script(${holdStep("gate")}, { tool: "bash", args: { command: "echo $DEPLOY_TOKEN" } }, { say: "all done" }), { label: "worker" });`);
  await reached(world, "gate");
  const following = world.fabric(["log", "--follow", (await listed(world, "worker")).id]);
  open(world, "gate");
  const { code, stdout } = await following;
  assert.equal(code, 0);
  assert.match(stdout, /→ bash .*gate\.reached[^]*← \[redacted\]\nall done\n\[completed\]\n$/);
  await running;
  assert.doesNotMatch(readFileSync(stateFile(world, ".jsonl"), "utf8"), /made-up-token-value/);
});

test("a log that cannot be written fails the log, not the result", async (world) => {
  await world.run("return mesh.get({ key: 'k' }).then(() => agent('first'));");
  const logs = dirname(stateFile(world, ".jsonl"));
  await world.command("rm", ["-r", logs]);
  put(logs, "a file where the directory was");
  const { code, stdout, stderr } = await world.fabric(["run", "-e", "return agent('second');"]);
  assert.deepEqual([code, stdout], [0, "ack: second\n"]);
  assert.match(stderr, /log of .* is incomplete/);
});

test("fabric mesh writes and reads keys and topics, and read --follow prints each event once", async (world) => {
  assert.equal((await command(world, "mesh", "put", "a/b", '{"n":1}', "--if-version", "0")).value.version, 1);
  assert.equal((await command(world, "mesh", "put", "a/b", "2", "--if-version", "0")).value.code, "conflict");
  assert.equal((await world.fabric(["mesh", "put", "a/c", '{"n":'])).code, 2);
  assert.deepEqual(JSON.parse((await world.fabric(["mesh", "get", "a/b"])).stdout), { n: 1 });
  assert.match((await world.fabric(["mesh", "list", "a/"])).stdout, /^a\/b +v1 +\{"n":1\}\n$/);
  assert.equal((await command(world, "mesh", "delete", "a/b")).value.deleted, true);
  await world.fabric(["mesh", "publish", "news", "one"]);
  const following = world.command("sh", ["-c", '"$0" mesh read news --follow --json > seen.jsonl', process.env.FABRIC_BIN]);
  const seen = () => (world.file("seen.jsonl") ?? "").split("\n").filter(Boolean).map((line) => JSON.parse(line).text);
  await until("the history", () => seen().length);
  await world.run('for (const [topic, text] of [["news", "two"], ["noise", "x"], ["news", "three"]]) await mesh.publish({ topic, text });');
  await until("the new events", () => seen().length >= 3);
  assert.deepEqual(seen(), ["one", "two", "three"]);
  following.kill("SIGKILL");
});

test("mesh.wait gives the next matching event from another process, stops the clock, and times out to null", async (world) => {
  const waiting = world.run(`const none = await mesh.wait({ topic: "go", timeoutMs: 1500 });
    const { sequence } = await mesh.publish({ topic: "ready" });
    await pi.write("wait.reached", "");
    return [none, (await mesh.wait({ topic: "go", to: "me", after: sequence }))?.text];`, "-c", "executor.timeoutMs=1400");
  await reached(world, "wait");
  await world.fabric(["mesh", "publish", "go", "for all"]);
  await world.fabric(["mesh", "publish", "go", "for me", "--to", "me"]);
  assert.deepEqual((await waiting).value, [null, "for me"]);
});

test("racing processes, some killed on a seeded schedule, lose no update and win no version twice", async (world) => {
  await command(world, "mesh", "put", "count", "0");
  const racer = (swaps) => world.fabric(["run", "-e", `for (let won = 0; won < ${swaps}; ) {
    const { value, version } = (await mesh.get({ key: "count" }))!;
    await mesh.put({ key: "count", value: Number(value) + 1, ifVersion: version }).then((entry) => (won++, print("won " + entry.value)), (error) => { if (error.code !== "conflict") throw error; });
  }`]);
  const [survivors, victims] = [[100, 100, 100].map(racer), [1e9, 1e9, 1e9].map(racer)];
  const count = async () => (await command(world, "mesh", "get", "count")).value;
  for (const [index, at] of [37, 151, 263].entries()) {
    await until("the counter", async () => (await count()).value >= at);
    victims[index].kill("SIGKILL");
  }
  const ends = await Promise.all([...survivors, ...victims]);
  assert.deepEqual(ends.slice(0, 3).map(({ code }) => code), [0, 0, 0]);
  const won = ends.flatMap(({ stderr }) => stderr.match(/(?<=^won )\d+$/gm) ?? []);
  const { value, version } = await count();
  assert.deepEqual([new Set(won).size, version], [won.length, value + 1]);
  assert.ok(won.every((n) => n <= value) && value - won.length <= victims.length, `${won.length} acknowledged, ${value} counted`);
});

sqliteOnly("a command that is suspended with Ctrl-Z while it writes blocks nobody", async (world) => {
  const writer = world.start('await pi.bash("echo $PPID > writer.pid; touch writer.reached"); for (;;) await mesh.put({ key: "busy", value: "x".repeat(100_000) });');
  await reached(world, "writer");
  for (let round = 1; round <= 10; round++) {
    writer.kill("SIGTSTP");
    await suspended(world.file("writer.pid").trim());
    assert.equal((await command(world, "mesh", "put", "free", "1")).value.version, round);
    writer.kill("SIGCONT");
    await command(world, "mesh", "get", "free");
  }
});

sqliteOnly("a store that stays locked gives an error, not a hang", async (world) => {
  await command(world, "mesh", "put", "k", "1");
  const db = new DatabaseSync(stateFile(world, "store.db"));
  db.exec("BEGIN IMMEDIATE");
  assert.match((await command(world, "mesh", "put", "k", "2")).value.error, /lock/);
  db.close();
  assert.equal((await command(world, "mesh", "put", "k", "3")).value.version, 2);
});

sqliteOnly("old runs and their logs are forgotten, but not one that still has a worktree, nor what they cost", async (world) => {
  const { value: [plain, kept] } = await world.run('return parallel([false, true], async (worktree) => (await agents.run({ task: "x", worktree })).id);');
  const log = stateFile(world, `${plain}.jsonl`);
  const db = new DatabaseSync(stateFile(world, "store.db"));
  db.exec("UPDATE participants SET ended_at = 1 WHERE ended_at IS NOT NULL; UPDATE journals SET used_at = 1");
  db.close();
  await world.run(`while (await agents.status({ id: "${plain}" }).then(() => true, () => false)) await new Promise((done) => setTimeout(done, 50));`);
  assert.throws(() => readFileSync(log));
  assert.equal((await command(world, "wait", kept)).value.status, "completed");
  assert.equal((await command(world, "cost", "--by", "run")).value.length, 2);
});
