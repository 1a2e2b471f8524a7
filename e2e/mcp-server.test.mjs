// fabric mcp, called by the real Claude Code.
import assert from "node:assert/strict";
import { test } from "./harness/cli.mjs";
import { PRELUDE, script } from "./harness/world.mjs";

/** Has Claude Code's model call fabric_exec, and returns the tool result that it saw. */
async function fromClaude(world, code) {
  const servers = JSON.stringify({ mcpServers: { fabric: { command: process.env.FABRIC_BIN, args: ["mcp"] } } });
  const input = `go ${script({ tool: "mcp__fabric__fabric_exec", args: { code: PRELUDE + code, resultFormat: "json" } }, { say: "$tool" })}`;
  return (await world.command("claude", ["-p", "--mcp-config", servers, "--allowedTools", "mcp__fabric"], { input })).stdout;
}

test("Claude Code fans out readers, and a shell sees what its program stored", async (world) => {
  const seen = await fromClaude(world, `
    const reports = await parallel(["x", "y"], (name) => agent(script({ tool: "read", args: { path: "README.md" } }, { say: name + " saw $tool" }), { tools: ["read"] }));
    await mesh.put({ key: "reports", value: reports.length });
    return reports;`);
  assert.match(seen, /x saw demo[^]*y saw demo/);
  assert.equal((await world.run('return (await mesh.get({ key: "reports" })).value;')).value, 2);
});

test("a program gets no shell that the client's user has not granted, directly or through a child", async (world) => {
  assert.match(await fromClaude(world, 'return pi.bash("touch direct");'), /execute/);
  assert.match(await fromClaude(world, 'return agent(script({ tool: "bash", args: { command: "touch by-child" } }), { tools: ["bash"] });'), /execute/);
  assert.deepEqual([world.file("direct"), world.file("by-child")], [undefined, undefined]);
});

test("the user's settings can grant it", async (world) => {
  await fromClaude(world, 'return pi.bash("touch granted");');
  assert.equal(world.file("granted"), "");
}, { config: { approvals: { execute: "allow" } } });
