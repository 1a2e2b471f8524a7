// fabric mcp, called by a bare client.
import assert from "node:assert/strict";
import { dirname, join } from "node:path";
import { hold, noProcesses, reached, test } from "./harness/cli.mjs";
import { startClient } from "./harness/mcp.mjs";
import { PIXEL } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

const withDialogs = { capabilities: { elicitation: { form: {} } } };
const withShell = { config: { agents: { runner: "native" }, approvals: { execute: "allow" } } };
const dialog = (client) => client.take("a dialog", ({ method }) => method === "elicitation/create");
const respond = (client, { id }, answer, action = "accept") => client.send({ jsonrpc: "2.0", id, result: { action, content: { answer } } });
const idOf = async (client) => (await client.exec("return (await agents.self()).id;")).text;
const holding = (name) => `{ task: "${script({ tool: "bash", args: { command: hold(name) } }, { say: `${name} is done` })}", tools: ["bash"] }`;

test("there is one tool, whose programs can fetch their own reference", async (world) => {
  const client = await startClient(world);
  const { tools } = (await client.request("tools/list")).result;
  assert.deepEqual(tools.map(({ name }) => name), ["fabric_exec"]);
  assert.ok(tools[0].description.includes("tools.types") && tools[0].description.length <= 2048, "Claude Code cuts longer ones");
  const { text } = await client.exec('return tools.types("mesh");');
  assert.match(text, /interface MeshApi[^]*type MeshEvent[^]*type IdentityKind /);
  assert.doesNotMatch(text, /AgentsApi/);
  assert.match((await client.exec("return tools.types();")).text, /interface PiApi[^]*interface MeshApi/);
  assert.match((await client.exec('return tools.types("mash");')).text, /did you mean `mesh`/);
});

test("an image is a block of its own, and a failure is a tool error", async (world) => {
  put(join(world.project, "dot.png"), Buffer.from(PIXEL.data, "base64"));
  const client = await startClient(world);
  assert.deepEqual((await client.exec('return pi.read("dot.png");')).content[1], PIXEL);
  assert.equal((await client.exec('throw new Error("no");')).isError, true);
  const { result } = await client.request("tools/call", { name: "fabric_exec", arguments: { cod: "1" } });
  assert.match(result.content[0].text, /unknown field `cod`/);
});

test("an approval is a dialog, and only one of its own yeses grants it", async (world) => {
  const client = await startClient(world, withDialogs);
  for (const [answer, action] of [["Deny"], ["Allow once", "decline"], ["Allow once", "cancel"], ["yes"], ["Allow once"], ["Allow for this session"]]) {
    const [called, asked] = [client.exec('return pi.bash("echo x >> runs");'), await dialog(client)];
    assert.match(asked.params.message, /execute access: pi\.bash .*echo x/);
    respond(client, asked, answer, action);
    await called;
  }
  assert.equal(world.file("runs"), "x\nx\n");
  assert.equal((await client.exec('return pi.bash("true");')).isError, false);
});

test("a question is a dialog, which closes when it is answered elsewhere", async (world) => {
  const client = await startClient(world, withDialogs);
  const called = client.exec('return [await workflow.ask({ question: "Name?" }), await workflow.ask({ question: "Go?", choices: ["yes", "no"] })];');
  respond(client, await dialog(client), "Ada");
  const second = await dialog(client);
  assert.deepEqual(second.params.requestedSchema.properties.answer.enum, ["yes", "no"]);
  const [{ id }] = JSON.parse((await world.fabric(["answer", "--json"])).stdout);
  await world.fabric(["answer", id, "no"]);
  assert.deepEqual(JSON.parse((await called).text), ["Ada", "no"]);
  await client.take("the withdrawal", ({ method, params }) => method === "notifications/cancelled" && params.requestId === second.id);
});

test("with nobody to ask, nothing reaches past the project or the session", async (world) => {
  const secret = join(world.root, "outside.txt");
  put(secret, "private words");
  const [client, other] = await Promise.all([startClient(world), startClient(world)]);
  const peer = await idOf(other);
  const listener = (await other.exec('return (await agents.create({ name: "listener", instructions: "Listen.", topics: ["news"], tools: [] })).id;')).text;
  for (const [code, risk] of [
    [`pi.read("${secret}")`, "read"], ['pi.grep("private", "..")', "read"], ['pi.write("new", "x")', "write"], ['agent("hi")', "(write|execute)"],
    [`agents.steer({ id: "${peer}", message: "psst" })`, "agent"], [`agents.followUp({ id: "${peer}", message: "psst" })`, "agent"],
    [`agents.tell({ id: "${listener}", message: "psst" })`, "agent"], ['mesh.publish({ topic: "news", text: "psst" })', "\\w+"],
    [`agent("hi", { tools: ["read"], cwd: "${world.root}" })`, "read"],
  ]) assert.match((await client.exec(`return ${code};`)).text, new RegExp(`needs approval for the ${risk} risk`), code);
  const read = (path) => client.exec(`return agent("${script({ tool: "read", args: { path } }, { say: "$tool" })}", { tools: ["read"] });`);
  assert.match((await read(secret)).text, /needs approval for the read risk/);
  assert.match((await read("README.md")).text, /demo/);
  assert.equal((await other.exec("return 1;")).text, "1");
});

test("another session's text is not given without approval, though a resumed program keeps its own children", async (world) => {
  const [client, other] = await Promise.all([startClient(world), startClient(world)]);
  const { id, subscription } = JSON.parse((await other.exec(`
    const { id } = await agents.run({ task: "private words", tools: [] });
    const actor = await agents.create({ name: "clerk", instructions: "File it.", tools: [] });
    await agents.ask({ id: "clerk", message: script({ status: 400 }) }).catch(() => {});
    return { id, subscription: (await agents.subscribe({ from: actor.id, events: ["run.failed"], delivery: "steer", triggerTurn: false })).id };`)).text);
  const [, output] = (await other.exec('return "private words ".repeat(20_000);')).text.match(/whole output is in (\S+)/);
  for (const code of [
    `agents.wait("${id}")`, `agents.log({ id: "${id}" })`, 'agents.messages("clerk")', 'memory.recall("private")',
    `agents.unsubscribe({ id: "${subscription}" })`, `pi.grep("private", "${dirname(output)}")`,
  ]) assert.match((await client.exec(`return ${code};`)).text, /needs approval/, code);
  assert.doesNotMatch((await client.exec(`return [await agents.status("${id}"), await agents.list({ scope: "project" })];`)).text, /private words/);
  const hasError = async (session) => (await session.exec('return "lastError" in (await agents.actorStatus("clerk"));')).text;
  assert.deepEqual([await hasError(client), await hasError(other)], ["false", "true"]);
  assert.match((await other.exec(`return (await agents.wait("${id}")).task;`)).text, /private words/);
  assert.match((await other.exec(`return pi.grep("private", "${output}");`)).text, /private words/);

  const spawn = 'const { id } = await agents.spawn({ task: "its own", tools: [] });';
  const { id: resume } = await world.run(`${spawn} return 1;`);
  const { result } = await client.request("tools/call", { name: "fabric_exec", arguments: { resume, code: `${spawn} return (await agents.wait(id)).task;` } });
  assert.equal(result.content[0].text, "its own");
});

test("a new server resumes a failed program by the id in its error, and repeats nothing that had finished", async (world) => {
  const first = await startClient(world);
  const failed = await first.exec(`
    const found = await agent("look around", { tools: [] });
    await pi.bash("echo once >> effects.txt");
    await pi.bash("test -e ready");
    return found;`);
  assert.equal(failed.isError, true);
  const [resume] = failed.text.match(/\b[0-9a-f]{32}\b/);
  first.child.kill("SIGKILL");
  await first.exited;

  put(join(world.project, "ready"), "");
  const second = await startClient(world);
  const goOn = async (more) => (await second.request("tools/call", { name: "fabric_exec", arguments: { resume, ...more } })).result;
  assert.match((await goOn()).content[0].text, /^uncertain: pi\.bash `test -e ready`/);
  const result = await goOn({ uncertain: "retry" });
  assert.match(result.content[0].text, /^ack: look around/);
  assert.deepEqual([result.isError, world.file("effects.txt"), world.model.requests.length], [false, "once\n", 1]);
}, withShell);

test("a message comes with the next result, once", async (world) => {
  const client = await startClient(world);
  assert.equal((await world.fabric(["steer", await idOf(client), "look left"])).code, 0);
  assert.match((await client.exec("return 1;")).text, /^1\n\[Fabric\] From .*\nlook left$/);
  assert.equal((await client.exec("return 2;")).text, "2");
});

test("a spawned agent's result comes by itself, unless a program has fetched it", async (world) => {
  const client = await startClient(world);
  const [first, second] = JSON.parse((await client.exec(`return [(await agents.spawn(${holding("first")})).id, (await agents.spawn(${holding("second")})).id];`)).text);
  for (const name of ["first", "second"]) put(join(world.project, `${name}.open`), "");
  await until("both to end", async () => !JSON.parse((await world.fabric(["ps", "--json"])).stdout).some(({ id }) => [first, second].includes(id)));
  const { text } = await client.exec(`await agents.wait({ id: "${first}" }); return 1;`);
  assert.match(text, /second is done/);
  assert.doesNotMatch(text, /first is done/);
}, withShell);

test("a call reports progress; cancelling it stops its agents and keeps the mail", async (world) => {
  const client = await startClient(world);
  const id = await idOf(client);
  const called = client.call(`await phase("digging"); return agents.run(${holding("child")});`, { progressToken: "p" });
  await reached(world, "child");
  await client.take("progress", ({ params }) => params?.progressToken === "p" && /digging · 0 of 1 agents/.test(params.message));
  await world.fabric(["steer", id, "still here"]);
  client.send({ jsonrpc: "2.0", method: "notifications/cancelled", params: { requestId: called.id } });
  let seen = "";
  await until("the agent to stop", async () => (seen += (await client.exec("return (await agents.list())[0].status;")).text).includes("stopped"));
  assert.equal(seen.split("still here").length, 2);
  assert.ok(!client.messages.some((message) => message.id === called.id));
}, withShell);

test("every bad message gets an error, and the server goes on", async (world) => {
  const client = await startClient(world);
  for (const [line, code] of [["nonsense", -32700], ['{"hello":1}', -32600], ["[".repeat(100_000), -32700], [Buffer.from([0xff, 0xfe]), -32700]]) {
    client.child.stdin.write(Buffer.concat([Buffer.from(line), Buffer.from("\n")]));
    assert.equal((await client.take("an error", ({ error }) => error)).error.code, code);
  }
  assert.match((await client.call(`// ${"x".repeat(17 << 20)}`)).error.message, /over 16 MiB/);
  assert.equal((await client.request("no/such")).error.code, -32601);
  assert.equal((await client.request("tools/call", { name: "other" })).error.code, -32602);
  for (const params of [undefined, 7, { name: 7 }, { name: "fabric_exec", arguments: [] }]) assert.ok((await client.request("tools/call", params)).error);
  assert.equal((await client.exec("return 1;")).text, "1");
});

for (const leave of ["EOF", "SIGINT", "SIGTERM", "SIGKILL"]) {
  test(`a client that goes away (${leave}) takes its children with it`, async (world) => {
    const client = await startClient(world);
    client.call(`await agents.spawn(${holding("child")}); await pi.bash("${hold("shell")}");`);
    await Promise.all([reached(world, "child"), reached(world, "shell")]);
    if (leave === "EOF") client.child.stdin.end();
    else client.child.kill(leave);
    await noProcesses(world);
    assert.deepEqual(JSON.parse((await world.fabric(["ps", "--json"])).stdout), []);
  }, withShell);
}

test("in one of Fabric's own agents the server offers nothing", async (world) => {
  const client = await startClient(world, { env: { FABRIC_CHILD: "leaf" } });
  assert.deepEqual((await client.request("tools/list")).result.tools, []);
  assert.equal((await client.call("return 1;")).error.code, -32602);
  assert.deepEqual(JSON.parse((await world.fabric(["ps", "--json"])).stdout), []);
});
