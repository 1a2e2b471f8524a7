// The model that an agent or an actor gets when it names none, and the guidance that follows from it.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "./harness/cli.mjs";
import { put } from "./harness/world.mjs";

const preferSonnet = (world) => put(join(world.home, ".claude/settings.json"), { model: "sonnet" });

for (const [runner, usual, override] of [["pi", "a", "mock/b"], ["claude", "sonnet", "claude/haiku"]]) {
  test(`${runner}: one message's model does not stick to its actor, warm or restarted`, async (world) => {
    preferSonnet(world);
    const { error } = await world.run(`
      const { id } = await agents.create({ name: "clerk", instructions: "File.", runner: "${runner}" });
      const ask = (model?: string) => agents.ask({ id, message: "a letter", model });
      await ask(); await ask("${override}"); await ask(); await ask("${override}");
      await agents.setInstructions({ id, instructions: "File anew." });
      await ask(); await ask("${override}"); await ask();`);
    assert.equal(error, undefined);
    const usedUsual = world.asked("a letter").map(({ model }) => model.split("-").includes(usual));
    assert.deepEqual(usedUsual, [true, false, true, false, true, false, true]);
  });

  test(`${runner}: the model that the runner picks gets its guidance`, async (world) => {
    preferSonnet(world);
    await world.run(`return agent("a task", { runner: "${runner}" });`);
    assert.deepEqual(JSON.stringify(world.asked("a task")[0].body).match(/GUIDE-\w+/g), [`GUIDE-${usual}`]);
  }, { config: { guidance: ["a", "b", "sonnet", "opus"].map((name) => ({ models: [`mock/${name}`, `claude/*-${name}-*`], content: `GUIDE-${name}` })) } });
}

test("a claude/ model selects its runner over the setting, and is refused beside another --runner", async (world) => {
  const code = 'return (await agents.run({ task: "a task" })).runner;';
  assert.equal((await world.run(code, "--model", "claude/haiku")).value, "claude");
  assert.match((await world.run(code, "--model", "claude/haiku", "--runner", "pi")).error, /leave out --runner/);
});

test("a refreshed list of Pi's models has one that was added since the last list", async (world) => {
  const { value } = await world.run(`const keys = async (refresh) => (await agents.models({ runner: "pi", refresh })).map(({ key }) => key);
    const before = await keys(false), path = ${JSON.stringify(join(world.agentDir, "models.json"))};
    const file = JSON.parse(await pi.read(path));
    file.providers.mock.models.push({ id: "added" });
    await pi.write(path, JSON.stringify(file));
    return (await keys(true)).filter((key) => !before.includes(key));`);
  assert.deepEqual(value, ["mock/added"]);
});

test("a project's servers may be in mcporter.jsonc", async (world) => {
  assert.deepEqual((await world.run("return (await mcp.servers()).map(({ name }) => name);")).value, ["wiki"]);
}, { files: { "config/mcporter.jsonc": '// Ours.\n{ "mcpServers": { "wiki": { "command": "wiki" }, } }' } });
