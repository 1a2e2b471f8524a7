// Kills the host inside each write to its store in turn. The store's log only grows, so a limit on file size picks the write.
import assert from "node:assert/strict";
import { existsSync, globSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { test } from "node:test";
import { noProcesses } from "./harness/cli.mjs";
import { PRELUDE, createWorld } from "./harness/world.mjs";

const FRAME = 4096 + 24;
/** A write to the journal adds at least three frames to the log. */
const STEP = 3 * FRAME;
const SEED = 20_240_607;

let state = SEED;
const delay = () => (state = (state * 48_271) % 2_147_483_647) % 40;

const PROGRAM = `${PRELUDE}
  const stamp = Date.now() + ":" + Math.random();
  await pi.bash("echo first >> effects.txt");
  const notes = await pi.read("notes.txt");
  const side = await agents.spawn({ task: "side job " + script({ sleep: ${delay()}, say: "aside" }) });
  const ends = await Promise.allSettled(${JSON.stringify([delay(), delay()])}.map(async (sleep, i) => {
    const found = await agent("find " + i + " at " + stamp + script({ sleep, say: "f" + i }));
    await mesh.publish({ topic: "found-" + i, text: found });
    return found;
  }));
  const faults = ends.flatMap((end) => (end.status === "rejected" ? [end.reason.message] : []));
  if (faults.length) throw new Error(faults.join("\\n"));
  const found = ends.map((end: any) => end.value).join();
  await pi.write("notes.txt", notes + found);
  await pi.edit("notes.txt", "draft", "final").catch((error) => { if (error.code === "uncertain") throw error; });
  await mesh.put({ key: "outcome", value: found });
  const verdict = await agent("judge of " + found + script({ tool: "read", args: { path: "notes.txt" } }));
  await pi.bash("echo second >> effects.txt");
  return [verdict, (await agents.wait(side.id)).text, await pi.read("notes.txt")];`;

const COUNTS = `return {
  "found-0": (await mesh.read({ topic: "found-0" })).length,
  "found-1": (await mesh.read({ topic: "found-1" })).length,
  outcome: (await mesh.get({ key: "outcome" })).version,
};`;
const VALUE = ["final f0,f1", "aside", "final f0,f1"];
const EFFECTS = ["echo first", "found-0", "found-1", "pi.write", "pi.edit", "outcome", "echo second"];
const AGENTS = ["side job", "find 0", "find 1", "judge of"];

/** The effects that can be seen in the project and in the store. */
function effectsSeen(world, db) {
  const [echoes, notes] = ["effects.txt", "notes.txt"].map((name) => join(world.project, name)).map((path) => (existsSync(path) ? readFileSync(path, "utf8") : ""));
  const inMesh = db.prepare("SELECT topic AS name FROM events UNION SELECT key FROM entries").all().map(({ name }) => name);
  const inFiles = { "echo first": echoes.includes("first"), "echo second": echoes.includes("second"), "pi.write": notes.includes("f0"), "pi.edit": notes.includes("final") };
  return EFFECTS.filter((effect) => inFiles[effect] || inMesh.includes(effect));
}

/**
 * Runs the program with room for `room` more bytes in the store's log, and checks what follows.
 * If it was killed, gives the effects that were `seen` by then and those that were `cutOff`.
 */
async function killAndResume(world, room) {
  const json = async (...args) => JSON.parse((await world.fabric(["run", "--json", ...args])).stdout);
  await world.fabric(["cost"]);
  const [store] = globSync(join(world.agentDir, "fabric/projects/*/store.db"));
  const limit = statSync(`${store}-wal`).size + room;
  const first = await world.command("prlimit", [`--fsize=${limit}`, "--core=0", process.env.FABRIC_BIN, "run", "--json", "-e", PROGRAM]);
  if (first.code !== null) return assert.deepEqual(JSON.parse(first.stdout).value, VALUE, first.stderr);
  await noProcesses(world);

  const db = new DatabaseSync(store, { readOnly: true });
  const records = db.prepare("SELECT record FROM runs").all().map(({ record }) => JSON.parse(record));
  const seen = effectsSeen(world, db);
  db.close();
  const finished = AGENTS.filter((task) => records.some((run) => run.task.startsWith(task) && run.status === "completed"));
  const before = world.model.requests.length;

  let report = await json("--resume", "last");
  if (/no last program/.test(report.error)) {
    assert.deepEqual([existsSync(join(world.project, "effects.txt")), before], [false, 0]);
    return { seen, cutOff: [] };
  }
  const cutOff = EFFECTS.filter((effect) => report.error?.includes(effect));
  if (cutOff.length) report = await json("--resume", "last", "--retry-uncertain");
  assert.deepEqual(report.value, VALUE, report.error);

  const asked = world.model.requests.slice(before).map(({ turns }) => turns.find((turn) => turn.role === "user").text);
  assert.deepEqual(finished.filter((task) => asked.some((text) => text.startsWith(task))), []);
  const lines = readFileSync(join(world.project, "effects.txt"), "utf8").split("\n");
  const echoes = ["first", "second"].map((word) => [`echo ${word}`, lines.filter((line) => line === word).length]);
  for (const [effect, times] of [...echoes, ...Object.entries((await json("-e", COUNTS)).value)]) {
    assert.ok(times === 1 || (times === 2 && cutOff.includes(effect)), `${effect} happened ${times} times`);
  }
  return { seen, cutOff };
}

async function killAt(room) {
  const world = await createWorld({ config: { agents: { runner: "native" } }, files: { "notes.txt": "draft " }, env: { FABRIC_STORE_URL: "" } });
  return killAndResume(world, room)
    .catch((cause) => Promise.reject(new Error(`after a kill ${room} bytes into the log`, { cause })))
    .finally(() => world.close());
}

test("a kill at any journal step loses nothing and repeats nothing unasked", { timeout: 900_000 }, async (t) => {
  const kills = [];
  for (let kill; (kill = await killAt(kills.length * STEP)); ) kills.push(kill);
  const swept = kills.length;

  // Timing moves the writes between runs, so the sweep can step over an effect. Further kills close in on it from both sides.
  for (const effect of EFFECTS) {
    let room = (kills.slice(0, swept).findLastIndex(({ seen }) => !seen.includes(effect)) + 1) * STEP;
    for (let aimed = 0; !kills.some(({ cutOff }) => cutOff.includes(effect)); aimed++) {
      assert.ok(aimed < 100, `no kill cuts off ${effect}`);
      const kill = await killAt(room);
      if (kill) kills.push(kill);
      room += !kill || kill.seen.includes(effect) ? -FRAME : FRAME;
    }
  }
  t.diagnostic(`${swept} kills in the sweep, and ${kills.length - swept} aimed ones`);
});
