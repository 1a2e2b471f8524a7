// A project at some multiple of the usual size, and the front ends that run programs in it.
import { ok } from "node:assert";
import { join } from "node:path";
import { startClient } from "../../e2e/harness/mcp.mjs";
import { PRELUDE, checkout, createWorld, put } from "../../e2e/harness/world.mjs";
import { range } from "../lib/figures.mjs";
import { tree } from "../lib/tree.mjs";
import { FILES, PEERS, SERVERS, TOOLS } from "./actions.mjs";

/** @import { World } from "../bench.mjs" */

const config = {
  agents: { runner: "native", maxConcurrent: 200, maxPerExecution: 10_000, notifyOnComplete: false },
  approvals: { read: "allow", write: "allow", execute: "allow", network: "allow", agent: "allow" },
  executor: { timeoutMs: 600_000 },
};

/** Tools that give back their `text`. */
const tools = (count) => `const tools = Array.from({ length: ${count} }, (_, i) => ({ name: "tool" + i, description: "Repeats a text, way " + i }));
const schema = { type: "object", properties: { text: { type: "string" } } };
const echo = ({ text }) => ({ content: [{ type: "text", text }] });`;

const SERVER = `import { createInterface } from "node:readline";
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "echo", version: "1" } }),
  "tools/list": () => ({ tools: tools.map((tool) => ({ ...tool, inputSchema: schema })) }),
  "tools/call": (params) => echo(params.arguments),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: methods[method]?.(params) ?? {} }));
}`;

const EXTENSION = "export default (pi) => tools.forEach((tool) => pi.registerTool({ ...tool, label: tool.name, parameters: schema, execute: async (_, args) => echo(args) }));";

/** @type {(scaled: (usual: number) => number) => Promise<World>} */
export async function createProject(scaled) {
  const world = await createWorld({ extension: checkout, config, files: { ...tree(scaled(FILES)), ".gitignore": "/file.ts\n" } });
  put(join(world.root, "server.mjs"), `${tools("Number(process.argv[2])")}\n${SERVER}`);
  put(join(world.root, "extension.js"), `${tools(scaled(TOOLS))}\n${EXTENSION}`);
  const server = (i) => [`server${i}`, { command: process.execPath, args: [join(world.root, "server.mjs"), i ? 1 : scaled(TOOLS)] }];
  put(join(world.home, ".mcporter/mcporter.json"), { mcpServers: Object.fromEntries(range(scaled(SERVERS), server)) });
  await Promise.all(range(scaled(PEERS), async () => (await startClient(world)).exec("return agents.self();")));
  return world;
}

const checked = (exec) => async (code) => {
  const { text, isError } = await exec(code);
  ok(!isError, text);
  return text.trim();
};

/** @type {Record<string, (world: World) => Promise<{ exec: (code: string) => Promise<string> }>>} */
export const FRONT_ENDS = {
  async pi(world) {
    const pi = await world.pi(["-e", join(world.root, "extension.js")]);
    return { pi, exec: checked(pi.exec) };
  },
  mcp: async (world) => ({ exec: checked((await startClient(world)).exec) }),
  shell: async (world) => ({
    exec: checked(async (code) => {
      const { code: status, stdout, stderr } = await world.fabric(["run", "-c", "executor.resultFormat=json", "-"], { input: PRELUDE + code });
      return { isError: status !== 0, text: status ? stderr.slice(-500) : stdout };
    }),
  }),
};
