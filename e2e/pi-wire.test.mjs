// The extension's side of the wire, in the real Pi. The test plays the host.
import assert from "node:assert/strict";
import { once } from "node:events";
import { chmodSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { launch, ownWorld, test, textOf } from "./harness/sessions.mjs";
import { put, script, until } from "./harness/world.mjs";

/** `hook` answers Pi at a hooked event. `requests` collects what the extension has sent. */
async function playHost(t, hook) {
  const world = await ownWorld(t);
  put(join(world.agentDir, "settings.json"), { defaultProvider: "mock", defaultModel: "a", compaction: { keepRecentTokens: 1 } });
  const path = join(world.root, "host.sock");
  put((world.env.FABRIC_BIN = join(world.root, "host.cjs")), `#!/usr/bin/env node\nprocess.stdin.pipe(require("net").connect(${JSON.stringify(path)})).pipe(process.stdout);`);
  chmodSync(world.env.FABRIC_BIN, 0o755);
  const server = createServer().listen(path);
  t.after(() => server.close());
  const [[socket], pi] = await Promise.all([once(server, "connection"), launch(world)]);
  const send = (kind, id, body = null) => socket.write(`${JSON.stringify({ kind, id, body })}\n`);
  const [requests, waiting] = [[], []];
  createInterface({ input: socket }).on("error", () => {}).on("line", (line) => {
    const { kind, id, body } = JSON.parse(line);
    if (kind !== "request") return waiting[id - 1][kind](body);
    requests.push(body);
    if (id) send("reply", id, body.type === "hook" ? hook(body) : null);
  });
  const ask = (body) => new Promise((reply, failure) => send("request", waiting.push({ reply, failure }), body));
  const events = (name) => requests.filter((request) => request.type === "event" && request.name === name).map((event) => event.payload);
  return { world, pi, ask, requests, events };
}

test("only wanted events cross the wire, streams are coalesced, and a hook's result counts", async (t) => {
  const replace = ({ payload: { message } }) => (message.role === "toolResult" ? { message: { ...message, content: [{ type: "text", text: "replaced" }] } } : null);
  const { world, pi, ask, requests, events } = await playHost(t, replace);
  await ask({ type: "listen", events: ["tool_error", "message_update", "agent_end"], hooks: ["message_end"] });
  const from = requests.length;
  await pi.prompt(script({ tool: "read", args: { path: "README.md" } }, { tool: "read", args: { path: "absent" } }, { say: "word ".repeat(2000), chunks: 2000 }));
  await until("the run's end", () => events("agent_end").length);
  const names = new Set(requests.slice(from).filter((request) => request.type === "event").map((event) => event.name));
  assert.deepEqual([...names].sort(), ["agent_end", "message_update", "tool_error"]);
  assert.deepEqual(events("tool_error").map(({ toolName, isError }) => [toolName, isError]), [["read", true]]);
  assert.ok(pi.events.filter((event) => event.type === "message_update").length > 10 * events("message_update").length);
  assert.equal(textOf(events("message_update").at(-1).message), "word ".repeat(2000));
  assert.equal(world.model.requests.at(-1).turns.at(-1).text, "replaced");

  await ask({ type: "listen", events: [], hooks: [] });
  const quietFrom = requests.length;
  await pi.prompt("again");
  await ask({ type: "models" });
  assert.deepEqual(requests.slice(quietFrom).filter(({ type }) => type === "event" || type === "hook"), []);
});

test("the host can switch the model, prompt, read the session, ask for text and compact", async (t) => {
  const { pi, ask } = await playHost(t);
  await assert.rejects(ask({ type: "setModel", key: "mock/zzz" }), /no usable model mock\/zzz/);
  await ask({ type: "setModel", key: "mock/b" });
  await ask({ type: "setThinking", level: "low" });
  await pi.prompt("first");
  await Promise.all([pi.next((event) => event.type === "agent_settled"), ask({ type: "sendUserMessage", text: script({ say: "on $model" }) })]);
  await ask({ type: "appendEntry", customType: "note", data: 7 });
  assert.deepEqual((await ask({ type: "branch", last: 1 })).map(({ message }) => textOf(message)), ["on b"]);
  assert.deepEqual([(await ask({ type: "branch" })).at(-1).data, (await pi.state()).thinkingLevel], [7, "low"]);

  pi.next((event) => event.method === "input").then(({ id }) => pi.write({ type: "extension_ui_response", id, value: "blue" }));
  assert.equal(await ask({ type: "input", title: "Which colour?" }), "blue");
  await ask({ type: "compact" });
  assert.equal((await ask({ type: "branch" })).at(-1).type, "compaction");
});
