// The same calls on a nearly empty store, and on one with a million events, 100,000 keys and 10,000 past runs.
import { equal } from "node:assert";
import { readdirSync } from "node:fs";
import { join } from "node:path";
import { DatabaseSync } from "node:sqlite";
import { median } from "../lib/figures.mjs";

/** @import { Row, World } from "../bench.mjs" */

/** @type {(world: World, code: string) => Promise<unknown>} */
async function run(world, code) {
  const { stdout } = await world.fabric(["run", "--json", "-e", code]);
  const { value, error } = JSON.parse(stdout);
  equal(error, undefined);
  return value;
}

/** Copies a table's first row `count` times. `changed` gives the SQL of the columns that differ, over the counter `n`. */
function multiply(/** @type {DatabaseSync} */ db, /** @type {string} */ table, /** @type {number} */ count, /** @type {Record<string, string>} */ changed, where = "1") {
  const columns = db.prepare(`SELECT name FROM pragma_table_info('${table}')`).all().map(({ name }) => String(name));
  db.exec(`WITH RECURSIVE counter(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counter WHERE n < ${count})
    INSERT INTO ${table} SELECT ${columns.map((name) => changed[name] ?? name)} FROM counter, (SELECT * FROM ${table} WHERE ${where} LIMIT 1)`);
}

/** @type {(world: World) => void} */
function fill(world) {
  const db = new DatabaseSync(join(world.agentDir, readdirSync(world.agentDir, { recursive: true }).find((path) => path.endsWith("store.db"))));
  multiply(db, "events", 1_000_000, { sequence: "1000 + n", topic: "'topic' || (n % 100)" });
  multiply(db, "entries", 100_000, { key: "'other/' || n" });
  multiply(db, "runs", 10_000, { id: "'run' || n" });
  multiply(db, "participants", 10_000, { id: "'run' || n" }, "kind = 'agent'");
  db.close();
}

/** Each is called 300 times in a row. */
const CALLS = {
  publish: 'mesh.publish({ topic: "new", text: "x" })',
  read: 'mesh.read({ topic: "old", limit: 10 })',
  put: 'mesh.put({ key: "tasks/" + i, value: i })',
  list: 'mesh.list({ prefix: "tasks/", limit: 10 })',
  agents: 'Promise.all([agents.list({ scope: "project" }), agents.members()])',
  log: "agents.log({ id })",
  mailbox: "agents.messages({ id: actor })",
};

/** @type {(isFull: boolean) => Row["run"]} */
const timeCalls = (isFull) => async (world) => {
  const id = await run(world, 'for (let i = 0; i < 20; i++) await mesh.publish({ topic: "old" }); await mesh.put({ key: "k", value: 1 }); return (await agents.run({ task: "x" })).id;');
  const actor = await run(world, 'const { id } = await agents.create({ name: "a", instructions: "x" }); await agents.ask({ id, message: "x" }); return id;');
  if (isFull) fill(world);
  const rounds = await run(world, `const [id, actor, rounds] = ["${id}", "${actor}", [] as number[][]];
    for (let round = 0; round < 5; round++) {
      rounds.push([]);
      for (const call of [${Object.values(CALLS).map((call) => `(i: number) => ${call}`)}]) {
        const start = Date.now();
        for (let i = 0; i < 300; i++) await call(i);
        rounds[round].push(Date.now() - start);
      }
    }
    return rounds;`);
  return Object.keys(CALLS).map((_, column) => median(rounds.map((round) => round[column])));
};

/** @type {Record<string, Row>} */
export default {
  full: {
    about: "300 calls on a store with a million events, 100,000 keys and 10,000 past runs",
    command: true,
    units: Object.fromEntries(Object.keys(CALLS).map((name) => [`full.${name}`, "ms"])),
    config: { agents: { runner: "native" }, retention: { events: 2_000_000 } },
    run: timeCalls(true),
    floor: { about: "a nearly empty store", run: timeCalls(false) },
  },
};
