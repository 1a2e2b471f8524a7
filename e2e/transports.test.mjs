// Watching and steering an agent in a terminal. tmux and screen are real; LocalTerm and Herdr are stand-ins.
import assert from "node:assert/strict";
import { copyFileSync, mkdirSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { hold, noProcesses, reached, test as cliTest } from "./harness/cli.mjs";
import { herdr, localterm, screen, tmux, withoutTerminals } from "./harness/terminals.mjs";
import { put, script, until } from "./harness/world.mjs";

const test = (name, body) => cliTest(name, (world) => (withoutTerminals(world), body(world)));
const busy = script({ say: "Looking \x1b[2Jaround.", tool: "bash", args: { command: hold("busy") } }, { say: "never steered" });
const run = (request) => `return agents.run(${JSON.stringify(request)});`;
const report = async (running) => JSON.parse((await running).stdout);
const release = (world) => put(join(world.project, "busy.open"), "");

for (const [transport, install] of Object.entries({ tmux, screen, localterm, herdr })) {
  /** Starts an agent, and returns once it is inside a tool call. */
  async function watch(world) {
    const terminal = await install(world);
    const running = world.start(run({ transport, task: busy }));
    await reached(world, "busy");
    assert.equal(terminal.sessions().length, 1);
    return { terminal, running, session: terminal.sessions()[0] };
  }

  test(`${transport} shows the transcript as text, takes steering, and ends with the run`, async (world) => {
    const { terminal, running, session } = await watch(world);
    await until("the transcript", () => /Looking .\[2Jaround\.[^]*bash/.test(terminal.screen(session)));
    terminal.type(session, "turn left; then `stop`");
    await until("the message to be taken", () => terminal.screen(session).includes("> turn left"));
    release(world);
    const { value } = await report(running);
    assert.deepEqual([value.text, value.transport], ["ack: turn left; then `stop`", transport]);
    assert.equal(value.attachCommand, `${terminal.attach} ${session}`);
    await noProcesses(world);
    await until("the session to end", () => terminal.sessions().length === 0);
  });

  test(`closing the ${transport} pane stops the agent`, async (world) => {
    const { terminal, running, session } = await watch(world);
    terminal.close(session);
    assert.equal((await report(running)).value.status, "stopped");
    await noProcesses(world);
  });

  test(`queued spawns have ${transport} panes, which take steering and can be closed`, async (world) => {
    const terminal = await install(world);
    const code = `await agents.spawn({ task: ${JSON.stringify(busy)} });
      const queued = await Promise.all(["a", "b"].map((task) => agents.spawn({ task, transport: "${transport}" })));
      await pi.write("queued.json", JSON.stringify(queued));
      const closed = await agents.wait({ id: queued[1].id });
      await pi.write("closed", closed.status);
      return agents.wait({ id: queued[0].id });`;
    const running = world.start(code, "-c", "agents.maxConcurrent=1");
    const queued = JSON.parse(await until("the handles", () => world.file("queued.json"), 60_000));
    assert.deepEqual(queued.map(({ status }) => status), ["queued", "queued"]);
    const [steered, closed] = queued.map(({ attachCommand }) => attachCommand.split(" ").at(-1));
    await until("the pane", () => terminal.screen(steered).includes("Waiting to start"));
    terminal.type(steered, "turn left");
    await until("the message to be taken", () => terminal.screen(steered).includes("It reads this"));
    terminal.close(closed);
    assert.equal(await until("the end of the closed one", () => world.file("closed")), "stopped");
    release(world);
    const { value } = await report(running);
    assert.match(value.text, /turn left$/);
    assert.equal(value.attachCommand, queued[0].attachCommand);
    await noProcesses(world);
  });

  test(`a killed host leaves no ${transport} session`, async (world) => {
    const { terminal, running } = await watch(world);
    running.kill("SIGKILL");
    await noProcesses(world);
    await until("the session to end", () => terminal.sessions().length === 0);
  });

  test(`${transport} takes odd names and paths as text, and eight agents at once`, async (world) => {
    await install(world);
    const odd = `-t #(touch ran) $(touch ran) 'a' "b" ü.:;`;
    const [cwd, tmp] = [join(world.root, odd), join(world.root, "long".repeat(30))];
    for (const dir of [cwd, tmp]) mkdirSync(dir);
    world.env.TMPDIR = tmp;
    copyFileSync(process.env.FABRIC_BIN, join(cwd, "fabric;"));
    const request = JSON.stringify({ transport, cwd, name: `${odd}\n${"x".repeat(30)}`, task: script({ say: "ok" }) });
    const code = `return Promise.all(Array.from({ length: 8 }, () => agents.run(${request})));`;
    const { value, error } = await report(world.command(join(cwd, "fabric;"), ["run", "--json", "-c", "agents.maxConcurrent=8", "-e", code]));
    assert.deepEqual(value?.map((result) => result.error ?? result.text), Array(8).fill("ok"), error);
    assert.equal(new Set(value.map((result) => result.attachCommand)).size, 8);
    assert.deepEqual([readdirSync(cwd), world.file("ran")], [["fabric;"], undefined]);
    await noProcesses(world);
  });
}

test("auto takes Herdr, LocalTerm, tmux, screen, then process, passing over one that does not answer", async (world) => {
  const chosen = async () => (await world.run(run({ transport: "auto", task: "hello" }))).value.transport;
  assert.equal(await chosen(), "process");
  const installed = {};
  for (const [name, install] of Object.entries({ screen, tmux, localterm, herdr })) {
    installed[name] = await install(world);
    assert.equal(await chosen(), name);
  }
  await installed.herdr.stop();
  await installed.localterm.stop();
  assert.equal(await chosen(), "tmux");
});

test("a transport that is missing or refuses is named, and nothing is spent", async (world) => {
  const failure = async (transport) => {
    const { error, value } = await world.run(run({ transport, task: "hello" }));
    return error ?? value.error;
  };
  for (const transport of ["tmux", "screen", "localterm", "herdr"]) assert.match(await failure(transport), new RegExp(`"${transport}".*"auto"`));
  await (await localterm(world)).stop();
  assert.match(await failure("localterm"), /localterm start/);
  await herdr(world);
  world.env.HERDR_WORKSPACE_ID = "closed";
  assert.match(await failure("herdr"), /workspace not found/);
  assert.equal(world.model.requests.length, 0);
});

test("a tmux server that Fabric started keeps the user's sessions when the host is killed", async (world) => {
  const terminal = await tmux(world);
  const running = world.start(run({ transport: "tmux", task: busy }));
  await reached(world, "busy");
  terminal.run("new-session", "-d", "-s", "mine", "sleep", "600");
  assert.doesNotMatch(terminal.run("show-environment", "-g"), /^FABRIC_(?!BIN|STORE_URL)/m);
  running.kill("SIGKILL");
  await until("only the user's session", () => terminal.sessions().join() === "mine");
});
