// What the mesh, actor, residency and handoff tests share: sessions whose Fabric API is called like a local object.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { test as nodeTest } from "node:test";
import { createWorld, put, script, sleep, until } from "./world.mjs";

const extension = process.env.FABRIC_PACKAGE;

export const test = (name, body) => nodeTest(name, { timeout: 240_000 }, body);
export const newWorld = (options) => createWorld({ extension, ...options });

/** A world that closes when test `t` ends. */
export async function ownWorld(t, options) {
  const world = await newWorld(options);
  t.after(() => world.close());
  return world;
}

/** `until`, paced for probes that cost a round trip. */
export const eventually = (what, probe, timeoutMs = 60_000) => until(what, async () => (await probe()) || void (await sleep(200)), timeoutMs);

/** Leaves time for something that must not happen. */
export const quiet = () => sleep(2000);

export const pick = (object, ...keys) => Object.fromEntries(keys.map((key) => [key, object[key]]));
export const assertHas = (actual, expected) => assert.deepEqual(pick(actual, ...Object.keys(expected)), expected);
export const ids = (list) => list.map((item) => item.id).sort();

/** Scripts are percent-encoded, so a phrase with a space in it is never found inside one; other words need this. */
const withoutScripts = (text) => text.replace(/SCRIPT:[\w.!~*'()%-]+/g, "");
export const textOf = ({ content }) => (typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("\n"));

/** Source text of an options object; a function in it travels as its own source. */
const source = (options) =>
  `{ ${Object.entries(options).map(([key, value]) => `${key}: ${typeof value === "function" ? value : JSON.stringify(value)}`).join(", ")} }`;

/** Starts Pi and runs nothing in it. */
export async function launch(world, args) {
  const pi = await world.pi(args);
  const evaluate = async (expression) => {
    const { value, error } = await pi.run(`try { return { value: await ${expression} }; } catch (error) { return { error: String((error as any)?.message ?? error) }; }`);
    if (error !== undefined) throw new Error(error);
    return value;
  };
  const namespace = (name) => new Proxy({}, { get: (_, method) => (options) => evaluate(`${name}.${method}(${options ? `${source(options)} as any` : ""})`) });
  const messages = async () => (await pi.send({ type: "get_messages" })).messages;
  const carries = (text) => (message) => ["user", "custom"].includes(message.role) && withoutScripts(textOf(message)).includes(text);
  return Object.assign(pi, {
    evaluate, messages,
    /** `pi.agents.ask({...})` runs one program that makes that one call, and rejects with the call's own error. */
    agents: namespace("agents"),
    mesh: namespace("mesh"),
    /** The same through `tools.call`. */
    ref: (ref, args = {}) => evaluate(`tools.call(${JSON.stringify({ ref, args })})`),
    state: () => pi.send({ type: "get_state" }),
    /** How many runs Main has started. */
    runs: () => pi.events.filter((event) => event.type === "agent_start").length,
    /** The messages put to Main that contain `text`. */
    heard: async (text) => (await messages()).filter(carries(text)).map(textOf),
    /** Waits, without prompting, until Main's model has replied to a message that contains `text`. */
    async answered(text) {
      await eventually(`Main to answer "${text}"`, async () => {
        const all = await messages();
        const at = all.findLastIndex(carries(text));
        return at >= 0 && all.slice(at).some((message) => message.role === "assistant");
      });
      await pi.idle();
    },
    /** Runs a slash command and returns what it showed the user. */
    async command(message) {
      await pi.idle();
      const from = pi.events.length;
      await pi.send({ type: "prompt", message });
      await pi.state();
      const shown = (event) => (event.method === "notify" ? event.message : event.type === "message_end" && event.message.display ? textOf(event.message) : []);
      return pi.events.slice(from).flatMap(shown).join("\n");
    },
  });
}

/** Starts Pi and waits until it is a participant: `id` is its root id, `resume` the arguments that reopen it. */
export async function start(world, args) {
  const pi = await launch(world, args);
  return Object.assign(pi, { id: (await pi.agents.self()).id, resume: ["--session", (await pi.state()).sessionFile] });
}

let gates = 0;

/** A shell command, or scripted `step`, that holds whoever runs it until the test opens the gate. */
export function gate(world) {
  const path = join(world.root, `gate-${++gates}`);
  const command = `touch ${path}.reached; until [ -e ${path} ]; do sleep 0.1; done; touch ${path}.passed`;
  return {
    command,
    step: { tool: "bash", args: { command } },
    reached: () => until("someone to reach the gate", () => existsSync(`${path}.reached`), 60_000),
    open: () => put(path, ""),
    passed: () => existsSync(`${path}.passed`),
  };
}

/** A plain Pi actor. With `steps` it answers every activation with them; without, each message brings its own script. */
export const actor = (name, steps, options) => ({ name, instructions: `Play <${name}>. ${steps ? script(...steps) : ""}`, extensions: false, ...options });
export const directive = (value) => ({ say: JSON.stringify(value) });

/** The first model request of each activation of the actor made by `actor(name)`. */
export const activations = (world, name) =>
  world.model.requests.filter(({ turns }) => turns.findLast((turn) => turn.role !== "system").role === "user" && turns.some((turn) => turn.role === "system" && turn.text.includes(`Play <${name}>.`)));

/** The text of a request's turns of one role, and of its newest user turn. */
export const said = (request, role = "user") => request.turns.filter((turn) => turn.role === role).map((turn) => turn.text).join("\n");
export const newest = (request) => request.turns.findLast((turn) => turn.role === "user").text;

/** Waits until the actor has at least `count` outbox messages, and returns them. */
export const outbox = (pi, id, count = 1) =>
  eventually(`${count} outbox message(s)`, async () => {
    const out = (await pi.agents.messages({ id })).filter((message) => message.direction === "out");
    return out.length >= count && out;
  });

/** One red pixel, as a prompt attachment. */
export const PIXEL = { type: "image", mimeType: "image/png", data: "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==" };

/** Has Main run a program that may end in a handoff, and returns the tool result that Main is left with. */
export async function outerResult(pi, code) {
  const from = pi.events.length;
  await pi.prompt(script({ tool: "fabric_exec", args: { code, resultFormat: "json" } }, { say: "finished on $model" }));
  const { message } = await until("the tool result", () => pi.events.slice(from).find((event) => event.type === "message_end" && event.message.role === "toolResult"), 60_000);
  return { text: textOf(message), isError: message.isError };
}

/** Arms prewalk, then spends one turn on any note that arming queued, so that the next script is the newest user turn. */
export async function arm(pi) {
  await pi.command("/fabric prewalk");
  await pi.prompt("get ready");
}
