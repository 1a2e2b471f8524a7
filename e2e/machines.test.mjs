// What works between processes works between machines, which share no file: actors, subscriptions, questions, resume and screens.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { cpSync, existsSync, readFileSync, readdirSync, statSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { agentSeenBy, test } from "./harness/machines.mjs";
import { openScreen } from "./harness/screen.mjs";
import { activations, actor, eventually, outbox, said, start } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

const text = JSON.stringify;
const linesOf = (events) => events.map(({ raw }) => `${raw}\n`).join("");

test("a local run's log is followed from another machine, where its file grows too", async ({ machine, gate }) => {
  const [laptop, observer, hold] = [machine(), machine(), gate()];
  laptop.start(`return agent(${text(script(hold.step, { say: "the last word" }))});`);
  const { id } = await agentSeenBy(observer);
  const following = observer.fabric("log", "--follow", id);
  await until("the call in the log", () => following.stdout.includes("→ bash"));
  hold.open();
  assert.equal(await following.ended, 0);
  assert.match(following.stdout, /the last word\n\[completed\]/);
  const { events, logFile } = await observer.json("log", id);
  assert.equal(readFileSync(logFile, "utf8"), linesOf(events));
  truncateSync(logFile, statSync(logFile).size - 5);
  await observer.json("log", "-n", "1", id);
  assert.equal(readFileSync(logFile, "utf8"), linesOf(events));
});

test("an old log file goes only once the store has forgotten its run", async ({ machine }) => {
  const laptop = machine();
  const { value: id } = await laptop.run('return (await agents.run({ task: "hi" })).id;');
  const { logFile } = await laptop.json("log", id);
  const forgotten = join(logFile, "..", `${"f".repeat(id.length)}.jsonl`);
  put(forgotten, "{}\n");
  for (const file of [logFile, forgotten]) utimesSync(file, 1, 1);
  const program = laptop.start('await mesh.wait({ topic: "go", after: 0 });');
  await until("the forgotten run's log to go", () => !existsSync(forgotten));
  await laptop.json("mesh", "publish", "go", "now");
  await program.report();
  assert.ok(existsSync(logFile));
});

test("an actor is asked, told, published to, read, exported and stopped from another machine", async ({ world, machine }) => {
  const [laptop, other] = [machine(), machine()];
  const [owner, peer] = await Promise.all([start(laptop), start(other)]);
  const { id } = await owner.agents.create(actor("clerk", undefined, { topics: ["news"] }));
  await peer.agents.tell({ id: "clerk", message: "a told thing" });
  await peer.mesh.publish({ topic: "news", text: "a published thing" });
  await outbox(peer, id, 2);
  assert.match((await other.json("ask", "clerk", "an asked thing")).text, /an asked thing/);
  assert.match(said(activations(world, "clerk").at(-1)), /a told thing[^]*a published thing[^]*an asked thing/);

  const log = await peer.agents.log({ id, type: "all" });
  assert.deepEqual([log.run.status.status, log.retainedRuns.length], ["completed", 3]);
  assert.ok(log.sessionFile.startsWith(other.home));
  await peer.command("/fabric export-log clerk copy");
  await owner.command("/fabric export-log clerk copy");
  const exported = (at) => readdirSync(join(at.project, "copy"), { recursive: true }).filter((name) => name.includes(".json")).sort().map((name) => [name, at.file(`copy/${name}`)]);
  assert.equal(exported(other).length, 7);
  assert.deepEqual(exported(other), exported(laptop));

  await other.json("stop", "clerk");
  assert.equal((await owner.agents.actorStatus({ id })).status, "stopped");
});

for (const runner of ["native", "pi", "claude"]) {
  test(`a ${runner} actor keeps its conversation when another machine takes it over, and when it returns`, async ({ world, machine }) => {
    const [first, second] = [machine(), machine()];
    const ask = async (at, message) => assert.equal((await at.json("ask", "clerk", message)).error, undefined);
    await first.run(`await agents.create(${text(actor("clerk", undefined, { runner, residency: "durable", tools: ["bash"] }))});`);
    await ask(first, "note one");
    await ask(first, "note two");
    first.vanish();
    await ask(second, `note three ${script({ tool: runner === "claude" ? "Bash" : "bash", args: { command: "pwd > here" } }, { say: "third reply" })}`);
    assert.equal(second.file("here"), `${second.project}\n`);
    second.vanish();
    first.comeBack();
    await ask(first, "note four");
    const last = activations(world, "clerk").at(-1);
    assert.deepEqual(said(last).match(/note \w+/g), ["note one", "note two", "note three", "note four"]);
    assert.match(said(last, "assistant"), /note one[^]*note two[^]*third reply/);
    const { session, sessionFile } = await first.json("log", "clerk");
    assert.equal(readFileSync(sessionFile, "utf8"), linesOf(session));
  });
}

test("a session on another machine adopts an actor with its conversation and its waiting mail", async ({ world, machine, gate }) => {
  const [laptop, other, hold] = [machine(), machine(), gate()];
  const [owner, heir] = await Promise.all([start(laptop), start(other)]);
  const { id } = await owner.agents.create(actor("clerk", undefined, { tools: ["bash"] }));
  await owner.agents.ask({ id, message: "an early thing" });
  await heir.agents.tell({ id, message: script(hold.step, { say: "done at last" }) });
  await hold.reached();
  laptop.vanish();
  await hold.reached(2);
  hold.open();
  assert.equal((await outbox(heir, id, 2))[1].text, "done at last");
  assert.deepEqual([hold.arrivals(), (await heir.agents.actorStatus({ id })).rootId], [[laptop.home, other.home], heir.id]);
  assert.match(said(activations(world, "clerk").at(-1)), /an early thing[^]*Repeated/);
});

test("a session hears of another machine's Main and of a worker's run that it subscribes to, and is steered from afar", async ({ machine, gate }) => {
  const [laptop, other, box, hold] = [machine(), machine(), machine(), gate()];
  const [watcher, source] = await Promise.all([start(laptop), start(other), box.worker()]);
  const { id } = await source.agents.spawn({ name: "afar", task: script(hold.step), on: "any" });
  await hold.reached();
  for (const [from, event] of [[id, "run.completed"], [source.id, "pi.agent_settled"]]) {
    await watcher.agents.subscribe({ from, events: [event], delivery: "followUp", triggerTurn: true, once: true });
  }
  hold.open();
  await watcher.answered("run.completed");
  await watcher.answered("pi.agent_settled");
  await box.json("steer", watcher.id, "a word from afar");
  await watcher.answered("a word from afar");
});

test("a question is answered from another machine, also one that an agent asks on a worker", async ({ machine }) => {
  const [laptop, box, other] = [machine(), machine(), machine()];
  await box.worker();
  const task = script({ tool: "fabric_exec", args: { code: 'return workflow.ask("Why?");' } }, { say: "$tool" });
  const program = laptop.start(`const colour = await workflow.ask({ question: "Which?", choices: ["Red", "Blue"] });
    return [colour, (await agents.run({ task: ${text(task)}, on: "any", recursive: true })).text];`);
  for (const [asked, answer] of [["Which?", "blue"], ["Why?", "because"]]) {
    const { id } = await eventually(asked, async () => (await other.json("answer")).find(({ question }) => question === asked));
    await until("the requester to be told", () => program.stderr.includes(`fabric answer ${id}`));
    await other.json("answer", id, answer);
  }
  assert.deepEqual((await program.report()).value, ["Blue", "because"]);
});

test("a program whose machine is gone is resumed on another, within the budget that it had", async ({ world, machine, gate }) => {
  const [laptop, other, hold] = [machine(), machine(), gate()];
  laptop.start(`const paid = await agent("paid once");
    const cut = await agents.run({ name: "cut", task: ${text(script(hold.step, { say: "second try" }))} });
    await pi.write("out.txt", paid + ", " + cut.text);
    return agent("one too many").catch((error) => error.message);`, "--budget-usd", "0.4");
  await hold.reached();
  const { id } = await agentSeenBy(other, ({ name, usage }) => name === "cut" && usage?.input);
  laptop.vanish();
  hold.open();
  await other.json("wait", id);
  const { value, agents } = await other.json("run", "--resume", "last");
  assert.deepEqual([other.file("out.txt"), agents.reused, world.model.requests.length], ["ack: paid once, second try", 1, 4]);
  assert.match(value, /budget/);
  const { events, logFile } = await other.json("log", id);
  assert.equal(readFileSync(logFile, "utf8"), linesOf(events));
});

test("a program with worktrees is resumed on another machine, which gets a worker's commits but not the lost machine's", async ({ machine, gate }) => {
  const [laptop, box, other, hold] = [machine(), machine(), machine(), gate()];
  await box.worker();
  const writer = (name, rest, ...steps) => `await agents.run(${text({ name, task: script({ tool: "bash", args: { command: `echo ${name} > ${name}` } }, ...steps), worktree: true, ...rest })})`;
  laptop.start(`const runs = [${writer("remote", { on: "any" })}, ${writer("lost")}, ${writer("cut", {}, hold.step)}], merged = [];
    for (const { id } of runs) merged.push(await agents.merge({ id }).then(({ merged }) => merged, (error) => error.message));
    await agents.cleanup({ id: runs[0].id, deleteBranch: true });
    return merged;`);
  await hold.reached();
  const { id } = await agentSeenBy(other);
  laptop.vanish();
  hold.open();
  await other.json("wait", id);
  const { value, error } = await other.json("run", "--resume", "last");
  assert.deepEqual([error, ...["remote", "lost", "cut"].map(other.file)], [undefined, "remote\n", undefined, "cut\n"]);
  assert.match(value[1], /is on the machine that made it/);
  assert.doesNotMatch(other.git("branch"), /remote/);
});

test("a detached program is answered, awaited and read from another machine", async ({ machine }) => {
  const [laptop, other] = [machine(), machine()];
  const { id } = await laptop.run('print("began"); return workflow.ask("Name?");', "--detach");
  const question = await eventually("the question", async () => (await other.json("answer"))[0]);
  await other.json("answer", question.id, "Ada");
  assert.equal((await other.json("wait", id)).value, "Ada");
  assert.equal((await other.json("log", id)).events[0].parsed.text, "began");
});

test("the dashboard on a third machine shows a run's wait and its transcript from a worker, and steers it", async ({ machine, gate }) => {
  const [laptop, box, observer, hold] = [machine(), machine(), machine(), gate()];
  const screen = openScreen(observer, [process.env.FABRIC_BIN, "dashboard"], { width: 120 });
  await screen.shows(/Nothing has run yet/);
  const program = laptop.start(`await workflow.configure("Audit"); return agents.run({ name: "alpha", task: ${text(script(hold.step))}, on: "any" });`);
  await screen.shows(/Audit/, /alpha +waiting for a worker \(any\)/);
  await box.worker();
  await screen.shows(/alpha +in bash/, /\$0\.11/);
  screen.press("/");
  screen.type("alpha");
  screen.press("Enter");
  await screen.shows(/^ \/ alpha$/m, /esc close/);
  screen.press("s");
  screen.type("turn left");
  screen.press("Enter");
  await screen.shows(/Steered alpha/);
  screen.press("Enter");
  await screen.shows(/→ bash echo/);
  hold.open();
  await screen.shows(/ack: turn left/, /✓ completed/);
  assert.equal((await program.report()).value.text, "ack: turn left");
});

test("a program goes on in the same part of another machine's checkout, also after copy-store gave it a namespace", async ({ machine }) => {
  const [laptop, other] = [machine({ url: "", namespace: null }), machine()];
  const code = 'await pi.ls({}); if (π.go !== "yes") throw new Error("not yet"); await pi.write("a.txt", "resumed");';
  const { stdout } = spawnSync(process.env.FABRIC_BIN, ["run", "--json", "-s", "go=no", "-e", code], { cwd: join(laptop.project, "src"), env: laptop.env });
  cpSync(join(other.home, ".pi/agent/fabric.json"), join(laptop.home, ".pi/agent/fabric.json"));
  laptop.env.FABRIC_STORE_URL = other.env.FABRIC_STORE_URL;
  assert.ok((await laptop.json("copy-store")).rows > 0);
  laptop.vanish();
  assert.equal((await other.json("run", "--resume", JSON.parse(stdout).id, "-s", "go=yes")).error, undefined);
  assert.deepEqual([other.file("src/a.txt"), other.file("a.txt")], ["resumed", undefined]);
});

test("a resume waits for the agent that its last attempt left on a worker", async ({ machine, gate }) => {
  const [laptop, server, hold] = [machine(), machine(), gate()];
  const worker = await server.worker();
  const program = laptop.start(`return agent(${JSON.stringify(script(hold.step, { say: "finished" }))}, { on: "any" });`);
  await hold.reached();
  worker.kill("SIGSTOP");
  program.kill("SIGKILL");
  await program.ended;
  const resumed = laptop.fabric("run", "--json", "--resume", "last", "-e", `print("resumed"); return agent(${JSON.stringify(script(hold.step, { say: "finished" }))}, { on: "any" });`);
  await until("the resume to begin", () => resumed.stderr.includes("resumed"));
  worker.kill("SIGCONT");
  hold.open();
  await resumed.ended;
  assert.equal(JSON.parse(resumed.stdout).value, "finished");
});

test("work in a nested repository that stays on a worker is reported with its ref", async ({ machine }) => {
  const [laptop, server] = [machine(), machine()];
  await server.worker();
  const task = script({ tool: "bash", args: { command: "git init -q app; echo precious > app/f" } }, { say: "made" });
  const { value } = await laptop.run(`return agents.run({ task: ${JSON.stringify(task)}, on: "any", worktree: true });`);
  assert.equal(server.git("show", `${value.error.match(/refs\/\S+/)[0]}:f`), "precious");
});
