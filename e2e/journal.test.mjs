// The rules by which a resume replays, repeats or doubts a call.
import assert from "node:assert/strict";
import { globSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { hold, holdStep, noProcesses, open, reached, test } from "./harness/cli.mjs";
import { PRELUDE, put, script, until } from "./harness/world.mjs";

async function resume(world, id, ...flags) {
  const { code, stdout } = await world.fabric(["run", "--json", "--resume", id, ...flags]);
  return { code, ...JSON.parse(stdout) };
}

const write = (world, path, content) => put(join(world.project, path), content);
const stores = (world) => globSync(join(world.agentDir, "fabric/projects/*/store.db"));
const onSqlite = { env: { FABRIC_STORE_URL: "" } };
const underPi = { extension: process.env.FABRIC_PACKAGE };

function sql(world, statement) {
  const db = new DatabaseSync(stores(world)[0], { timeout: 5000 });
  try { return db.prepare(statement).all(); } finally { db.close(); }
}

/** The source of a task whose first request fails. */
const flaky = (name, step = { say: name }) => JSON.stringify(`${name} task ${script({ ...step, status: 400, times: 1 })}`);

test("results come back in their recorded order, past calls that are no longer made", async (world) => {
  const program = (names) => `const order: string[] = [], sleeps = { a: 900, b: 0, c: 600, d: 300 };
    await Promise.all(${JSON.stringify(names)}.map(async (name) => { order.push(await agent(script({ sleep: sleeps[name], say: name }))); await phase(name); }));
    return order.join("");`;
  const first = await world.run(program(["a", "b", "c", "d"]));
  assert.equal((await resume(world, first.id)).value, first.value);
  const edited = await world.run(program(["a", "c", "d"]), "--resume", first.id);
  assert.deepEqual([edited.value, edited.id, world.model.requests.length], [first.value.replace("b", ""), first.id, 4]);
});

test("effects and reads are matched by content in any order, and caught errors come back as they were", async (world) => {
  const [a, b] = ['await pi.bash("echo a >> log")', 'await pi.bash({ timeout: 9, command: "echo b >> log" })'];
  const rest = 'return [await pi.read("README.md"), await pi.read("late.txt").catch(() => "absent"), Date.now(), new Date(), Math.random()];';
  const first = await world.run(`${a}; ${b}; ${rest}`);
  write(world, "README.md", "changed");
  write(world, "late.txt", "there");
  const second = await world.run(`await pi.bash("echo b >> log", { timeout: 9 }); ${a}; ${rest}`, "--resume", first.id.slice(0, 8));
  assert.deepEqual([second.value, world.file("log")], [first.value, "a\nb\n"]);
});

test("a spawned child that failed runs again under its id, and one that finished or was stopped does not", async (world) => {
  const first = await world.run(`
    const idle = await agents.spawn({ task: script({ sleep: 60000 }) });
    const good = await agents.spawn({ task: "good task" }), bad = await agents.spawn({ task: ${flaky("bad")} });
    await agents.stop(idle.id);
    const ends = [await agents.wait(good.id), await agents.wait(bad.id), await agents.wait(idle.id)];
    return { ids: ends.map((end) => end.id), ends: ends.map((end) => end.status), seen: (await agents.status(bad.id)).status };`);
  assert.deepEqual([first.value.ends, first.value.seen], [["completed", "failed", "stopped"], "failed"]);
  const before = world.model.requests.length;
  const second = await resume(world, first.id);
  assert.deepEqual(second.value, { ids: first.value.ids, ends: ["completed", "completed", "stopped"], seen: "completed" });
  assert.deepEqual([world.model.requests.length - before, second.agents.reused], [1, 2]);
  assert.deepEqual([(await resume(world, first.id)).value, world.model.requests.length - before], [second.value, 1]);
});

test("a durable child that is still at work is not started twice", async (world) => {
  const running = world.start(`const { id } = await agents.spawn({ residency: "durable", task: "long task " + script({ tool: "bash", args: { command: ${JSON.stringify(hold("work"))} } }, { say: "ok" }) });
    return (await agents.wait(id)).text;`);
  await reached(world, "work");
  running.kill("SIGKILL");
  await running;
  write(world, "work.open", "");
  const second = await resume(world, "last");
  assert.deepEqual([second.value, second.agents.reused, world.asked("long task").length], ["ok", 1, 2]);
});

test("a cut-off agent runs again in its old worktree, and what was said to it is said again", async (world) => {
  const command = `echo step >> steps.txt; cd ${world.project}; ${hold("tree")}`;
  const running = world.start(`
    const { id } = await agents.spawn({ worktree: true, task: script({ tool: "bash", args: { command: ${JSON.stringify(command)} } }, { say: "ok" }) });
    await agents.followUp({ id, message: "one more thing" });
    await pi.bash(${JSON.stringify(`${hold("told")}; touch tree.open`)});
    const { text } = await agents.wait(id);
    await agents.merge({ id });
    return text;`);
  await reached(world, "tree");
  await reached(world, "told");
  running.kill("SIGKILL");
  await noProcesses(world);
  write(world, "told.open", "");
  const second = await resume(world, "last", "--retry-uncertain");
  assert.deepEqual([second.value, world.file("steps.txt")], ["ack: one more thing", "step\nstep\n"], second.error);
});

test("a command that names a worktree is outdated once that agent has run again", async (world) => {
  const first = await world.run(`const { worktree } = await agents.run({ worktree: true, task: ${flaky("tree")} }); await pi.bash("ls " + worktree);`);
  assert.match((await resume(world, first.id)).error, /uncertain: pi\.bash `ls .*ran before/);
});

for (const runner of ["native", "pi"]) {
  test(`a recursive ${runner} child that runs again reuses its own children`, async (world) => {
    const slow = script({ tool: "bash", args: { command: hold("inner") } }, { say: "held" });
    const code = `await pi.bash("echo once >> log"); return [await agent("inner one"), await agent("${slow}")];`;
    const running = world.start(`return agent("${script({ tool: "fabric_exec", args: { code } })}", { recursive: true, runner: "${runner}" });`);
    await reached(world, "inner");
    running.kill("SIGKILL");
    await noProcesses(world);
    write(world, "inner.open", "");
    assert.match((await resume(world, "last")).value, /ack: inner one[^]*held/);
    assert.deepEqual([world.asked("inner one").length, world.file("log")], [1, "once\n"]);
  });
}

test("after a live change, observations are made again, writers are reused and effects are uncertain", async (world) => {
  const rest = `const read = await pi.read("README.md");
    const looked = await agent("reader task " + script({ tool: "read", args: { path: "README.md" } }));
    await agent("writer task " + script({ tool: "write", args: { path: "made.txt", content: "x" } }));
    await agent("thinker task");
    return [read, looked, (await pi.bash("echo ran >> log; cat README.md")).output].map((text) => text.trim());`;
  const first = await world.run(rest);
  const doubted = await world.run(`await pi.write("README.md", "new"); ${rest}`, "--resume", first.id);
  assert.match(doubted.error, /echo ran >> log.*workspace has changed[^]*--retry-uncertain.*--keep-uncertain/);
  assert.match((await resume(world, first.id)).error, /workspace has changed/, "the change still counts once it is itself replayed");
  assert.deepEqual((await resume(world, first.id, "--keep-uncertain")).value, ["new", "new", "demo"]);
  assert.deepEqual((await resume(world, first.id)).value, ["new", "new", "demo"], "the choice is remembered");
  assert.deepEqual([["reader", "writer", "thinker"].map((name) => world.asked(`${name} task`).length), world.file("log")], [[4, 2, 1], "ran\n"]);
  const retried = await world.run(`await pi.write("README.md", "newer"); ${rest}`, "--resume", first.id, "--retry-uncertain");
  assert.deepEqual([retried.value, world.file("log")], [["newer", "newer", "newer"], "ran\nran\n"]);
});

test("an agent that runs again outdates what follows it only if it changes something", async (world) => {
  const program = (step) => `await agents.run({ task: ${flaky(step.say ?? step.tool, step)} }); return pi.read("README.md");`;
  const [idle, busy] = [await world.run(program({ say: "nothing" })), await world.run(program({ tool: "write", args: { path: "README.md", content: "agent's" } }))];
  assert.deepEqual([(await resume(world, busy.id)).value, (await resume(world, idle.id)).value.trim()], ["agent's", "demo"]);
});

test("a live change in one branch does not outdate what another has yet to replay", async (world) => {
  const branch = "(async () => { for (let i = 0; i < 40; i++) await mesh.put({ key: 'n', value: i }); })()";
  const first = await world.run(`await ${branch};`);
  const second = await world.run(`await Promise.all([pi.write("new.txt", "x"), ${branch}]); return (await mesh.get({ key: "n" })).version;`, "--resume", first.id);
  assert.equal(second.value, 40, second.error);
});

test("an effect that was cut off has no result to keep", async (world) => {
  const running = world.start(`await pi.bash(${JSON.stringify(hold("cut"))});`);
  await reached(world, "cut");
  running.kill("SIGINT");
  const { code, stdout } = await running, { id, error } = JSON.parse(stdout);
  assert.deepEqual([code, error.includes(`fabric run --resume ${id}`)], [130, true]);
  assert.match((await resume(world, id, "--keep-uncertain")).error, /cut\.reached.*was cut off/);
});

test("the call whose error ended the program gets another chance: a read unasked, a command on request", async (world) => {
  const first = await world.run('await pi.read("input.txt"); await pi.bash("echo try >> log; cat ready"); return "done";');
  write(world, "input.txt", "x");
  assert.match((await resume(world, first.id)).error, /ready/);
  write(world, "ready", "x");
  assert.match((await resume(world, first.id)).error, /ended the program[^]*No such file[^]*--retry-uncertain/);
  assert.deepEqual([(await resume(world, first.id, "--retry-uncertain")).value, world.file("log")], ["done", "try\ntry\n"]);
});

test("a refusal is not replayed, and what is reused needs no approval and costs nothing", async (world) => {
  const first = await world.run('await agent("paid task"); await pi.write("a.txt", "x"); await pi.bash("echo ran >> log"); return "done";', "-c", "approvals.execute=deny");
  assert.match(first.error, /denied[^]*1 of 1 agent and 1 other call finished/);
  const flags = ["-c", "approvals.agent=deny", "-c", "approvals.write=deny", "--budget-usd", "0.01"];
  const { code, stdout, stderr } = await world.fabric(["run", "--json", "--resume", first.id, ...flags]);
  const { agents, usage } = JSON.parse(stdout);
  assert.deepEqual([code, agents, usage.cost, world.file("log")], [0, { total: 1, completed: 1, failed: 0, reused: 1 }, 0, "ran\n"]);
  assert.match(stderr, /1 of 1 agents completed \(1 reused\)/);
});

test("a write to a file that changed since its replayed read is refused, and the next resume reads it afresh", async (world) => {
  const first = await world.run(`const old = await pi.read("README.md"); await pi.write("./README.md", old + (await agent(${flaky("added")})));`);
  write(world, "README.md", "by hand ");
  assert.match((await resume(world, first.id)).error, /README\.md has changed/);
  assert.equal(world.file("README.md"), "by hand ");
  assert.deepEqual([(await resume(world, first.id)).code, world.file("README.md")], [0, "by hand added"]);
});

test("the program's own replayed edit does not make its next write stale", async (world) => {
  const first = await world.run(`await pi.read("README.md"); await pi.edit("README.md", "demo", "one"); await pi.edit("README.md", "one", await agent(${flaky("two")}));`);
  assert.deepEqual([(await resume(world, first.id)).code, world.file("README.md")], [0, "two\n"]);
});

test("strings, the model, limits and the directory hold unless they are given anew", async (world) => {
  const program = 'const texts = []; for (let i = 0; i < 3; i++) texts.push(await agent(i + script({ say: "$model" }))); return [π.a, π.b, texts.join(), await pi.read("here.txt")];';
  write(world, "sub/here.txt", "sub");
  const args = ["run", "--json", "-s", "a=1", "-s", "b=2", "--model", "mock/b", "--budget-usd", "0.1", "--token-budget", "200", "-e", PRELUDE + program];
  const { id } = JSON.parse((await world.fabric(args, { cwd: join(world.project, "sub") })).stdout);
  assert.match((await resume(world, id)).error, /budget of \$0\.1 is spent/);
  assert.match((await resume(world, id, "--budget-usd", "5")).error, /token budget/);
  const last = await resume(world, id, "--token-budget", "1000", "-s", "b=3");
  assert.deepEqual([last.value, last.usage.input, world.model.requests.length], [["1", "3", "b,b,b", "sub"], 100, 3]);
});

test("a throw lets running siblings finish into the journal, and drops queued ones", async (world) => {
  const program = `return Promise.all([agent("slow task " + script(${holdStep("siblings")}, { say: "slow" })), agent(${flaky("bad")}),
    agent("next task " + script(${holdStep("siblings")}, { say: "next" })), agent("queued task")]);`;
  const running = world.run(program, "-c", "agents.maxConcurrent=2");
  await reached(world, "siblings");
  await until("one to fail and one to be dropped", () => sql(world, "SELECT id FROM participants WHERE kind = 'agent' AND ended_at IS NOT NULL").length >= 2);
  open(world, "siblings");
  const first = await running;
  assert.deepEqual([first.code, world.asked("queued task").length], [1, 0]);
  const second = await resume(world, first.id);
  assert.deepEqual([second.value, world.asked("slow task").length], [["slow", "bad", "next", "ack: queued task"], 2]);
}, onSqlite);

test("two resumes cannot overlap, and an edit that is refused leaves the stored program", async (world) => {
  const first = await world.run(`await agent(${flaky("bad")}); await pi.bash(${JSON.stringify(hold("busy"))}); return "done";`);
  assert.equal((await world.run("nonsense();", "--resume", first.id)).code, 2);
  const running = resume(world, first.id);
  await reached(world, "busy");
  const refused = await resume(world, first.id);
  assert.deepEqual([refused.code, refused.error.includes(`${first.id} is still running`)], [2, true]);
  write(world, "busy.open", "");
  assert.equal((await running).value, "done");
});

test("a person is not asked twice", async (world) => {
  const running = world.start(`const answer = await workflow.ask("Which?"); await pi.write("a.txt", answer); return agent(answer + ${flaky("bad")});`);
  const { id } = await until("the question", async () => JSON.parse((await world.fabric(["answer", "--json"])).stdout)[0]);
  await world.fabric(["answer", id, "this"]);
  await running;
  assert.equal((await world.run('await pi.write("b.txt", "x"); return workflow.ask("Which?");', "--resume", "last")).value, "this");
});

test("credentials stay out of the journal, and are never replayed in a changed form", async (world) => {
  const secret = "correct-horse-battery";
  write(world, ".env", `A=${secret}`);
  const program = 'const text = await pi.read(".env"); await pi.write("copy", text + π.apiKey); return (await pi.bash("cat copy")).output;';
  const first = await world.run(program, "-s", "apiKey=hunter2hunter2");
  const stored = Buffer.concat(globSync(`${stores(world)[0]}*`).map((file) => readFileSync(file)));
  assert.deepEqual([stored.includes("cat copy"), stored.includes(secret)], [true, false]);
  assert.doesNotMatch(JSON.stringify(sql(world, "SELECT entries FROM journal_pages").filter(({ entries }) => entries.includes("Began"))), /hunter2/);
  assert.match((await resume(world, first.id)).error, /π\.apiKey .*not stored/);
  const again = (...flags) => resume(world, first.id, "-s", "apiKey=hunter2hunter2", ...flags);
  assert.match((await again()).error, /cat copy.*held a credential/);
  assert.match((await again("--keep-uncertain")).value, /A=\[redacted\]/);
  write(world, ".env", `B=${secret}`);
  assert.match((await again()).error, /uncertain: pi\.read `\.env`/);
  assert.equal((await again("--retry-uncertain")).value, `B=${secret}hunter2hunter2`);
}, { env: { ...onSqlite.env, DEPLOY_TOKEN: "correct-horse-battery" } });

test("a journal that is damaged, expired or another project's is refused by name", async (world) => {
  const ids = [];
  for (let i = 0; i < 4; i++) ids.push((await world.run('await pi.bash("echo ran >> log"); await agent("old task");')).id);
  const refusal = async (id, args = [], options) => {
    const { code, stdout } = await world.fabric(["run", "--json", "--resume", id, ...args], options), { error } = JSON.parse(stdout);
    return assert.deepEqual([code, error.includes(id)], [2, true]), error;
  };
  sql(world, `UPDATE journal_pages SET entries = replace(entries, 'true', 'false') WHERE journal_id = '${ids[0]}'`);
  sql(world, `DELETE FROM journal_pages WHERE journal_id = '${ids[1]}' AND number > 0`);
  sql(world, `UPDATE journals SET used_at = used_at - 31 * 86400000 WHERE id = '${ids[2]}'`);
  assert.match(await refusal(ids[0]), /damaged/);
  assert.match(await refusal(ids[1]), /damaged/);
  assert.match(await refusal(ids[2]), /has expired/);
  const cwd = join(world.root, "elsewhere");
  mkdirSync(cwd);
  assert.match(await refusal(ids[3], ["-c", `mesh.root=${join(stores(world)[0], "..")}`], { cwd }), new RegExp(`another project, ${world.project}`));
  assert.match(await refusal(ids[3], [], { cwd }), /another project/);
  assert.equal(world.file("log"), "ran\n".repeat(4));
}, onSqlite);

test("retention forgets an old journal with its runs, and keeps the old runs of one in use", async (world) => {
  const [old, used] = [await world.run('return agent("old task");'), await world.run('return agent("used task");')];
  sql(world, "UPDATE participants SET ended_at = 1 WHERE kind = 'agent'");
  sql(world, `UPDATE journals SET used_at = 1 WHERE id = '${old.id}'`);
  const running = world.start(`await pi.bash(${JSON.stringify(hold("tidy"))});`);
  await until("the old run to go", () => sql(world, "SELECT id FROM runs").length === 1);
  write(world, "tidy.open", "");
  await running;
  assert.deepEqual(sql(world, `SELECT number FROM journal_pages WHERE journal_id = '${old.id}'`), []);
  assert.equal((await resume(world, used.id)).agents.reused, 1);
}, onSqlite);

test("a program without calls, or with the journal off, stores nothing", async (world) => {
  await world.run("return 1;");
  await world.run('await pi.bash("true");', "-c", "executor.journal=false");
  assert.deepEqual(stores(world), []);
  assert.match((await resume(world, "last")).error, /no last program/);
}, onSqlite);

const MIXED = `await pi.bash("echo once >> log"); return [π.note, await agent("paid task"), await agent(${flaky("bad")})];`;
const DONE = ["kept", "ack: paid task", "bad"];

test("under Pi, tool use alone is not stored, and a program with agents resumes as the error says", async (world) => {
  const pi = await world.pi();
  const plain = await pi.exec('await pi.bash("true"); await pi.read("README.md"); throw new Error("plain");');
  assert.deepEqual([/resume/.test(plain.text), sql(world, "SELECT id FROM journals")], [false, []]);
  const { text } = await pi.exec(MIXED, { strings: { note: "kept" }, agentBudget: 2 });
  const [, id] = text.match(/1 of 2 agents and 1 other call finished.*resume: "(\w+)"/);
  const second = await pi.call("fabric_exec", { resume: id });
  assert.deepEqual([JSON.parse(second.text), world.file("log"), world.asked("paid task").length], [DONE, "once\n", 1]);
  assert.match((await pi.call("fabric_exec", { resume: "missing" })).text, /no journal of `missing`/);
}, { ...underPi, ...onSqlite });

test("a program that Pi began goes on in the shell, and one from the shell goes on in Pi", async (world) => {
  const pi = await world.pi();
  const [, id] = (await pi.exec(MIXED, { strings: { note: "kept" } })).text.match(/resume: "(\w+)"/);
  assert.deepEqual([(await resume(world, id)).value, world.file("log"), world.asked("paid task").length], [DONE, "once\n", 1]);

  const running = world.start(`await agent("shell task"); await pi.bash(${JSON.stringify(hold("cut"))}); return "done";`);
  await reached(world, "cut");
  running.kill("SIGINT");
  const request = { resume: JSON.parse((await running).stdout).id };
  write(world, "cut.open", "");
  assert.match((await pi.call("fabric_exec", request)).text, /cut off[^]*uncertain: "retry"/);
  assert.deepEqual([(await pi.call("fabric_exec", { ...request, uncertain: "retry" })).text, world.asked("shell task").length], ["done", 1]);
}, underPi);

test("under Pi, Main hears of a spawned child's second end as of its first", async (world) => {
  const pi = await world.pi();
  const heard = (text) => until(`Main to hear "${text}"`, async () => JSON.stringify(await pi.send({ type: "get_messages" })).includes(text));
  const { text } = await pi.exec(`await agents.spawn({ task: ${flaky("bad")} }); throw new Error("stop");`);
  await heard("ended as failed");
  await pi.call("fabric_exec", { resume: text.match(/resume: "(\w+)"/)[1] });
  await heard("ended as completed");
}, underPi);

test("a race with a timer ends as it did, once something was done about it", async (world) => {
  const race = `const wait = (ms, value) => new Promise((done) => setTimeout(done, ms, value));
    const gated = pi.bash("${hold("slow")}").then(() => "in time");
    const winner = await Promise.race([gated, wait(300, "late")]);
    await pi.bash("echo " + winner + " >> outcomes; touch slow.open");
    await gated;
    let beats = 0;
    await new Promise((done) => { const timer = setInterval(() => ++beats === 3 && done(clearInterval(timer)), 1); });
    await pi.bash("echo " + beats + " >> outcomes");
    return winner;`;
  const { id } = await world.run(race);
  assert.deepEqual([(await resume(world, id)).value, world.file("outcomes")], ["late", "late\n3\n"]);
});

test("a time-out that ended a program does not end its resume", async (world) => {
  const first = world.start(`const late = new Promise((_, fail) => setTimeout(() => { print("timed out"); fail(new Error("too slow")); }, 1500));
    return Promise.race([agent(script({ sleep: 3000, say: "finished" })), late]);`);
  const { id, error } = JSON.parse((await first).stdout);
  assert.match(error, /too slow/);
  assert.equal((await resume(world, id)).value, "finished");
});

test("a time-out that something followed is replayed once, and then waits again", async (world) => {
  const { id } = await world.run(`const late = new Promise((_, fail) => setTimeout(fail, 1500, new Error("too slow")));
    try { return await Promise.race([agent(script({ sleep: 3000, say: "finished" })), late]); } finally { await mesh.publish({ topic: "over" }); }`);
  assert.match((await resume(world, id)).error, /too slow[^]*next time they wait again/);
  assert.equal((await resume(world, id)).value, "finished");
});

test("a recorded time-out does not end another race, of an edited program or after a call that ran anew", async (world) => {
  const race = (name) => `Promise.race([new Promise((done) => setTimeout(done, 2000, "late")), ${name}])`;
  const edited = await world.run(`const winner = await ${race('π.slow === "yes" ? new Promise(() => {}) : pi.ls({}).then(() => "in time")')};
    await mesh.put({ key: "winner", value: winner }); return winner;`, "-s", "slow=yes");
  assert.deepEqual([edited.value, (await resume(world, edited.id, "-s", "slow=no")).value], ["late", "in time"]);

  const { id, value } = await world.run(`const { status } = await agents.run({ task: ${flaky("first")} });
    const winner = await ${race('status === "failed" ? new Promise(() => {}) : pi.ls({}).then(() => "in time")')};
    await mesh.put({ key: "winner", value: winner }); return winner;`);
  assert.deepEqual([value, (await resume(world, id)).value, (await resume(world, id)).value], ["late", "in time", "in time"]);
});

test("a resume is refused when its directory is gone, and touches no other", async (world) => {
  const tree = join(world.root, "feature");
  world.git("worktree", "add", "-q", tree);
  const code = 'await pi.ls({}); if (π.go !== "yes") throw new Error("not yet"); await pi.write("README.md", "feature");';
  const { id } = JSON.parse((await world.fabric(["run", "--json", "-s", "go=no", "-e", code], { cwd: tree })).stdout);
  world.git("worktree", "remove", tree);
  assert.match((await resume(world, id, "-s", "go=yes")).error, /feature, which is not here/);
  assert.equal(world.file("README.md"), "demo\n");
});

test("a string that is withheld as a credential is not in the trace either", async (world) => {
  await world.run(`await agent("hi"); print("using", π.password); await pi.bash("true --pass " + π.password);
    await workflow.configure({ description: π.password }); await workflow.phase(π.password); await tools.progress({ message: π.password });
    await workflow.item({ id: "one", label: π.password }); await agents.run({ task: script({ status: 400, error: π.password }) });`, "-s", "password=swordfish");
  const [{ activity }] = sql(world, "SELECT activity FROM programs");
  assert.match(activity, /--pass \[redacted\]/);
  assert.match(activity, /400: \[redacted\]/);
  assert.doesNotMatch(activity, /swordfish/);
}, onSqlite);
