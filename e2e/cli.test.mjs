// fabric run: programs from a shell or CI, with no model in the loop but the agents' own.
import assert from "node:assert/strict";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { pipeline } from "node:stream";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { put } from "./harness/world.mjs";

test("runs a file, standard input or -e, and prints only the value", async (world) => {
  const code = 'const who: string = π.who; print("working"); return "hello " + who;';
  put(join(world.root, "my program.ts"), code);
  for (const [args, input] of [[[join(world.root, "my program.ts")]], [["-"], code], [["-e", code]]]) {
    const { code, stdout, stderr } = await world.fabric(["run", "-s", "who=a=b", ...args], { input });
    assert.deepEqual([code, stdout], [0, "hello a=b\n"]);
    assert.match(stderr, /working/);
  }
  assert.equal(world.git("status", "--porcelain", "--ignored"), "");
});

test("reads a program and settings as editors save them", async (world) => {
  put(join(world.root, "saved.ts"), "\uFEFF#!/usr/bin/env -S fabric run\r\nconst n: number = 1;\r\nreturn { n };\r\n");
  put(join(world.agentDir, "fabric.json"), '\uFEFF{\r\n  // mine\r\n  "executor": { "resultFormat": "json", },\r\n}\r\n');
  const { code, stdout } = await world.fabric(["run", join(world.root, "saved.ts")]);
  assert.deepEqual([code, JSON.parse(stdout)], [0, { n: 1 }]);
});

test("a program that throws exits 1 with its line", async (world) => {
  const { code, status, error } = await world.run(`${"\n".repeat(16)}throw new Error("bad" + "luck");`);
  assert.deepEqual([code, status], [1, "failed"]);
  assert.match(error, /badluck/);
  assert.match(error, /\b17\b/);
});

test("a misspelt call or option exits 2, naming it, before anything is spent", async (world) => {
  for (const [line, name] of [['await agents.rnu({ task: "x" });', /rnu/], ['await agent("x", { modle: "mock/b" });', /modle/], ["const broken = ;", /\b2\b/]]) {
    const { code, error } = await world.run(`await agent("paid work");\n${line}`);
    assert.equal(code, 2);
    assert.match(error, name);
  }
  assert.equal(world.model.requests.length, 0);
});

for (const [runner, model] of [["native", "mock/a"], ["native", "other/c"], ["pi", "mock/a"]]) {
  const flags = ["--runner", runner, "--model", model];

  test(`${runner} on ${model}: a fan-out with tools reports what the provider charged`, async (world) => {
    const { code, value, agents, usage } = await world.run(`return parallel([0, 1, 2, 3, 4, 5], (i) =>
      agent(script({ tool: "bash", args: { command: "echo $((" + i + " * 7))" } }, { say: "$tool" }), { label: "times " + i }));`, ...flags);
    assert.deepEqual([code, value.map(Number), agents.total, agents.completed], [0, [0, 7, 14, 21, 28, 35], 6, 6]);
    assert.deepEqual([world.model.requests.length, usage.input, usage.output, usage.cost.toFixed(2)], [12, 1200, 120, "1.32"]);
  });

  for (const signal of ["SIGINT", "SIGKILL"]) {
    test(`${runner} on ${model}: ${signal} leaves no process behind`, async (world) => {
      const running = world.start(`return agent(script({ tool: "bash", args: { command: ${JSON.stringify(hold("busy"))} } }));`, ...flags);
      await reached(world, "busy");
      running.kill(signal);
      await noProcesses(world);
      if (signal === "SIGINT") assert.equal((await running).code, 130);
    });
  }
}

test("waits for a spawned child before it exits, and fails if that child failed unseen", async (world) => {
  const done = await world.run(`await agents.spawn({ task: script({ sleep: 500, tool: "write", args: { path: "late.txt", content: "kept" } }, { say: "ok" }) }); return 1;`);
  assert.deepEqual([done.code, world.file("late.txt")], [0, "kept"]);
  const failed = await world.run(`await agents.spawn({ name: "doomed", task: script({ status: 400 }) }); return 1;`);
  assert.equal(failed.code, 1);
  assert.match(failed.error, /doomed/);
});

test("a failure that the program catches still shows in the totals", async (world) => {
  const { code, agents } = await world.run(`return parallel([200, 400, 200], (status) => agent(script(status > 200 ? { status } : { say: "ok" })).catch(() => null));`);
  assert.deepEqual([code, agents.total, agents.completed, agents.failed], [0, 3, 2, 1]);
});

test("a reply that misses its schema is repaired in the same conversation, a bounded number of times", async (world) => {
  const schema = '{ type: "object", properties: { count: { type: "integer" } }, required: ["count"] }';
  const { value } = await world.run(`return agents.run({ task: "count them " + script({ say: "about three" }), schema: ${schema} });`);
  assert.equal(value.status, "failed");
  assert.equal(world.asked("count them").length, 3);
  assert.ok(world.asked("count them")[1].turns.some((turn) => turn.text === "about three"));
});

test("the native runner waits out a rate limit, and refuses a model that it cannot place", async (world) => {
  const { value } = await world.run(`return agent("be patient " + script({ status: 429, times: 1, retryAfter: 2, say: "through" }));`);
  const [first, second] = world.asked("be patient");
  assert.deepEqual([value, second.at - first.at >= 1900], ["through", true]);
  const { code, error } = await world.run(`return agent("never sent", { model: "mokc/a" });`);
  assert.notEqual(code, 0);
  assert.match(error, /mokc/);
  assert.equal(world.asked("never sent").length, 0);
});

test("a thousand native agents run at once", async (world) => {
  // No request gets to the model until a thousand are waiting.
  const [waiting, models] = [[], join(world.agentDir, "models.json")];
  const pass = (socket) => pipeline(socket, connect(new URL(world.model.url).port, "127.0.0.1"), socket, () => {});
  const barrier = createServer((socket) => waiting.push(socket) === 1000 && waiting.forEach(pass)).unref();
  await once(barrier.listen({ port: 0, host: "127.0.0.1", backlog: 4096 }), "listening");
  put(models, readFileSync(models, "utf8").replace(world.model.url, `http://127.0.0.1:${barrier.address().port}`));
  const { value } = await world.run(`return (await parallel(Array.from({ length: 1000 }, (_, i) => i), (i) =>
    agent(script({ say: "n" + i })))).filter((text, i) => text === "n" + i).length;`, "-c", "agents.maxConcurrent=1000", "-c", "agents.maxPerExecution=1000");
  assert.deepEqual([value, waiting.length], [1000, 1000]);
});

test("a built-in that cannot be interrupted, or a program nested too deep, ends with an error", async (world) => {
  const stuck = await world.run('return Array(2 ** 32 - 1).join("").length;', "-c", "executor.timeoutMs=1000");
  assert.equal(stuck.code, 1);
  const deep = await world.fabric(["run", "-"], { input: `return ${"[".repeat(100_000)}${"]".repeat(100_000)};` });
  assert.equal(deep.code, 2);
  assert.match(deep.stderr, /nest/i);
  await noProcesses(world);
});
