// What the tests of the fabric command share.
import assert from "node:assert/strict";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { test as nodeTest } from "node:test";
import { PRELUDE, createWorld, put, until } from "./world.mjs";

assert.ok(existsSync(process.env.FABRIC_BIN), `${process.env.FABRIC_BIN} is missing: run cargo build, or set FABRIC_BIN`);

/** A test with a world of its own. The world gains `start(code, ...flags)`, `run(code, ...flags)`, `file(path)` and `asked(text)`. */
export const test = (name, body, options) => nodeTest(name, { timeout: 120_000 }, async (t) => {
  const world = await createWorld({ config: { agents: { runner: "native" } }, ...options });
  t.after(() => world.close());
  const start = (code, ...flags) => world.fabric(["run", "--json", ...flags, "-e", PRELUDE + code]);
  await body(Object.assign(world, {
    start,
    /** The --json report, with the exit status as `code`. */
    async run(...args) {
      const { code, stdout, stderr } = await start(...args);
      assert.ok(stdout.trim(), `no report; stderr: ${stderr}`);
      return { code, ...JSON.parse(stdout) };
    },
    file: (path) => (existsSync(join(world.project, path)) ? readFileSync(join(world.project, path), "utf8") : undefined),
    /** The model requests whose first user turn has `text`. Give it a space: scripts are percent-encoded and have none. */
    asked: (text) => world.model.requests.filter(({ turns }) => turns.find((turn) => turn.role === "user").text.includes(text)),
  }));
});

/** A shell command that creates NAME.reached in the project, then waits for NAME.open. */
export const hold = (name) => `touch ${name}.reached; until [ -e ${name}.open ]; do sleep 0.1; done`;
export const reached = (world, name) => until(`someone to reach ${name}`, () => world.file(`${name}.reached`) !== undefined, 60_000);
export const noProcesses = (world) => until("every process to end", () => world.processes().length === 0, 15_000);

/** Runs a command with --json: its output as `value`, with the exit status as `code` and `stderr`. */
export async function command(world, ...args) {
  const { code, stdout, stderr } = await world.fabric([...args, "--json"]);
  return { code, stderr, value: JSON.parse(stdout) };
}

/** Waits until `fabric ps` lists a participant that `matches`, or that has this name. */
export const listed = (world, matches) =>
  until("the participant to be listed", async () => (await command(world, "ps")).value.find(typeof matches === "string" ? ({ name }) => name === matches : matches));

/** Source text of the scripted step that holds an agent at the gate `name`. */
export const holdStep = (name) => JSON.stringify({ tool: "bash", args: { command: hold(name) } });
export const open = (world, name) => put(join(world.project, `${name}.open`), "");
