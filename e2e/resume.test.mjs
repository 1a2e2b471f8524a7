// Programs that outlast a failure, a kill or their caller, without paying twice.
import assert from "node:assert/strict";
import { join } from "node:path";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { put, until } from "./harness/world.mjs";

const resume = async (world, ...args) => {
  const { code, stdout } = await world.fabric(["run", "--json", "--resume", ...args]);
  return { code, ...JSON.parse(stdout) };
};

/** Kills the command once `name` is reached, and then opens that gate. */
async function killedAt(world, name, code) {
  const running = world.start(code);
  await reached(world, name);
  running.kill("SIGKILL");
  await noProcesses(world);
  put(join(world.project, `${name}.open`), "");
}

test("only the failed agent and what follows it run again, whatever the order was", async (world) => {
  const first = await world.run(`
    const find = (i: number) => agent("find " + i + " " + script({ sleep: (i * 70) % 300, say: "f" + i, ...(i === 2 && { status: 400, times: 1 }) }));
    const ends = await Promise.allSettled([0, 1, 2, 3, 4, 5].map(async (i) => agent("verify " + (await find(i)) + " " + script({ say: "v" + i }))));
    if (ends.some((end) => end.status === "rejected")) throw new Error("incomplete");
    return ends.map((end: any) => end.value);`);
  assert.deepEqual([first.code, world.model.requests.length], [1, 11]);
  const second = await resume(world, first.id);
  assert.deepEqual([second.code, second.value, second.agents.reused, world.model.requests.length], [0, ["v0", "v1", "v2", "v3", "v4", "v5"], 10, 13]);
});

test("an edited program keeps the results whose requests are unchanged, equal requests included", async (world) => {
  const head = 'const twins = [await agent("same prompt"), await agent("same prompt")];';
  const first = await world.run(`${head} return agent("old ending");`);
  const second = await world.run(`await agent("new opening"); ${head} return agent("new ending");`, "--resume", first.id);
  assert.deepEqual([second.value, second.agents.reused, world.asked("same prompt").length], ["ack: new ending", 2, 2]);
});

test("after a kill, effects are not repeated, and the clock and dice read as before", async (world) => {
  await killedAt(world, "slow", `
    await pi.bash("echo once >> effects.txt");
    const stamp = await agent("stamp of " + Date.now() + " " + Math.random());
    await agent(script({ tool: "bash", args: { command: ${JSON.stringify(hold("slow"))} } }, { say: "ok" }));
    return stamp;`);
  const { code, value } = await resume(world, "last");
  assert.deepEqual([code, world.file("effects.txt"), world.asked("stamp of").length], [0, "once\n", 1]);
  assert.match(value, /^ack: stamp of/);
});

test("a command that was cut off is not repeated unasked", async (world) => {
  await killedAt(world, "cut", `await pi.bash(${JSON.stringify(`echo sent >> mail.txt; ${hold("cut")}`)}); return "finished";`);
  const refused = await resume(world, "last");
  assert.deepEqual([refused.code, world.file("mail.txt")], [1, "sent\n"]);
  assert.match(refused.error, /mail\.txt/);
  const forced = await resume(world, "last", "--retry-uncertain");
  assert.deepEqual([forced.value, world.file("mail.txt")], ["finished", "sent\nsent\n"]);
});

test("a run that met its budget goes on under a larger one", async (world) => {
  const first = await world.run('for (let i = 0; i < 5; i++) await agent("step " + i); return "all five";', "--budget-usd", "0.3");
  assert.deepEqual([first.code, world.model.requests.length], [1, 3]);
  assert.match(first.error, /budget/i);
  const second = await resume(world, first.id, "--budget-usd", "1");
  assert.deepEqual([second.value, world.model.requests.length], ["all five", 5]);
});

test("a detached program waits for a person, who answers from another shell", async (world) => {
  const { id, status } = await world.run('return workflow.ask({ question: "Ship it?", choices: ["ship", "hold"] });', "--detach", "--trust");
  assert.equal(status, "running");
  const [open] = await until("the question", async () => {
    const questions = JSON.parse((await world.fabric(["answer", "--json"])).stdout);
    return questions.length && questions;
  });
  assert.equal(open.question, "Ship it?");
  assert.notEqual((await world.fabric(["answer", open.id, "maybe"])).code, 0);
  assert.equal((await world.fabric(["answer", open.id, "hold"])).code, 0);
  assert.equal(JSON.parse((await world.fabric(["wait", "--json", id])).stdout).value, "hold");
});
