// fabric setup, doctor and completions, with the real clients' own commands.
import assert from "node:assert/strict";
import { copyFileSync, existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { test } from "./harness/cli.mjs";
import { configureCodex } from "./harness/mcp.mjs";
import { put, script } from "./harness/world.mjs";

const read = (path) => readFileSync(path, "utf8");
const readJson = (path) => JSON.parse(read(path));

/** Says whether it changed anything. */
async function setup(world, ...args) {
  const { code, stdout, stderr } = await world.fabric(["setup", "--json", ...args]);
  assert.equal(code, 0, stderr);
  return JSON.parse(stdout).changed;
}

test("setup gives Pi the tool and the skills, and takes them away again", async (world) => {
  const file = join(world.agentDir, "settings.json");
  const before = readJson(file);
  assert.deepEqual([await setup(world, "pi"), await setup(world, "pi")], [true, false]);
  delete world.env.FABRIC_BIN;
  const pi = await world.pi();
  assert.equal(await pi.run(`return (await agent("${script({ say: "hi" })}")).length;`), 2);
  assert.ok((await pi.send({ type: "get_commands" })).commands.some(({ name }) => name === "skill:fabric-council"));
  await pi.quit();
  assert.deepEqual([await setup(world, "pi", "--remove"), await setup(world, "pi", "--remove")], [true, false]);
  assert.deepEqual({ packages: [], ...readJson(file) }, { packages: [], ...before });
  assert.ok(!existsSync(join(world.agentDir, "fabric/package")));
});

test("setup gives Pi no second Fabric", async (world) => {
  await world.command("pi", ["install", process.env.FABRIC_PACKAGE]);
  assert.match((await world.fabric(["setup", "pi"])).stderr, /already has the Fabric in/);
  assert.equal(await setup(world, "pi", "--remove"), false);
});

test("setup changes nothing of Claude Code's but its own, and grants nothing", async (world) => {
  const [settings, state] = [join(world.home, ".claude/settings.json"), join(world.home, ".claude.json")];
  put(settings, '{ "env": {} }');
  await world.command("claude", ["mcp", "add", "-s", "user", "other", "--", "true"]);
  const before = readJson(state).mcpServers;
  assert.deepEqual([await setup(world, "claude"), await setup(world, "claude")], [true, false]);
  const input = `go ${script({ tool: "mcp__fabric__fabric_exec", args: { code: "return 6 * 7;" } }, { say: "$tool" })}`;
  assert.match((await world.command("claude", ["-p", "--permission-mode", "default"], { input })).stdout, /permission/);
  assert.match(JSON.stringify(world.model.requests[0].body), /fabric:fabric-exec/);
  assert.deepEqual([await setup(world, "claude", "--remove"), await setup(world, "claude", "--remove")], [true, false]);
  assert.deepEqual([readJson(state).mcpServers, read(settings)], [before, '{ "env": {} }']);
  assert.ok(!existsSync(join(world.home, ".claude/skills")));
});

test("setup changes nothing of Codex's but its own, and grants nothing", async (world) => {
  const file = configureCodex(world);
  const before = read(file);
  assert.deepEqual([await setup(world, "codex"), await setup(world, "codex")], [true, false]);
  const server = JSON.parse((await world.command("codex", ["mcp", "get", "fabric", "--json"])).stdout);
  assert.equal(server.tool_timeout_sec, 86_400);
  assert.ok(server.transport.env_vars.includes("ANTHROPIC_API_KEY"));
  const prompt = `go ${script({ tool: "fabric_exec", args: { code: "return 6 * 7;" } }, { say: "$tool" })}`;
  assert.match((await world.command("codex", ["exec", "--strict-config", prompt])).stdout, /approval/);
  const request = JSON.stringify(world.model.requests[0].body);
  assert.ok(request.includes("fabric-exec") && !request.includes("fabric-council"));
  assert.deepEqual([await setup(world, "codex", "--remove"), await setup(world, "codex", "--remove")], [true, false]);
  assert.equal(read(file), before);
  assert.ok(!existsSync(join(world.home, ".codex/skills/fabric")));
});

test("setup follows a binary that has moved, and keeps what the user added", async (world) => {
  const [codex, claude, moved] = [configureCodex(world), join(world.home, ".claude.json"), join(world.root, "my tools/fabric")];
  for (const client of ["claude", "codex"]) await setup(world, client);
  writeFileSync(codex, read(codex).replace("86400", "77"));
  writeFileSync(claude, read(claude).replace('"type": "stdio"', '"type": "stdio", "timeout": 77'));
  mkdirSync(dirname(moved));
  copyFileSync(process.env.FABRIC_BIN, moved);
  for (const client of ["claude", "codex"]) assert.equal((await world.command(moved, ["setup", client])).code, 0);
  assert.ok(read(codex).includes(moved) && read(codex).includes("tool_timeout_sec = 77"));
  assert.deepEqual(readJson(claude).mcpServers.fabric, { type: "stdio", timeout: 77, command: moved, args: ["mcp"] });
  assert.match((await world.fabric(["doctor"])).stdout, /problem +client claude .*\n +fix: run `fabric setup claude`/);
});

test("setup leaves alone a file that it cannot parse, and another program's server", async (world) => {
  const files = () => readdirSync(world.home, { recursive: true }).sort();
  for (const [client, path, content, complaint] of [
    ["pi", ".pi/agent/settings.json", "{ oops", /settings\.json cannot be read.*line 1/],
    ["claude", ".claude.json", "{ oops", /\.claude\.json cannot be read.*line 1/],
    ["codex", ".codex/config.toml", "[oops", /config\.toml cannot be read.*line 1/],
    ["claude", ".claude.json", '{ "mcpServers": { "fabric": { "command": "uvx" } } }', /another MCP server/],
    ["codex", ".codex/config.toml", '[mcp_servers.fabric]\ncommand = "uvx"\n', /another MCP server/],
  ]) {
    put(join(world.home, path), content);
    const before = files();
    for (const flags of [[], ["--remove"]]) {
      const { code, stderr } = await world.fabric(["setup", client, ...flags]);
      assert.notEqual(code, 0);
      assert.match(stderr, complaint);
    }
    assert.deepEqual([read(join(world.home, path)), files()], [content, before]);
  }
});

test("setup says so when the client is missing, and writes nothing", async (world) => {
  world.env.PATH = "/nonexistent";
  for (const client of ["pi", "claude", "codex"]) assert.match((await world.fabric(["setup", client])).stderr, /cannot be started.*PATH/);
  assert.deepEqual([".claude", ".codex", ".pi/agent/fabric"].filter((path) => existsSync(join(world.home, path))), []);
});

async function doctor(world, ...flags) {
  const { code, stdout } = await world.fabric(["doctor", "--json", ...flags]);
  const { findings } = JSON.parse(stdout);
  const details = (subject) => findings.filter((finding) => finding.subject === subject).map(({ detail }) => detail);
  return { code, stdout, details, problems: findings.filter(({ verdict }) => verdict === "problem") };
}

test("doctor shows versions, models and where each setting came from, and asks no model", async (world) => {
  const { code, details } = await doctor(world, "-c", "agents.maxDepth=1");
  assert.equal(code, 0);
  assert.match(details("runner pi")[0], /^\d+\.\d+\.\d+; the default/);
  assert.match(details("runner claude")[0], /^\d+\.\d+\.\d+/);
  assert.match(details("models pi")[0], /^\d+: /);
  assert.match(details("models native")[0], /^mock\/a by default/);
  assert.match(details("store")[0], /^SQLite in|^PostgreSQL/);
  assert.deepEqual(details("setting"), [
    `agents.timeoutMs = 5000, from ${world.agentDir}/fabric.json`, `agents.maxConcurrent = 3, from ${world.project}/.pi/fabric.json`, "agents.maxDepth = 1, from -c",
  ]);
  assert.equal(world.model.requests.length, 0);
}, { config: { agents: { maxConcurrent: 2, timeoutMs: 5000 } }, files: { ".pi/fabric.json": '{ "agents": { "maxConcurrent": 3, "maxDepth": 4 } }' } });

test("doctor gives a fix for each problem, and shows no password", async (world) => {
  world.env.PATH = "/nonexistent";
  delete world.env.FABRIC_STORE_URL;
  const url = `postgres://me:hunter2@/db?host=${world.root}/no-server`;
  const { code, stdout, problems } = await doctor(world, "-c", `mesh.url=${url}`);
  assert.equal(code, 1);
  assert.deepEqual(problems.map(({ subject }) => subject), ["trust", "settings", "store", "runner claude", "transport tmux"]);
  assert.ok(problems.every(({ fix }) => fix) && !stdout.includes("hunter2"));
  put(join(world.agentDir, "fabric.json"), "{\n]");
  assert.match((await doctor(world)).problems[0].detail, /fabric\.json, line 2/);
}, { trust: "never", config: { agents: { runner: "claude", transport: "tmux", modle: "x" } }, files: { ".pi/fabric.json": "{}" } });

test("bash completes commands and their values, and no hidden command", async (world) => {
  const { stdout } = await world.fabric(["completions", "bash"]);
  const complete = async (...words) => (await world.command("bash", [], {
    input: `${stdout}\nCOMP_WORDS=(fabric ${words.join(" ")}); COMP_CWORD=${words.length}; _fabric fabric ${words.at(-1)} ${words.at(-2) ?? "fabric"}; echo "\${COMPREPLY[@]}"`,
  })).stdout.trim();
  assert.deepEqual([await complete("doc"), await complete("setup", "c"), await complete("pi-")], ["doctor", "claude codex", ""]);
});

test("doctor names an mcporter.json, or an entry of one, that cannot be read", async (world) => {
  put(join(world.home, ".mcporter/mcporter.json"), "{ oops");
  const { code, problems } = await doctor(world);
  assert.deepEqual([code, problems.map(({ subject }) => subject)], [1, ["mcp", "mcp"]]);
  assert.match(problems[0].detail, /\.mcporter\/mcporter\.json, line 1/);
  assert.match(problems[1].detail, /`typo`.*config\/mcporter\.json.*`command`/);
}, { files: { "config/mcporter.json": '{ "mcpServers": { "typo": { "comand": "x" }, "fine": { "command": "x" } } }' } });
