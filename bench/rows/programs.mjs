// Starting Pi, and programs that start no agent.
import { deepStrictEqual as equal } from "node:assert";
import { stripTypeScriptTypes } from "node:module";
import { startClient } from "../../e2e/harness/mcp.mjs";
import { example, output } from "../lib/commands.mjs";
import { median, range, warmMedian } from "../lib/figures.mjs";
import { readReadme, startup, timed, warm } from "../lib/session.mjs";
import { tree } from "../lib/tree.mjs";

/** @typedef {(world: import("../bench.mjs").World) => Promise<Pick<import("../bench.mjs").Session, "exec">>} Start */

process.removeAllListeners("warning"); // stripTypeScriptTypes announces that it is experimental

/** @type {(code: string) => string} */
const toJs = (code) => `${stripTypeScriptTypes(`async function main() {${code}}`)}\nreturn await main();`;
/**
 * Node's answer to a program that makes no host calls.
 * @type {(code: string) => Promise<unknown>}
 */
const answerTo = (code) => new (async () => {}).constructor(toJs(code))();

/** @type {(seed: number) => string} */
const report = (seed) => `
  interface Finding { file: string; line: number; severity: "low" | "high"; tags: string[] }
  type Summary = { count: number; high: number; lines: number[] };
  const findings${seed}: Finding[] = Array.from({ length: ${30 + seed} }, (_, i): Finding => ({
    file: "src/part" + ((i * ${seed + 3}) % 7) + ".ts",
    line: (i * 37 + ${seed}) % 400,
    severity: i % 3 === 0 ? "high" : "low",
    tags: ["auth", "io", "ui"].slice(i % 3),
  }));
  const byFile = new Map<string, Summary>();
  for (const { file, line, severity } of findings${seed}) {
    const summary: Summary = byFile.get(file) ?? { count: 0, high: 0, lines: [] };
    summary.count++;
    if (severity === "high") summary.high++;
    summary.lines.push(line);
    byFile.set(file, summary);
  }
  const top = <T,>(items: T[], score: (item: T) => number): T[] => [...items].sort((a, b) => score(b) - score(a)).slice(0, 3);
  const worst = top([...byFile.entries()], ([, summary]) => summary.high * 1000 + Math.max(...summary.lines));
  const tags = [...new Set(findings${seed}.flatMap((finding) => finding.tags))].sort();
  return { tags, worst: worst.map(([file, { high, count }]) => file + ": " + high + "/" + count) };`;

/** @type {(seed: number) => string} */
const crunch = (seed) => `
  let state = ${seed + 1};
  const random = () => (state = (state * 48271) % 2147483647);
  const rows = Array.from({ length: 20000 }, (_, id) => ({ id, score: random(), note: "user" + (random() % 997) + "@host" + (random() % 13) + ".example took " + (random() % 5000) + "ms" }));
  const parsed: typeof rows = JSON.parse(JSON.stringify(rows));
  parsed.sort((a, b) => a.score - b.score);
  const totals: Record<string, number> = {};
  for (const [, host, ms] of parsed.map((row) => row.note).join("\\n").matchAll(/@(\\w+)\\.example took (\\d+)ms$/gm)) totals[host] = (totals[host] ?? 0) + Number(ms);
  return { middle: parsed[10000].id, totals };`;

/**
 * Pi's built-in codemode tool, behind the same `exec` as a package's session.
 * @type {Start}
 */
async function codemode(world) {
  const pi = await world.pi(["--tools", "+codemode,+grep"]);
  const session = { async exec(code) {
    const result = await pi.call("codemode", { code: `const pi = tools; ${toJs(code)}` });
    return result.isError ? result : { ...result, text: result.text.trim().split("\n").at(-1) };
  } };
  await timed(session, "return 1;", 1);
  return session;
}

/**
 * Rows that need only a program runner, so Pi's codemode can run them too.
 * @type {(start: Start) => Record<string, import("../bench.mjs").Row>}
 */
const rowsOn = (start) => ({
  exec: { about: "a 20-line program, new each time", async run(world) {
    const pi = await start(world);
    return warmMedian(15, async (i) => timed(pi, report(i), await answerTo(report(i))));
  } },
  compute: { about: "JSON, sorting and regex over 20,000 rows", async run(world) {
    const pi = await start(world);
    return warmMedian(3, async (i) => timed(pi, crunch(i), await answerTo(crunch(i))));
  } },
  read: { about: "200 reads", files: () => tree(200), run: async (world) => timed(await start(world), `
    let found = 0;
    for (let i = 0; i < 200; i++) if ((await pi.read({ path: "src/d" + (i % 20) + "/f" + i + ".ts" })).includes("marker_" + i + "_here")) found++;
    return found;`, 200) },
  grep: { about: "20 greps over 1,000 files", files: () => tree(1000), run: async (world) => timed(await start(world), `
    const hits: string[] = [];
    for (let i = 0; i < 20; i++) hits.push(String((await pi.grep({ pattern: "marker_" + i * 47 + "_h.re", path: "src" })).match(/f\\d+\\.ts/g)));
    return hits;`, range(20, (i) => `f${i * 47}.ts`)) },
});

/** @type {import("../bench.mjs").Run} */
async function bareQuickJs(world) {
  const programs = range(4, crunch);
  const scripts = programs.map((code) => stripTypeScriptTypes(`JSON.stringify((() => {${code}})())`));
  const results = (await output(world, example("bare_quickjs"), scripts)).split("\n").map((line) => JSON.parse(line));
  equal(results.map(([, value]) => value), await Promise.all(programs.map(answerTo)));
  return median(results.slice(1).map(([ms]) => ms));
}

const onCodemode = rowsOn(codemode);

/** @type {(name: string) => import("../bench.mjs").Floor[]} */
const floorsOf = (name) => [{ about: "Pi's codemode", run: onCodemode[name].run }, ...(name === "compute" ? [{ about: "bare QuickJS", run: bareQuickJs }] : [])];

/** @type {Record<string, import("../bench.mjs").Row>} */
export default {
  startup: {
    about: "Pi start until the first program has returned",
    run: startup((pi) => timed(pi, "return 6 * 7;", 42)),
    floor: { about: "bare Pi start until its first tool has returned", run: startup(readReadme) },
  },
  ...Object.fromEntries(Object.entries(rowsOn(warm)).map(([name, row]) => [name, { ...row, floor: floorsOf(name) }])),
  mcp: { about: "exec's programs through fabric mcp, from request to response", command: true, run: rowsOn(startClient).exec.run },
};
