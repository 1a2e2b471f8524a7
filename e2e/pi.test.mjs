// The Pi extension and its host: their life together, what the model is shown, and how notices reach Main.
import assert from "node:assert/strict";
import { appendFileSync, chmodSync, cpSync, existsSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe } from "node:test";
import { openScreen } from "./harness/screen.mjs";
import { PIXEL, eventually, gate, launch, ownWorld, said, start, test, textOf } from "./harness/sessions.mjs";
import { tmux, withoutTerminals } from "./harness/terminals.mjs";
import { put, running, script, until } from "./harness/world.mjs";

const lastRequest = (world) => world.model.requests.at(-1);
const offered = (world) => lastRequest(world).body.tools.map((tool) => tool.function.name).sort();
const notifications = (pi) => pi.events.filter((event) => event.method === "notify").map((event) => event.message).join("\n");
const isDialog = (event) => event.method === "select";
const inProject = (world, name) => existsSync(join(world.project, name));
const addExtension = (world, source) => put(join(world.agentDir, "extensions/other.ts"), `export default function (pi) { ${source} }`);
const RELOAD = 'pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });';
const tool = (name) => `pi.registerTool({ name: "${name}", label: "", description: "Ships it. At length.",
  parameters: { type: "object", properties: { to: { type: "string" } }, required: ["to"] }, execute: async () => ({ content: [{ type: "text", text: "shipped" }] }) });`;

const hosts = (world) => running(world, "pi-host");

async function answer(pi, value, work) {
  const asked = pi.next(isDialog);
  const result = work();
  const { id, title } = await asked;
  pi.write({ type: "extension_ui_response", id, value });
  return { title, ...(await result) };
}

describe("the host", () => {
  test("and its agents outlive /reload, while /new, /fork and a switch back each get the right root", async (t) => {
    const world = await ownWorld(t, { config: { agents: { notifyOnComplete: false } } });
    addExtension(world, RELOAD);
    const pi = await start(world);
    const hold = gate(world);
    const { id } = await pi.agents.spawn({ task: script(hold.step, { say: "kept" }) });
    await hold.reached();
    await pi.command("/again");
    hold.open();
    assert.equal((await pi.agents.wait({ id })).text, "kept");
    assert.deepEqual(offered(world), ["fabric_exec"]);

    const { messages } = await pi.send({ type: "get_fork_messages" });
    const roots = [pi.id];
    for (const command of [{ type: "fork", entryId: messages[1].entryId }, { type: "new_session" }, { type: "switch_session", sessionPath: pi.resume[1] }]) {
      await pi.send(command);
      roots.push((await pi.agents.self()).id);
      assert.deepEqual([hosts(world).length, await pi.agents.peers()], [1, []]);
    }
    assert.deepEqual([new Set(roots).size, roots.at(-1)], [3, pi.id]);
    await pi.quit();
    await until("every process to end", () => world.processes().length === 0);
  });

  test("is restarted when it dies, and the call that it was serving fails and ends its command", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const hold = gate(world);
    const running = pi.exec(`await pi.bash(${JSON.stringify(`echo $$ > pid; ${hold.command}`)})`);
    await hold.reached();
    process.kill(hosts(world)[0], "SIGKILL");
    assert.match((await running).text, /host ended during this call/);
    assert.match(notifications(pi), /died \(killed by SIGKILL\) and has been restarted/);
    assert.equal((await pi.agents.self()).id, pi.id);
    await until("the command to end", () => !world.processes().includes(Number(readFileSync(join(world.project, "pid"), "utf8"))));
  });

  const breakages = {
    missing: [/binary is not in .*nowhere/, (world) => void (world.env.FABRIC_BIN = join(world.root, "nowhere"))],
    "another program": [/did not start \(no such task\)/, (world) => {
      put((world.env.FABRIC_BIN = join(world.root, "fab")), "#!/bin/sh\necho no such task >&2; exit 1\n");
      chmodSync(world.env.FABRIC_BIN, 0o755);
    }],
    "of another version": [/different versions/, (world, extension) => {
      const file = join(extension, "tool.json");
      put(file, { ...JSON.parse(readFileSync(file, "utf8")), protocol: "older" });
    }],
  };
  for (const [name, [cause, breakIt]] of Object.entries(breakages)) {
    test(`whose binary is ${name} gets a message with the fix, and Pi's own tools work`, async (t) => {
      const world = await ownWorld(t, { extension: undefined });
      const extension = join(world.root, "package/pi");
      cpSync(join(process.env.FABRIC_PACKAGE, "pi"), extension, { recursive: true });
      breakIt(world, extension);
      const pi = await launch(world, ["-e", join(extension, "index.ts")]);
      assert.equal((await pi.call("read", { path: "README.md" })).text, "demo\n");
      assert.deepEqual(offered(world), ["bash", "edit", "read", "write"]);
      assert.match(notifications(pi), cause);
      assert.match(await pi.command("/fabric status"), /cargo build --release/);
    });
  }

  test("is not started by a Pi that lacks what it needs, which says to update and keeps its own tools", async (t) => {
    const world = await ownWorld(t, { extension: undefined });
    put(join(world.root, "older.ts"), `import fabric from ${JSON.stringify(join(process.env.FABRIC_PACKAGE, "pi/index.ts"))};
      export default (pi) => fabric({ ...pi, getPendingNamespaces: undefined });`);
    const pi = await launch(world, ["-e", join(world.root, "older.ts")]);
    assert.equal((await pi.call("read", { path: "README.md" })).text, "demo\n");
    assert.deepEqual([offered(world), hosts(world)], [["bash", "edit", "read", "write"], []]);
    assert.match(notifications(pi), /too old.*pi update/);
  });

  test("that keeps dying gives the model Pi's tools back, until the session is resumed", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    for (let deaths = 1; deaths <= 4; deaths++) {
      await pi.command("/fabric status");
      await Promise.all([pi.next((event) => event.notifyType === "warning"), process.kill(hosts(world)[0], "SIGKILL")]);
    }
    assert.match(notifications(pi), /keeps dying/);
    assert.equal((await pi.call("read", { path: "README.md" })).text, "demo\n");
    assert.ok(!offered(world).includes("fabric_exec"));
    await pi.quit();
    await start(world, pi.resume);
    assert.deepEqual(offered(world), ["fabric_exec"]);
  });

  test("reads settings and servers again at /fabric reload, names a broken file, and keeps its agents", async (t) => {
    const world = await ownWorld(t, { config: { agents: { notifyOnComplete: false } } });
    world.env.XDG_CONFIG_HOME = join(world.home, "xdg");
    const declare = (file, name) => put(join(world.home, file), { mcpServers: { [name]: { command: "unused" } } });
    declare(".mcporter/mcporter.jsonc", "old");
    const pi = await start(world);
    const servers = () => pi.evaluate("(await mcp.servers()).map(({ name }) => name)");
    const hold = gate(world);
    const { id } = await pi.agents.spawn({ task: script(hold.step, { say: "kept" }) });
    await hold.reached();
    assert.deepEqual(await servers(), ["old"]);

    const settings = join(world.agentDir, "fabric.json");
    put(settings, { agents: { notifyOnComplete: false }, approvals: { write: "deny" } });
    declare("xdg/mcporter/mcporter.json", "new");
    assert.match(await pi.command("/fabric reload"), /read its settings again/);
    assert.deepEqual(await servers(), ["new"]);
    await assert.rejects(pi.evaluate('pi.write("denied", "")'), /approvals\.write/);
    hold.open();
    assert.equal((await pi.agents.wait({ id })).text, "kept");

    put(settings, "{ broken");
    assert.match(await pi.command("/fabric reload"), /fabric\.json/);
  });

  test("is one, though Fabric is both installed and named with -e", async (t) => {
    const world = await ownWorld(t);
    cpSync(join(process.env.FABRIC_PACKAGE, "pi"), join(world.agentDir, "extensions/fabric"), { recursive: true });
    const pi = await start(world);
    assert.deepEqual([hosts(world).length, notifications(pi)], [1, ""]);
    assert.match(await pi.command("/fabric"), /Full code mode +on/);
  });

  test("serves pi -p, which then exits", async (t) => {
    const world = await ownWorld(t);
    const { code, stdout } = await world.command("pi", ["-e", process.env.FABRIC_PACKAGE, "-p", script({ tool: "fabric_exec", args: { code: "return 6 * 7", display: null } })]);
    assert.deepEqual([code, stdout.trim()], [0, "42"]);
    await until("every process to end", () => world.processes().length === 0);
  });
});

describe("the model", () => {
  test("cannot call a hidden tool, keeps those in keepVisible, and is told of the others in a stable prompt", async (t) => {
    const guidance = [{ models: ["mock/a"], content: "Mind the gap." }, { models: ["other/*"], content: "Not for this model." }];
    const world = await ownWorld(t, { config: { capture: { keepVisible: ["fabric_exec", "shown"] }, guidance } });
    addExtension(world, tool("ship-it") + tool("shown"));
    const pi = await launch(world);
    const blocked = await pi.call("bash", { command: "touch direct" });
    assert.deepEqual([blocked.isError, inProject(world, "direct")], [true, false]);
    assert.equal((await pi.call("ship-it", { to: "x" })).isError, true);
    assert.equal((await pi.call("shown", { to: "x" })).text, "shipped");
    assert.deepEqual(offered(world), ["fabric_exec", "shown"]);
    const prompts = new Set(world.model.requests.map((request) => said(request, "system") + JSON.stringify(request.body.tools)));
    assert.equal(prompts.size, 1);
    const [prompt] = prompts;
    assert.ok(prompt.includes("extensions.ship_it({to: string}): Ships it\n") && prompt.includes("Mind the gap."), prompt);
    assert.ok(!prompt.includes("Not for this model."));
  });

  test("sees an image that a program returns, gets a file with output that was cut, and the result keeps a trace", async (t) => {
    const world = await ownWorld(t, { config: { executor: { maxOutputChars: 1000 } }, files: { "dot.png": Buffer.from(PIXEL.data, "base64") } });
    const pi = await launch(world);
    await pi.exec('return pi.read("dot.png")');
    assert.match(JSON.stringify(lastRequest(world).body), /data:image\/png;base64/);
    const hold = gate(world);
    const running = pi.exec(`phase("count"); for (let i = 0; i < 60; i++) await pi.ls(); await pi.bash(${JSON.stringify(hold.command)}); return "x".repeat(5000) + "😀".slice(0, 1)`);
    const cards = () => pi.events.filter((event) => event.type === "tool_execution_update" && event.toolName === "fabric_exec").map((event) => event.partialResult.details.card);
    await eventually("a card with the running command", () => /count.*… pi\.bash touch/.test(JSON.stringify(cards())));
    hold.open();
    const { text } = await running;
    const file = text.match(/output is in (\S+)/)[1];
    assert.deepEqual([readFileSync(file, "utf8").length, statSync(file).mode & 0o077], [5001, 0]);
    const { details } = (await pi.messages()).findLast((message) => message.role === "toolResult");
    assert.deepEqual([details.callCount, details.calls.length, details.calls.at(-1).ref], [61, 50, "pi.bash"]);
  });

  test("gets an agent's failure as a result, which the card does not tick", async (t) => {
    const pi = await launch(await ownWorld(t, { config: { agents: { runner: "native", notifyOnComplete: false } } }));
    await pi.exec(`const task = script({ status: 400 });
      await agents.run({ name: "good", task: "hi" }); await agents.run({ name: "bad", task }); await agents.wait({ id: (await agents.spawn({ name: "late", task })).id });`);
    const { details, isError } = (await pi.messages()).findLast((message) => message.role === "toolResult");
    const calls = details.card.flatMap(({ text }) => text.match(/^. agents\.\w+/) ?? []);
    assert.deepEqual([isError, calls], [false, ["✓ agents.run", "✗ agents.run", "✓ agents.spawn", "✗ agents.wait"]]);
  });

  test("reaches Pi's own MCP servers, even a slow one, through programs only", async (t) => {
    const world = await ownWorld(t);
    put(join(world.root, "server.mjs"), `import { existsSync } from "node:fs";
      import { createInterface } from "node:readline";
      while (!existsSync(${JSON.stringify(join(world.project, "called"))})) await new Promise((resolve) => setTimeout(resolve, 25));
      const results = {
        initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "echo", version: "1" } }),
        "tools/list": () => ({ tools: [{ name: "say-back", description: "Echoes", inputSchema: { type: "object", properties: { word: { type: "string" } } } }] }),
        "tools/call": ({ arguments: { word } }) => ({ content: [{ type: "text", text: word }], structuredContent: { word }, isError: word === "bad" }),
      };
      for await (const line of createInterface({ input: process.stdin })) {
        const { id, method, params } = JSON.parse(line);
        if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: results[method]?.(params) ?? {} }));
      }`);
    put(join(world.agentDir, "mcp.json"), { mcpServers: { "my-echo": { command: process.execPath, args: [join(world.root, "server.mjs")] } } });
    const pi = await launch(world);
    const [{ text, structuredContent }] = await pi.evaluate('Promise.all([mcp.my_echo.say_back({ word: "hi" }), pi.write("called", "")])');
    assert.deepEqual([text, structuredContent], ["hi", { word: "hi" }]);
    await assert.rejects(pi.evaluate('mcp.call({ server: "my-echo", tool: "say-back", args: { word: "bad" } })'), /bad/);
    assert.deepEqual(await pi.evaluate("mcp.servers()"), [{ name: "my-echo", transport: "stdio" }]);
    assert.deepEqual(offered(world), ["fabric_exec"]);
    assert.match(said(lastRequest(world), "system"), /mcp\.my_echo\.say_back\(\{word\?: string\}\)/);
    assert.match(said(world.model.requests[0], "system"), /gives: my_echo/);
    assert.doesNotMatch(said(lastRequest(world), "system"), /<codemode>/);
    assert.equal(notifications(pi), "");
  });
});

describe("limits", () => {
  test("--tools holds inside programs and for children", async (t) => {
    const world = await ownWorld(t);
    addExtension(world, tool("ship"));
    const pi = await launch(world, ["--tools", "read,fabric_exec"]);
    assert.equal(await pi.evaluate('pi.read("README.md")'), "demo\n");
    await assert.rejects(pi.evaluate('pi.bash("touch ran")'), /`bash` is not among/);
    await assert.rejects(pi.evaluate('extensions.ship({ to: "x" })'), /ship/);
    await assert.rejects(pi.agents.run({ task: "hi", tools: ["bash"] }), /`bash` is not among/);
    assert.equal((await pi.agents.run({ task: script({ say: "$tools" }) })).text, "read");
  });

  test("a --tools without fabric_exec leaves Pi as it is", async (t) => {
    const pi = await launch(await ownWorld(t), ["--tools", "read"]);
    assert.equal((await pi.call("read", { path: "README.md" })).text, "demo\n");
  });

  test("a recursive child's programs and children have only the child's tools", async (t) => {
    const world = await ownWorld(t);
    addExtension(world, tool("ship"));
    const code = `const tries = [pi.read("README.md"), pi.bash("touch ran"), extensions.ship({ to: "x" }), agent("hi", { tools: ["bash"] })];
      return (await Promise.allSettled(tries)).map((each) => each.status).join();`;
    const { text } = await (await launch(world)).agents.run({ recursive: true, tools: ["read"], task: script({ tool: "fabric_exec", args: { code } }) });
    assert.deepEqual([text, inProject(world, "ran")], ["fulfilled,rejected,rejected,rejected", false]);
  });

  test("auto lets a model allow a call, and asks when it does not", async (t) => {
    const world = await ownWorld(t, { config: { approvals: { execute: "auto" } } });
    const pi = await launch(world);
    const judged = (allow) => `return pi.bash("touch ${allow} # " + script({ say: '{"allow":${allow}}' }))`;
    assert.equal((await pi.exec(judged(true))).isError, false);
    assert.equal(pi.events.filter(isDialog).length, 0);
    assert.equal((await answer(pi, "Deny", () => pi.exec(judged(false)))).isError, true);
    assert.deepEqual([inProject(world, "true"), inProject(world, "false")], [true, false]);
  });

  test("a project's fabric.json counts after a yes or --approve, and not after --no-approve", async (t) => {
    const files = { ".pi/fabric.json": { approvals: { execute: "allow" } } };
    const world = await ownWorld(t, { trust: "ask", config: { approvals: { execute: "deny" } }, files });
    const code = 'return pi.bash("true")';
    assert.equal((await (await launch(world, ["--approve"])).exec(code)).isError, false);
    const pi = await launch(world);
    const { title, isError } = await answer(pi, "Trust", () => pi.exec(code));
    assert.deepEqual([title.includes(".pi/fabric.json"), isError], [true, false]);
    assert.equal((await (await launch(world, ["--no-approve"])).exec(code)).isError, true);
  });
});

describe("notices", () => {
  /** Main is held in a program while two spawned agents end. */
  async function busyWithNews(t) {
    const world = await ownWorld(t);
    const pi = await start(world);
    const [children, main] = [gate(world), gate(world)];
    const spawn = (say) => pi.agents.spawn({ task: script(children.step, { say }) });
    const ids = [(await spawn("first news")).id, (await spawn("second news")).id];
    const running = pi.exec(`await pi.bash(${JSON.stringify(main.command)})`);
    running.catch(() => {});
    await main.reached();
    children.open();
    for (const id of ids) await world.fabric(["wait", id]);
    return { world, pi, main, running, ids };
  }
  const noticesOf = async (pi) => (await pi.messages()).filter((message) => message.customType === "fabric").map(textOf);

  test("that gather while Main works are one message in the same run, and do not come again", async (t) => {
    const { world, pi, main, running } = await busyWithNews(t);
    const runs = pi.events.filter((event) => event.type === "agent_settled").length;
    main.open();
    await running;
    await pi.answered("second news");
    const [notice, ...others] = await noticesOf(pi);
    assert.deepEqual([notice.includes("first news"), others], [true, []]);
    assert.equal(pi.events.filter((event) => event.type === "agent_settled").length, runs + 1);
    await pi.kill();
    assert.equal((await noticesOf(await start(world, pi.resume))).length, 1);
  });

  test("survive Escape, and do not restart Main", async (t) => {
    const { pi } = await busyWithNews(t);
    const runs = pi.runs();
    await pi.send({ type: "clear_queue" });
    await pi.send({ type: "abort" });
    await eventually("both notices", async () => /^(?=[^]*first news)(?=[^]*second news)/.test((await noticesOf(pi)).join()));
    assert.deepEqual([(await pi.heard("first news")).length, pi.runs()], [1, runs]);
  });

  test("that a killed Pi had not read reach the resumed session, unless the session file has them", async (t) => {
    const { world, pi, ids } = await busyWithNews(t);
    await pi.kill();
    const parentId = JSON.parse(readFileSync(pi.resume[1], "utf8").trimEnd().split("\n").at(-1)).id;
    const { startedAt } = JSON.parse((await world.fabric(["wait", "--json", ids[0]])).stdout);
    const message = { customType: "fabric", content: "first news", display: true, details: { ids: [`ended:${ids[0]}:${startedAt}`] } };
    appendFileSync(pi.resume[1], `${JSON.stringify({ type: "custom_message", id: "recorded", parentId, timestamp: new Date(), ...message })}\n`);
    const resumed = await launch(world, pi.resume);
    await resumed.answered("second news");
    assert.equal((await resumed.heard("first news")).length, 1);
  });

  test("are not taken by a recursive child", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const code = 'await agents.followUp({ id: "main", message: "for Main only" }); return (await agents.self()).kind';
    const { text, turns } = await pi.agents.run({ recursive: true, task: script({ tool: "fabric_exec", args: { code } }) });
    assert.deepEqual([text, turns], ["agent", 2]);
    await pi.answered("for Main only");
  });

  test("from a steer precede Main's next request, with sender and data", async (t) => {
    const world = await ownWorld(t);
    const pi = await start(world);
    const from = world.model.requests.length;
    await pi.exec('await agents.steer({ id: "main", message: "turn left", data: { at: 7 } })');
    assert.match(said(world.model.requests[from + 1]), /From main Main .*\nturn left\n\nData: \{"at":7\}/);
  });

  test("after a compaction name what is still running, which /fabric stop ends", async (t) => {
    const world = await ownWorld(t, { config: { agents: { notifyOnComplete: false } } });
    put(join(world.agentDir, "settings.json"), { defaultProvider: "mock", defaultModel: "a", compaction: { keepRecentTokens: 1 } });
    const pi = await start(world);
    const hold = gate(world);
    const { id } = await pi.agents.spawn({ name: "digger", task: script(hold.step) });
    await hold.reached();
    // The summary's request has the history in it, and the model plays the last script there.
    for (const say of ["summary", "summary"]) await pi.prompt(script({ say }));
    await pi.send({ type: "compact" });
    await eventually("the reminder", async () => (await noticesOf(pi)).some((text) => text.includes(`digger (${id})`)));
    assert.match(await pi.command("/fabric stpo"), /did you mean `stop`/);
    await pi.command(`/fabric stop ${id.slice(0, 8)}`);
    assert.match(await pi.command("/fabric agents"), /digger +stopped/);
  });
});

test("a narrow terminal shows the live card and a notice as plain text, Escape ends the program, and quitting ends the host", async (t) => {
  const world = await ownWorld(t);
  withoutTerminals(world);
  const { run, screen } = await tmux(world);
  const news = script({ say: "news \x1b[2Jarrives" });
  const code = `phase("digging");\nawait agents.spawn({ task: π.news });\nawait pi.bash("sleep 600 # ${"日本語".repeat(20)}");`;
  const prompt = script({ tool: "fabric_exec", args: { code, strings: { news } } });
  run("new-session", "-d", "-s", "pi", "-x", "40", "-y", "50", "-c", world.project, "pi", "--tui-mode", "regular", "-e", process.env.FABRIC_PACKAGE, prompt);
  const shows = (pattern) => eventually(`${pattern}`, () => pattern.test(screen("pi")));
  await shows(/… pi\.bash sleep 600 # 日本語[^]*digging · 1 of 1 agents done/);
  run("send-keys", "-t", "=pi:", "Escape");
  await shows(/the program was interrupted[^]*news \[2Jarrives/);
  assert.equal(hosts(world).length, 1);
  run("send-keys", "-t", "=pi:", "C-d");
  await until("the host to exit", () => hosts(world).length === 0);
  await shows(/--session/);
});

describe("dialogs in Pi's terminal", () => {
  const enter = (screen, text) => (screen.paste(text), screen.press("Enter"));
  // The prompt is an argument, since Pi draws its editor before it takes what is entered there.
  const runOnScreen = (world, code) => openScreen(world, ["pi", "-e", process.env.FABRIC_PACKAGE, script({ tool: "fabric_exec", args: { code } }, { say: "It gave $tool" })]);

  test("a question without choices takes a text", async (t) => {
    const screen = runOnScreen(await ownWorld(t), 'return workflow.ask("Which name?");');
    await screen.shows(/^ *Which name\? *$/m, /submit/);
    screen.type("Ada L");
    screen.press("Enter");
    await screen.shows(/It gave Ada L/);
  });

  test("an approval is answered in the open dashboard, or in one dialog once that closes", async (t) => {
    const world = await ownWorld(t, { config: { approvals: { write: "ask" } } });
    const hold = gate(world);
    const screen = runOnScreen(world, `await pi.bash(${JSON.stringify(hold.command)}); await pi.write("first", ""); await pi.write("second", "").catch(() => {}); return 7;`);
    await hold.reached();
    enter(screen, "/fabric");
    await screen.shows(/1 Activity/);
    hold.open();
    await screen.shows(/\? Question/, /1 to answer/);
    screen.press("a");
    await screen.shows(/wants write access/, /"first"/, /Allow once/);
    screen.press("Enter");
    await until("the first write", () => inProject(world, "first"));
    await until("the second approval", async () => (await world.fabric(["answer"])).stdout.includes("second"));
    screen.press("C-c");
    await screen.hides(/1 Activity/);
    await screen.shows(/Allow for this session/);
    screen.press("Escape");
    assert.doesNotMatch(await screen.shows(/It gave 7/), /Allow for this session|fabric answer/);
    assert.equal(inProject(world, "second"), false);
    await until("the question to close", async () => (await world.fabric(["answer"])).stdout.trim() === "No question is open.");
  });
});

test("a read gives a long file whole, and one that was cut cannot be written back", async (t) => {
  const world = await ownWorld(t, { config: { executor: { maxNestedResultChars: 400_000 } } });
  const lines = (count, width) => Array.from({ length: count }, (_, i) => `${i} ${"é".repeat(i % width)}\r\n`).join("");
  const files = { many: lines(4000, 3), wide: lines(1500, 200), huge: lines(20_000, 200) };
  for (const [name, text] of Object.entries(files)) put(join(world.project, name), text);
  const pi = await start(world);
  const [part, refusal] = await pi.run(`for (const name of ["many", "wide"]) await pi.write(name + ".copy", await pi.read(name));
    const part = (await pi.read({ path: "many", offset: 11, limit: 2500 })).split("\\n");
    return [[part[0], part[2499], part.at(-1)], await pi.write("huge", await pi.read("huge")).catch((error) => error.message)];`);
  assert.deepEqual(part, ["10 é\r", "2509 é\r", "[1491 more lines in file. Use offset=2511 to continue.]"]);
  assert.match(refusal, /would lose its end/);
  for (const [name, original] of [["many.copy", "many"], ["wide.copy", "wide"], ["huge", "huge"]]) assert.ok(readFileSync(join(world.project, name), "utf8") === files[original], name);
});

test("an edit through Pi's tool leaves a Latin-1 file whole", async (t) => {
  const world = await ownWorld(t);
  const [file, bytes] = [join(world.project, "old.txt"), Buffer.from("café old", "latin1")];
  appendFileSync(file, bytes);
  const { text } = await (await start(world)).exec('await pi.edit({ path: "old.txt", oldText: "old", newText: "new" });');
  assert.match(text, /not UTF-8/);
  assert.deepEqual(readFileSync(file), bytes);
});

for (const ending of ["throw", "return"]) {
  test(`waits that lost a race do not hold up a ${ending}, and Main is told of the agent's end`, async (t) => {
    const world = await ownWorld(t, { config: { agents: { runner: "native" } } });
    const pi = await start(world);
    const hold = { tool: "bash", args: { command: "until [ -e open ]; do sleep 0.05; done" } };
    const { id } = await pi.agents.spawn({ task: script(hold, { say: "the late result" }) });
    const { isError, text } = await pi.exec(`const waits = [agents.wait({ id: "${id}" }), mesh.wait({ topic: "never" }), workflow.ask({ question: "Now?" })];
      ${ending} await Promise.race([...waits, pi.bash("true").then(() => "enough")]);`);
    assert.deepEqual([Boolean(isError), text.includes("enough")], [ending === "throw", true]);
    await until("the question to close", async () => (await world.fabric(["answer", "--json"])).stdout.trim() === "[]");
    put(join(world.project, "open"), "");
    await until("the notice", async () => (await pi.heard("the late result")).length === 1);
  });
}
