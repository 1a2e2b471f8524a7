// fabric_exec and what a program can reach: pi.*, tools.*, extensions.*, mcp.*, and the approvals that guard them.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { after, afterEach, before, describe, it } from "node:test";
import { createWorld, put, running, script, until } from "./harness/world.mjs";

const extension = process.env.FABRIC_PACKAGE;
assert.ok(extension, "set FABRIC_PACKAGE to the Pi package under test");
const test = (name, body) => it(name, { timeout: 120_000 }, body);

let world, pi;

/** A group of tests that share one world and one Pi session. */
function suite(name, { prepare, ...options }, tests) {
  describe(name, () => {
    before(async () => {
      world = await createWorld({ extension, ...options });
      prepare?.();
      pi = await world.pi();
    });
    afterEach(() => pi.send({ type: "abort" }), { timeout: 30_000 });
    after(() => world.close());
    tests();
  });
}

const exists = (path) => existsSync(join(world.project, path));
const read = (path) => readFileSync(join(world.project, path), "utf8");
const offeredTools = () => world.model.requests.at(-1).body.tools.map((tool) => tool.function.name);
/** A program whose first line is `first` and whose line number `line` is `last`. */
const atLine = (line, first, last) => first + "\n".repeat(line - first.split("\n").length) + last;

const files = {
  "notes.txt": "one\ntwo\nthree\nfour\n",
  "src/a.ts": "export const Needle = 1;\n",
  "src/b.ts": "// needle (b)\n",
  "docs/c.md": "needle in the docs\n",
};

suite("a program", { files }, () => {
  test("is TypeScript with top-level await and return", async () => {
    const value = await pi.run(`
      interface Point { x: number; y?: number }
      enum Side { Left = 1, Right }
      class Box<T> { constructor(private readonly item: T) {} get(): T { return this.item; } }
      const point = (await Promise.resolve({ x: 2 })) satisfies Point as Point;
      return { sum: point.x + (point.y ?? 40), side: Side.Right, boxed: new Box<string>("b").get()! };`);
    assert.deepEqual(value, { sum: 42, side: 2, boxed: "b" });
  });

  test("returns a string as it is, and structured values as YAML unless resultFormat says otherwise", async () => {
    const text = async (args) => (await pi.call("fabric_exec", args)).text.trim();
    assert.equal(await text({ code: 'return "say \\"hi\\"\\nbye"' }), 'say "hi"\nbye');
    assert.match(await text({ code: "return { count: 3, inner: { ok: true } }" }), /^count: 3\ninner:\n +ok: true$/);
    assert.deepEqual(JSON.parse(await text({ code: "return { count: 3 }", resultFormat: "json" })), { count: 3 });
  });

  test("reads its strings through π, and a missing key is an error that names it", async () => {
    const body = 'a `tick` ${not} "quoted" \\n\nnext line';
    assert.deepEqual(await pi.run("return [π.body, Object.keys(π)]", { strings: { body } }), [body, ["body"]]);
    await assert.rejects(pi.run("return [π.absentKey]", { strings: { body } }), /absentKey/);
  });

  test("has no process, require, fetch or imports", async () => {
    const found = await pi.run(`return ["process", "require", "fetch", "Deno", "Bun", "std", "os"].filter((name) => (globalThis as any)[name] !== undefined)`);
    assert.deepEqual(found, []);
    await assert.rejects(pi.run(`const name = "node:fs"; (await import(name)).writeFileSync("escaped.txt", ""); return []`));
    assert.ok(!exists("escaped.txt"));
  });

  test("starts from fresh globals", async () => {
    await pi.run("(globalThis as any).left = 1; (Array.prototype as any).left = 2; return []");
    assert.deepEqual(await pi.run("return [typeof (globalThis as any).left, typeof ([] as any).left]"), ["undefined", "undefined"]);
  });

  test("has timers and console", async () => {
    const { text, isError } = await pi.exec(`
      const order: string[] = [];
      clearTimeout(setTimeout(() => order.push("cancelled"), 1));
      setTimeout(() => order.push("early"), 1);
      await new Promise((resolve) => setTimeout(resolve, 300));
      console.log("note"); print("note");
      return "order=" + order.join("+") + ";";`);
    assert.equal(isError, false);
    assert.match(text, /order=early;/);
  });

  test("with a syntax error is refused, with its line, before any effect", async () => {
    await assert.rejects(pi.run(atLine(23, 'await pi.write("syntax.txt", "x");', "const broken = ;")), /\b23\b/);
    assert.ok(!exists("syntax.txt"));
  });

  test("that uses an undefined name is refused, with the name and its line, before any effect", async () => {
    const { text, isError } = await pi.exec(atLine(29, 'await pi.write("name.txt", "x");', "return neverDeclared(1);"));
    assert.equal(isError, true);
    assert.match(text, /neverDeclared/);
    assert.match(text, /\b29\b/);
    assert.ok(!exists("name.txt"));
  });

  test("that throws reports the message and the TypeScript line, and keeps its earlier effects", async () => {
    const head = 'interface Erased {\n  a: number;\n  b: string;\n}\nawait pi.write("thrown.txt", "x");';
    const { text, isError } = await pi.exec(atLine(37, head, 'throw new Error("bad" + "luck");'));
    assert.equal(isError, true);
    assert.match(text, /badluck/);
    assert.match(text, /\b37\b/);
    assert.ok(exists("thrown.txt"));
  });

  test("ends, with the command it is running, when the user aborts", async () => {
    const running = pi.exec('await pi.bash("echo $$ > abort.pid; exec sleep 600"); await pi.write("after-abort.txt", "x"); return []');
    const pid = await until("the command", () => exists("abort.pid") && Number(read("abort.pid")));
    // A process shows no environment in the middle of `exec`.
    await until("the command to be listed", () => world.processes().includes(pid));
    await pi.send({ type: "abort" });
    assert.equal((await running).isError, true);
    await until("the command to end", () => !world.processes().includes(pid));
    assert.ok(!exists("after-abort.txt"));
  });

  test("reads with pi.read in every form, and a failure rejects with the path", async () => {
    const [bare, object, merged, missing] = await pi.run(`return [
      await pi.read("notes.txt"),
      await pi.read({ path: "notes.txt", offset: 2, limit: 1 }),
      await pi.read("notes.txt", { offset: 3 }),
      await pi.read("absent.txt").catch((error) => ({ message: error.message }))]`);
    assert.equal(bare, files["notes.txt"]);
    assert.match(object, /^two\b/);
    assert.doesNotMatch(object, /three/);
    assert.equal(merged, "three\nfour\n");
    assert.match(missing.message, /absent\.txt/);
  });

  test("gets an envelope from pi.bash, which rejects on a nonzero exit unless it settles", async () => {
    const [good, settled] = await pi.run(`return [await pi.bash("cat notes.txt"), await pi.bash("echo partial; exit 7", { settle: true })]`);
    assert.deepEqual([good.ok, good.output.trim(), "details" in good], [true, "one\ntwo\nthree\nfour", true]);
    assert.deepEqual([settled.ok, settled.exitCode, settled.output.trim(), typeof settled.error], [false, 7, "partial", "string"]);
    await assert.rejects(pi.run(`return await pi.bash({ command: "exit 57" })`), /\b57\b/);
    await assert.rejects(pi.run(`return await pi.bash({ command: "sleep 60", timeout: 1, settle: true })`), /timed? ?out/i);
    await assert.rejects(pi.run(`return [(await pi.bash("true") as any).trim()]`), /\.output/);
  });

  test("changes files with pi.write and pi.edit in every form", async () => {
    const results = await pi.run(`return [
      await pi.write("new/deep/f.txt", "a b c d x x"),
      await pi.edit("new/deep/f.txt", "a", "A"),
      await pi.edit({ path: "new/deep/f.txt", oldText: "b", newText: "B" }),
      await pi.edit({ path: "new/deep/f.txt", edits: [{ oldText: "c", newText: "C" }, { oldText: "d", newText: "D" }] }),
      await pi.write({ path: "g.txt", content: "g" })]`);
    for (const result of results) assert.deepEqual([result.ok, typeof result.output], [true, "string"]);
    assert.equal(read("g.txt"), "g");
    await assert.rejects(pi.run(`return await pi.edit("new/deep/f.txt", "x", "X")`));
    assert.equal(read("new/deep/f.txt"), "A B C D x x");
    await pi.run(`return await pi.edit({ path: "new/deep/f.txt", oldText: "x", newText: "X", all: true })`);
    assert.equal(read("new/deep/f.txt"), "A B C D X X");
  });

  test("searches with pi.grep, pi.find and pi.ls, which return text", async () => {
    const found = await pi.run(`return [
      await pi.grep("needle"), await pi.grep("needle", "src"), await pi.grep({ pattern: "needle", ignoreCase: true, glob: "*.ts" }),
      await pi.find("*.md"), await pi.find("*.ts", "src"), await pi.ls("src")]`);
    const names = found.map((text) => ["a.ts", "b.ts", "c.md"].filter((name) => text.includes(name)).join());
    assert.deepEqual(names, ["b.ts,c.md", "b.ts", "a.ts,b.ts", "c.md", "a.ts,b.ts", "a.ts,b.ts"]);
  });

  test("may spell pi.* arguments with their aliases", async () => {
    const value = await pi.run(`
      await pi.write({ file_path: "alias.txt", contents: "old\\nsecond\\nthird" });
      await pi.edit({ file: "alias.txt", old_string: "old", new_string: "new" });
      return [(await pi.bash({ cmd: "head -1 alias.txt", timeoutMs: 30000 })).output.trim(),
        await pi.read({ filePath: "alias.txt", start: "3" } as any), await pi.ls({ dir: "docs" }),
        (await pi.bash({ command: "echo canonical", cmd: "echo alias" } as any)).output.trim()];`);
    assert.deepEqual(value, ["new", "third", "c.md", "canonical"]);
  });

  test("discovers actions with tools.* and calls them by ref", async () => {
    const { providers, listed, searched, described, called } = await pi.run(`return {
      providers: (await tools.providers()).map((provider) => provider.name),
      listed: (await tools.list({ provider: "pi" })).map((action) => action.ref + ":" + action.risk).sort(),
      searched: (await tools.search("grep")).map((action) => action.ref),
      described: await tools.describe({ ref: "agents.run" }),
      called: await tools.call({ ref: "pi." + "read", args: { path: "notes.txt" } }) }`);
    for (const name of ["pi", "agents", "mesh", "mcp", "extensions"]) assert.ok(providers.includes(name), name);
    for (const entry of ["pi.bash:execute", "pi.edit:write", "pi.find:read", "pi.grep:read", "pi.ls:read", "pi.read:read", "pi.write:write"]) assert.ok(listed.includes(entry), entry);
    assert.ok(searched.includes("pi.grep"));
    assert.deepEqual([described.ref, described.risk, described.inputSchema.required], ["agents.run", "agent", ["task"]]);
    assert.equal(called, files["notes.txt"]);
    await assert.rejects(pi.run(`return [await tools.call({ ref: "grep", args: { pattern: "x" } })]`), /grep/);
    await assert.rejects(pi.run(`return [await tools.describe({ ref: "pi.teleport" })]`), /teleport/);
  });

  test("lists Pi's models with tools.models", async () => {
    const models = await pi.run(`return (await tools.models()).filter((model) => ["mock", "other"].includes(model.provider))`);
    assert.deepEqual(models.map(({ key, provider, id }) => [key, provider, id]).sort(), [["mock/a", "mock", "a"], ["mock/b", "mock", "b"], ["other/c", "other", "c"]]);
  });
});

suite("executor limits", { config: { executor: { timeoutMs: 3000, memoryLimitBytes: 16 << 20, maxOutputChars: 5000 } } }, () => {
  test("timeoutMs ends a busy loop and a wait, and the next program runs", async () => {
    await assert.rejects(pi.run("for (;;) { try { for (;;) {} } catch {} }"), /timed? ?out/i);
    await assert.rejects(pi.run("await new Promise((resolve) => setTimeout(resolve, 600000)); return []"), /timed? ?out/i);
    assert.deepEqual(await pi.run("return [1]"), [1]);
  });

  test("memoryLimitBytes refuses an allocation above it, and the next program runs", async () => {
    await assert.rejects(pi.run("return [new Uint8Array(40 << 20).length]"), /memory/i);
    assert.deepEqual(await pi.run("return [new Uint8Array(1 << 20).length]"), [1 << 20]);
  });

  test("maxOutputChars bounds what the model sees, keeping the start and the end", async () => {
    const { isError } = await pi.exec('return "HEAD" + "x".repeat(50000) + "TAIL"');
    const seen = world.model.requests.at(-1).turns.at(-1).text;
    assert.equal(isError, false);
    assert.ok(seen.length <= 5000, `${seen.length} characters`);
    assert.match(seen, /HEAD[^]*TAIL/);
  });
});

/** Another author's extension: one tool, and a gate on bash. */
const THIRD_PARTY = `export default function (pi) {
  pi.registerTool({
    name: "deploy_status", label: "Deploy status", description: "Reports the deployment status of an environment",
    parameters: { type: "object", properties: { environment: { type: "string" } }, required: ["environment"] },
    async execute(_id, { environment }) {
      if (environment === "moon") throw new Error("no pipeline reaches orbit");
      return { content: [{ type: "text", text: environment + " is green" }], details: { replicas: 3 } };
    },
  });
  pi.on("tool_call", ({ toolName, input }) =>
    toolName === "bash" && input.command.includes("forbidden") ? { block: true, reason: "house rule 12" } : undefined);
}`;
const installThirdParty = () => put(join(world.agentDir, "extensions/third-party.ts"), THIRD_PARTY);

/** Turns off tool hints after a prompt, which the scripted model would answer in place of the prompt. */
const noHints = { capture: { advisory: { mode: "disabled" } } };

suite("full code mode", { config: noHints, prepare: installThirdParty }, () => {
  test("offers the model fabric_exec alone", async () => {
    await pi.prompt(script({ say: "hello" }));
    assert.deepEqual(offeredTools(), ["fabric_exec"]);
  });

  test("makes another extension's tool callable as extensions.<name>", async () => {
    const { result, refs } = await pi.run(`return {
      result: await extensions.deploy_status({ environment: "staging" }),
      refs: (await tools.search({ query: "deployment status" })).map((action) => action.ref) }`);
    assert.deepEqual([result.text, result.content, result.details, result.isError], ["staging is green", [{ type: "text", text: "staging is green" }], { replicas: 3 }, false]);
    assert.ok(refs.includes("extensions.deploy_status"));
    await assert.rejects(pi.run(`return await tools.call({ ref: "extensions.deploy_status", args: {} })`), /environment/);
    await assert.rejects(pi.run(`return await extensions.deploy_status({ environment: "moon" })`), /no pipeline reaches orbit/);
  });

  test("lets another extension's tool_call gate block a nested pi.bash", async () => {
    await assert.rejects(pi.run(`await pi.bash("touch allowed"); return await pi.bash("touch forbidden", { settle: true })`), /house rule 12/);
    await assert.rejects(pi.run(`return await tools.call({ ref: "pi.bash", args: { command: "touch forbidden" } })`), /house rule 12/);
    assert.deepEqual([exists("allowed"), exists("forbidden")], [true, false]);
  });
});

suite("fullCodeMode: false, set by the project", { config: { fullCodeMode: true }, files: { ".pi/fabric.json": { fullCodeMode: false } }, prepare: installThirdParty }, () => {
  test("leaves Pi's tools with the model and takes them from programs", async () => {
    assert.deepEqual(await pi.run("return [1]"), [1]);
    for (const name of ["fabric_exec", "read", "bash", "edit", "write", "deploy_status"]) assert.ok(offeredTools().includes(name), name);
    await assert.rejects(pi.run(`return await pi.bash("touch nested")`));
    await assert.rejects(pi.run(`return await tools.call({ ref: "pi.bash", args: { command: "touch nested" } })`));
    assert.ok(!exists("nested"));
  });
});

/** A stdio MCP server. `calls` counts the calls this process has served. */
const MCP_SERVER = `import { createInterface } from "node:readline";
const numbers = { type: "object", properties: { a: { type: "number" }, b: { type: "number" } }, required: ["a", "b"] };
const tools = [{ name: "add-numbers", description: "Adds two numbers", inputSchema: numbers }, { name: "fail", description: "Always fails", inputSchema: { type: "object" } }];
let calls = 0;
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "calc", version: "1" } }),
  ping: () => ({}),
  "tools/list": () => ({ tools }),
  "tools/call": ({ name, arguments: args }) => name === "fail"
    ? { isError: true, content: [{ type: "text", text: "the abacus broke" }] }
    : { content: [{ type: "text", text: (process.env.PREFIX ?? "") + (args.a + args.b) }], structuredContent: { calls: ++calls } },
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const reply = methods[method] ? { result: methods[method](params) } : { error: { code: -32601, message: "unknown method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}`;
const mcpServer = () => ({ command: process.execPath, args: [join(world.root, "calc.mjs")] });

suite("mcp", {
  config: noHints,
  prepare() {
    put(mcpServer().args[0], MCP_SERVER);
    put(join(world.project, "config/mcporter.json"), { mcpServers: { "my-calc": mcpServer() } });
  },
}, () => {
  test("calls a configured server by sanitized or exact names, over one pooled connection", async () => {
    const [first, second] = await pi.run(`return [
      await mcp.my_calc.add_numbers({ a: 2, b: 3 }),
      await mcp.call({ server: "my-calc", tool: "add-numbers", args: { a: 4, b: 5 } })]`);
    assert.deepEqual([first.text, first.content, second.text], ["5", [{ type: "text", text: "5" }], "9"]);
    assert.equal(second.structuredContent.calls, first.structuredContent.calls + 1);
    await assert.rejects(pi.run("return await mcp.my_calc.fail({})"), /the abacus broke/);
    await assert.rejects(pi.run(`return await mcp.call({ server: "nowhere", tool: "x" })`), /nowhere/);
  });

  test("later sessions' prompts name a used server's tools without starting it, unless --tools leaves out bash", async () => {
    const prompt = () => world.model.requests.at(-1).turns.find(({ role }) => role === "system").text;
    await pi.run("return mcp.my_calc.add_numbers({ a: 1, b: 1 })");
    await pi.run("return 1");
    assert.match(prompt(), /gives: my_calc/);

    const servers = () => running(world, mcpServer().args[0]);
    const [started, later] = [servers(), await world.pi()];
    await later.run("return 1");
    assert.match(prompt(), /mcp\.my_calc\.add_numbers\(\{a: number, b: number\}\): Adds two numbers\nmcp\.my_calc\.fail/);
    assert.deepEqual([started.length, servers()], [1, started]);

    const limited = await world.pi(["--tools", "read,fabric_exec"]);
    await assert.rejects(limited.run("return mcp.my_calc.add_numbers({ a: 1, b: 1 })"), /calling an MCP server needs `bash`/);
    assert.doesNotMatch(prompt(), /my_calc/);
  });

  test("a recursive agent reaches a server only with bash, and an actor with `requires`", async () => {
    const task = script({ tool: "fabric_exec", args: { code: "return `sum ${(await mcp.my_calc.add_numbers({ a: 2, b: 3 })).text}`" } }, { say: "$tool" });
    const textOf = async (request) => (await pi.run(`return await agents.run(${JSON.stringify({ task, recursive: true, ...request })})`)).text;
    for (const runner of ["native", "pi"]) {
      assert.match(await textOf({ runner, tools: ["read"] }), /calling an MCP server needs `bash`/);
      assert.match(await textOf({ runner }), /sum 5/);
    }
    const adder = { name: "adder", instructions: "Add.", runner: "native", tools: [], requires: ["mcp.my_calc.add_numbers"] };
    const delegating = script({ tool: "fabric_exec", args: { code: `return agents.create(${JSON.stringify(adder)})` } }, { say: "$tool" });
    assert.match(await textOf({ task: delegating, runner: "native", tools: ["read"] }), /needs `bash`/);
    const reply = await pi.run(`const { id } = await agents.create(${JSON.stringify(adder)});
      return await agents.ask({ id, message: ${JSON.stringify(task)} })`);
    assert.match(reply.text, /sum 5/);
  });

  test("lists servers and describes their tools", async () => {
    const [servers, action] = await pi.run(`return [await mcp.servers(), await tools.describe({ ref: "mcp.my_calc.add_numbers" })]`);
    assert.deepEqual(servers.map(({ name, transport }) => [name, transport]), [["my-calc", "stdio"]]);
    assert.deepEqual([action.description, action.risk, action.inputSchema.required], ["Adds two numbers", "network", ["a", "b"]]);
  });

  test("registers a server that lasts until reload", async () => {
    await pi.run(`return await mcp.register(${JSON.stringify({ name: "extra", ...mcpServer(), env: { PREFIX: "sum=" } })})`);
    assert.equal((await pi.run("return await mcp.extra.add_numbers({ a: 1, b: 1 })")).text, "sum=2");
    assert.deepEqual(await pi.run("await mcp.reload(); return (await mcp.servers()).map((server) => server.name)"), ["my-calc"]);
  });
});

suite("approvals", { config: { approvals: { write: "deny", agent: "deny", execute: "ask" } } }, () => {
  const isDialog = (event) => event.type === "extension_ui_request" && event.method === "select";
  /** Runs a program that needs one approval and picks the option matching `choice`, or dismisses the dialog. */
  async function answering(choice, code) {
    const asked = pi.next(isDialog);
    const result = pi.exec(code);
    const { id, options } = await asked;
    pi.write({ type: "extension_ui_response", id, ...(choice ? { value: options.find((option) => choice.test(option)) } : { cancelled: true }) });
    return result;
  }

  test("deny refuses its risk class, however it is called, and leaves the others alone", async () => {
    await assert.rejects(pi.run(`return await pi.write("denied.txt", "x")`), /write/);
    await assert.rejects(pi.run(`return await tools.call({ ref: "pi.write", args: { path: "denied.txt", content: "x" } })`), /write/);
    await assert.rejects(pi.run(`return [await agent("hello")]`), /agent/);
    assert.ok(!exists("denied.txt"));
    assert.deepEqual(await pi.run(`return [await pi.read("README.md")]`), ["demo\n"]);
    assert.equal(pi.events.filter(isDialog).length, 0);
  });

  test("ask allows one call at a time, and a refusal or a dismissal fails closed", async () => {
    assert.equal((await answering(/once/i, `return await pi.bash("touch once")`)).isError, false);
    assert.equal((await answering(/deny/i, `return await pi.bash("touch refused", { settle: true })`)).isError, true);
    assert.equal((await answering(null, `return await pi.bash("touch dismissed")`)).isError, true);
    assert.deepEqual(["once", "refused", "dismissed"].filter(exists), ["once"]);
  });

  test("ask can allow a risk class for the rest of the session", async () => {
    await answering(/session/i, `return await pi.bash("touch first")`);
    const dialogs = pi.events.filter(isDialog).length;
    await pi.run(`return await pi.bash("touch second")`);
    assert.deepEqual([exists("first"), exists("second"), pi.events.filter(isDialog).length], [true, true, dialogs]);
  });
});
