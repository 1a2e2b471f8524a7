// Detached programs and questions to a person.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readFileSync, readdirSync, readlinkSync, rmdirSync } from "node:fs";
import { command, holdStep, listed, open, reached, test } from "./harness/cli.mjs";
import { eventually, gate, launch, ownWorld, test as sessionTest } from "./harness/sessions.mjs";
import { running, script, until } from "./harness/world.mjs";

const question = (world) => until("an open question", async () => (await command(world, "answer")).value[0]);
const residents = (world) => running(world, "__resident");

async function killResidents(world, signal = "SIGKILL") {
  for (const pid of residents(world)) process.kill(pid, signal);
  await until("every process to end", () => world.processes().length === 0);
}

test("a detached program is checked first, then listed, logged and waited for, and its host exits", async (world) => {
  assert.equal((await world.run("await agents.rnu();", "--detach")).code, 2);
  const { stdout } = await world.fabric(["run", "--detach", "-s", "who=you", "-e", 'print("began"); await workflow.ask("Go?"); return { said: await agent("hi " + π.who) };']);
  const id = stdout.trim();
  assert.equal((await listed(world, (member) => member.id === id)).runner, "program");
  await command(world, "answer", (await question(world)).id, "any", "text");
  const { code, value } = await command(world, "wait", id);
  assert.deepEqual([code, value.value, value.agents.completed, value.usage.input], [0, { said: "ack: hi you" }, 1, 100]);
  assert.match((await world.fabric(["log", id])).stdout, /began[^]*ack: hi you[^]*completed/);
  await until("the resident host to exit", () => world.processes().length === 0, 30_000);
});

test("stop ends a detached program with its agents, and it can be resumed", async (world) => {
  const { id } = await world.run(`await agent("paid once"); return agent(script(${holdStep("gate")}, { say: "finished" }), { label: "held" });`, "--detach");
  await reached(world, "gate");
  assert.equal((await world.fabric(["run", "--resume", id, "--detach"])).code, 2, "it is still running");
  assert.equal((await command(world, "stop", id)).code, 0);
  assert.deepEqual([(await command(world, "wait", id)).value.status, (await command(world, "ps")).value], ["stopped", []]);
  open(world, "gate");
  assert.equal((await world.fabric(["run", "--resume", id, "--detach"])).stdout, `${id}\n`);
  assert.deepEqual([(await command(world, "wait", id)).value.value, world.asked("paid once").length], ["finished", 1]);
});

for (const signal of ["SIGKILL", "SIGTERM"]) {
  test(`after ${signal} the next host resumes a detached program, with its settings and its open question`, async (world) => {
    const code = `await agent("paid once"); const answer = await workflow.ask({ question: "Which?", choices: ["Red", "Blue"] });
      return [answer, await pi.bash("true").catch((error) => error.code)];`;
    const { id } = await world.run(code, "--detach", "-c", "approvals.execute=deny");
    const asked = await question(world);
    await killResidents(world, signal);
    assert.equal((await question(world)).id, asked.id);
    assert.equal((await command(world, "answer", asked.id, "blue")).value.answer, "Blue");
    assert.equal((await command(world, "answer", asked.id, "red")).code, 1, "the first answer wins");
    const { value } = await command(world, "wait", id);
    assert.deepEqual([value.value, value.agents.reused, world.asked("paid once").length], [["Blue", "denied"], 1, 1]);
  });
}

test("a secret stays out of a question", async (world) => {
  world.env.API_TOKEN = "secret-value";
  await world.run('return workflow.ask(`Use ${(await pi.bash("printf $API_TOKEN")).output}?`);', "--detach");
  assert.equal((await question(world)).question, "Use [redacted]?");
});

test("stopping a detached program whose host died ends it for good", async (world) => {
  const { id } = await world.run('return workflow.ask("Ever?");', "--detach");
  await question(world);
  await killResidents(world);
  assert.equal((await command(world, "stop", id)).code, 0);
  assert.deepEqual([(await command(world, "wait", id)).code, residents(world)], [1, []]);
});

test("a question times out, and a command without a terminal says how to answer", async (world) => {
  const running = world.start('return [await workflow.ask({ question: "Soon?", timeoutMs: 1 }).catch((error) => error.code), await workflow.ask("Name?")];');
  const { id } = await until("the second question", async () => (await command(world, "answer")).value.find((each) => each.question === "Name?"));
  await command(world, "answer", id, "Fabric");
  const { stdout, stderr } = await running;
  assert.deepEqual([JSON.parse(stdout).value, (await command(world, "answer")).value], [["timeout", "Fabric"], []]);
  assert.match(stderr, new RegExp(`fabric answer ${id}`));
});

sessionTest("a program detached from Pi asks there before it uses the shell, and its end reaches Main", async (t) => {
  const world = await ownWorld(t);
  const pi = await launch(world);
  const dialog = () => pi.next(({ method }) => method === "select" || method === "input");
  const approval = dialog();
  const { status } = await pi.run('const { output } = await pi.bash("echo from the shell"); return output.trim() + " " + (await workflow.ask("And?"));', { detach: true });
  assert.equal(status, "running");
  assert.match((await approval).title, /execute.*from the shell/);
  const typed = dialog();
  pi.write({ type: "extension_ui_response", id: (await approval).id, value: "Allow once" });
  pi.write({ type: "extension_ui_response", id: (await typed).id, value: "and a person" });
  await pi.answered("from the shell and a person");
});

test("a resident host goes on when its starter is killed before it has answered", async (world) => {
  const code = 'await pi.bash("sleep 1"); await pi.write("done", "yes");';
  const starter = spawn(process.env.FABRIC_BIN, ["run", "--detach", "-e", code], { cwd: world.project, env: world.env, stdio: "ignore" });
  const read = (path, how = readFileSync) => { try { return how(`/proc/${path}`, "utf8"); } catch { return ""; } };
  const ended = once(starter, "exit");
  const children = () => read(`${starter.pid}/task/${starter.pid}/children`).match(/\d+/g) ?? world.processes();
  let resident;
  // It spins, since the host answers within milliseconds.
  for (const deadline = Date.now() + 30_000; !resident; assert.ok(Date.now() < deadline, "no resident host started")) {
    resident = Number(children().find((pid) => read(`${pid}/cmdline`).includes("__resident")));
  }
  process.kill(resident, "SIGSTOP");
  const input = read(`${resident}/fd/0`, readlinkSync);
  await until("its whole input", () => [...read(`${starter.pid}/fd`, readdirSync)].every((fd) => read(`${starter.pid}/fd/${fd}`, readlinkSync) !== input));
  starter.kill("SIGKILL");
  await ended;
  process.kill(resident, "SIGCONT");
  assert.equal(await until("the program's end", () => world.file("done")), "yes");
});

sessionTest("a durable agent's status has its text so far", async (t) => {
  const world = await ownWorld(t, { config: { agents: { runner: "native", notifyOnComplete: false } } });
  const [pi, hold] = [await launch(world), gate(world)];
  const { id } = await pi.agents.spawn({ residency: "durable", task: script({ ...hold.step, say: "halfway" }, { say: "done" }) });
  await hold.reached();
  await eventually("its text", async () => (await pi.agents.status({ id })).text === "halfway");
  hold.open();
  assert.equal((await pi.agents.wait({ id })).text, "done");
});

test("a late answer does not answer the next question or approval of the same wording", async (world) => {
  await world.run('for (const _ of [1, 2]) { await workflow.ask("Go on?"); await pi.bash("true"); }', "--detach", "-c", "approvals.execute=ask");
  const ids = new Set();
  for (let i = 0; i < 4; i++) {
    const { id, choices } = await question(world);
    assert.equal((await command(world, "answer", id, choices[0] ?? "yes")).code, 0);
    ids.add(id);
  }
  assert.equal(ids.size, 4);
});

test("a detached program whose host and directory are gone ends, and takes its question along", async (world) => {
  const cwd = `${world.project}/part`;
  mkdirSync(cwd);
  const id = (await world.fabric(["run", "--detach", "-e", 'return workflow.ask("Ever?");'], { cwd })).stdout.trim();
  await question(world);
  await killResidents(world);
  rmdirSync(cwd);
  assert.deepEqual([(await command(world, "wait", id)).value.status, (await command(world, "answer")).value], ["failed", []]);
}, { env: { FABRIC_STORE_URL: "" } });
