#!/usr/bin/env node
// Times every action and command at three sizes, and flags what grows faster than its job. ../README.md gives the method.
import { equal } from "node:assert";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { startPostgres } from "../../e2e/harness/postgres.mjs";
import { checkout, script } from "../../e2e/harness/world.mjs";
import { show } from "../lib/figures.mjs";
import { ACTIONS, STOCK } from "./actions.mjs";
import { COMMANDS, PROGRAMS } from "./commands.mjs";
import { FRONT_ENDS, createProject } from "./project.mjs";
import { createKit, measure } from "./workload.mjs";

/** @import { Workload } from "./workload.mjs" */

const SCALES = [0.1, 1, 10];
/** A row is flagged if it grows this many times faster than its job, and loses more than `NOISE_MS` by that. */
const [TOLERANCE, NOISE_MS] = [3, 1];

const { values: flags } = parseArgs({ options: { only: { type: "string", default: "" }, through: { type: "string", default: "pi,mcp,shell" }, json: { type: "boolean" }, help: { type: "boolean" } } });
const fronts = flags.through.split(",");
if (flags.help || fronts.some((front) => !FRONT_ENDS[front])) {
  console.error("usage: scale.mjs [--only REGEX] [--through pi,mcp,shell] [--json]");
  process.exit(flags.help ? 0 : 2);
}

/** @type {(...path: string[]) => string[]} */
function subcommands(...path) {
  const listed = execFileSync(process.env.FABRIC_BIN, [...path, "--help"], { encoding: "utf8" }).match(/^Commands:\n(.*?)\n\n/ms)?.[1];
  return listed ? listed.match(/(?<=^ {2})(?!help\b)\S+/gm).flatMap((name) => subcommands(...path, name)) : [["fabric", ...path].join(" ")];
}

const workloads = { ...ACTIONS, ...PROGRAMS, ...COMMANDS };
const catalog = readFileSync(join(checkout, "docs/api.md"), "utf8").match(/(?<=^### )[a-z]+\.\w+$/gm);
const missing = [...catalog, ...subcommands()].filter((name) => !Object.keys(workloads).some((key) => key.split(/[ ,]/, name.split(" ").length).join(" ") === name));
if (missing.length) {
  console.error(`No workload in bench/scale for: ${missing.join(", ")}`);
  process.exit(1);
}

/** @type {(table: Record<string, Workload>, front: string) => [string, Workload][]} */
const chosen = (table, front) => Object.entries(table).filter(([name, { onlyPi }]) => new RegExp(flags.only).test(name) && (front === "pi" || !onlyPi));

/** One program makes the stock and calls every action, since a command's agents and actors last no longer than it does. */
function program(front, scaled) {
  const list = (entries) => `[${entries.map(([name, { work, usual }]) => `[${JSON.stringify(name)}, ${work}, ${scaled(usual)}]`).join(",\n")}]`;
  return `${createKit}\n${measure}
    const [kit, figures] = [createKit(script), {}];
    for (const [name, make, n] of ${list(Object.entries(STOCK))}) kit.stock[name] = await kit.each(n, (i) => make(kit, i));
    for (const [name, work, n] of ${list(chosen(ACTIONS, front))}) figures[name] = await measure(work, kit, n);
    ${front === "shell" ? "for (const id of kit.stock.live) await agents.stop(id), await agents.wait(id);" : ""}
    return { figures, stock: Object.fromEntries(["ended", "live", "keys"].map((name) => [name, kit.stock[name].slice(-10)])) };`;
}

let world, postgres;
const close = async () => (await world?.close(), postgres?.stop());
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => close().then(() => process.exit(130)));

async function fabric(...args) {
  const { code, stdout, stderr } = await world.fabric(args);
  equal(code, 0, stderr);
  return stdout.trim();
}

/** Flags that put a command's store in a namespace of a throwaway server. @type {(name: string) => string[]} */
const onPostgres = (name) => ["-c", `mesh.url=${(postgres ??= startPostgres()).url}`, "-c", `mesh.namespace=${world.root}/${name}`];

/** For each workload and front end, a figure or a reason at each scale. @type {Record<string, Record<string, (number | string)[]>>} */
const results = {};
const record = (name, front, figure) => ((results[name] ??= {})[front] ??= []).push(figure);
try {
  for (const front of fronts) {
    for (const scale of SCALES) {
      console.error(`${front}, ${scale} times the usual size`);
      const scaled = (usual = 0) => Math.ceil(usual * scale);
      world = await createProject(scaled);
      const frontEnd = await FRONT_ENDS[front](world);
      const { figures, stock } = JSON.parse(await frontEnd.exec(program(front, scaled)));
      for (const name in figures) record(name, front, figures[name]);
      const kit = { ...createKit(script), ...frontEnd, stock, world, fabric, onPostgres };
      for (const [name, { work, usual }] of chosen(PROGRAMS, front)) record(name, front, await measure(work, kit, scaled(usual)));
      if (front === "mcp") for (const [name, { work, usual }] of chosen(COMMANDS)) record(name, "shell", await measure(work, kit, scaled(usual)));
      await world.close();
    }
  }
} finally {
  await close();
}

const rows = Object.keys(workloads).flatMap((name) => Object.entries(results[name] ?? {}).map(([through, ms]) => {
  const [{ usual, unit }, error] = [workloads[name], ms.find((figure) => typeof figure === "string")];
  const job = usual ? SCALES[2] / SCALES[1] : 1;
  const flagged = ms[2] > ms[1] * job * TOLERANCE && ms[2] - ms[1] * job > NOISE_MS;
  return { name, through, usual: usual ? `${usual} ${unit}` : "", ...(error ? { error } : { ms, growth: ms[2] / ms[1], job, flagged }) };
}));
if (rows.some(({ error }) => error)) process.exitCode = 1;

if (flags.json) console.log(JSON.stringify(rows));
else {
  const print = (name, usual, through, cells, note = "") => console.log(`${name.padEnd(43)}${usual.padEnd(19)}${through.padEnd(7)}${cells.map((cell) => cell.padStart(9)).join("")}  ${note}`.trimEnd());
  print("milliseconds", "usual size", "through", ["small", "usual", "tenfold", "growth", "job"]);
  for (const { name, usual, through, error, ms, growth, job, flagged } of rows) {
    if (error) print(name, usual, through, [], `failed: ${error.replace(/\s+/g, " ")}`);
    else print(name, usual, through, [...ms.map(show), `${growth.toFixed(1)}x`, `${job}x`], flagged ? "FASTER THAN ITS JOB" : "");
  }
  console.log(`\n${catalog.length} actions, ${rows.length} rows, ${rows.filter(({ flagged }) => flagged).length} flagged, ${rows.filter(({ error }) => error).length} failed`);
}
