// Every program in the README, the docs and the skills runs to its end under Pi.
import assert from "node:assert/strict";
import { globSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { ownWorld, test } from "./harness/sessions.mjs";
import { checkout, put, script } from "./harness/world.mjs";

/** An MCP server that has the tools which the manual calls. */
const SERVER = `import { createInterface } from "node:readline";
const results = {
  initialize: ({ protocolVersion }) => ({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "manual", version: "1" } }),
  "tools/list": () => ({ tools: ["list-open", "get-page"].map((name) => ({ name, inputSchema: { type: "object" } })) }),
  "tools/call": () => ({ content: [{ type: "text", text: "found" }] }),
};
for await (const line of createInterface({ input: process.stdin })) {
  const { id, method, params } = JSON.parse(line);
  const reply = results[method] ? { result: results[method](params) } : { error: { code: -32601, message: "unknown method" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
}`;

const files = { "README.md": "demo\n", "src/api.ts": "fetchUser(1);\n", "src/lib.rs": "", "package.json": { scripts: { test: "true" } } };
const guidance = [{ models: ["*"], targets: ["participant"], content: script({ fit: true, say: "an answer" }) }];
const strings = { task: "Is the README enough?", tasks: "one\ntwo", models: "mock/a, other/c", executor: "mock/b" };

// The API reference holds declarations, not programs.
for (const page of globSync(["README.md", "docs/*.md", "skills/*/SKILL.md"], { cwd: checkout }).filter((path) => path !== "docs/api.md")) {
  const programs = [...readFileSync(join(checkout, page), "utf8").matchAll(/^```ts\n([^]*?)^```/gm)].map((match) => match[1]);
  if (programs.length === 0) continue;
  test(page, async (t) => {
    const world = await ownWorld(t, { files, config: { guidance, agents: { runner: "native", notifyOnComplete: false } } });
    const server = { command: process.execPath, args: [join(world.root, "server.mjs")] };
    put(server.args[0], SERVER);
    put(join(world.home, ".mcporter/mcporter.json"), { mcpServers: { "issue-db": server, wiki: server } });
    const pi = await world.pi();
    const answerDialogs = async () => {
      const { id, options } = await pi.next(({ method }) => method === "select" || method === "input");
      pi.write({ type: "extension_ui_response", id, value: options?.[0] ?? "yes" });
      return answerDialogs();
    };
    answerDialogs().catch(() => {});
    for (const code of programs) {
      const { isError, text } = await pi.call("fabric_exec", { code, strings });
      assert.ok(!isError, `${code}\n${text}`);
    }
  });
}
