// Workloads that are timed from outside: whole programs through each front end, and every subcommand from spawn to exit.
import { startClient } from "../../e2e/harness/mcp.mjs";
import { outerResult } from "../../e2e/harness/sessions.mjs";
import { until } from "../../e2e/harness/world.mjs";
import { openDashboard } from "../lib/dashboard.mjs";
import { STOCK } from "./actions.mjs";
import { flat, onlyPi, per } from "./workload.mjs";

/** @import { Workload } from "./workload.mjs" */

const compute = "const compute = (_: string, n: number) => n;\n";
const lines = (n) => `Array.from({ length: ${n} }, (_, i) => ({ path: "src/f" + i + ".ts", line: i }))`;

/** Their kit also has `exec(code)`, and under Pi the session as `pi`. @type {Record<string, Workload>} */
export const PROGRAMS = {
  "program that does nothing": flat(async ({ time, exec }) => (await time(() => exec("return 1;"))) === "1"),
  "program, long": per(200, "lines", async ({ time, exec, source }, n) => (await time(() => exec(`${compute}${source(n)}return v1;`))) === "7919"),
  "program that returns much": per(2000, "rows", async ({ time, exec }, n) => (await time(() => exec(`return ${lines(n)};`))).includes("src/f1.ts")),
  "program that prints much": per(2000, "rows", async ({ time, exec }, n) => (await time(() => exec(`for (const row of ${lines(n)}) print(row); return "printed";`))).includes("printed")),
  "program with calls in flight": per(500, "calls", async ({ time, exec }, n) =>
    (await time(() => exec(`return (await parallel(${lines(n)}, () => mesh.get({ key: "key/7" }))).length;`))) === String(n)),
  "program with an item for each agent": per(300, "agents", async ({ time, exec, task }, n) =>
    (await time(() => exec(`return (await parallel(${lines(n)}, async ({ path }) => (await workflow.item({ id: path, label: path }), agent("${task("done")}")), 4)).length;`))) === String(n)),
  "agents.handoff of those programs' session": onlyPi(per(2000, "rows", async ({ time, pi, task }) =>
    (await time(() => outerResult(pi, `await agents.handoff({ model: "mock/b", task: "${task("handed over")}" });`))).text.includes("handed over"))),
};

/** A command whose output must hold `expected`. */
const prints = (expected, args) => async (kit, n, argv = args(kit, n)) => (await kit.time(() => kit.fabric(...argv))).includes(expected);

/**
 * Their kit also has `world`, `fabric(...args)`, which gives the output, `onPostgres(name)`, and `exec(code)` in the MCP session that holds the stock.
 * @type {Record<string, Workload>}
 */
export const COMMANDS = {
  "fabric run": flat(prints("1", () => ["run", "-e", "return 1"])),
  "fabric run --detach": flat(async ({ time, fabric }) => (await fabric("wait", await time(() => fabric("run", "--detach", "-e", "return 1")))) === "1"),
  "fabric run --resume": per(200, "calls", async ({ time, fabric, world }, n) => {
    const { id } = JSON.parse((await world.fabric(["run", "--json", "-e", `for (let i = 0; i < ${n}; i++) await mesh.publish({ topic: "resumed" }); throw 1;`])).stdout);
    return (await time(() => fabric("run", "--resume", id, "-e", `for (let i = 0; i < ${n}; i++) await mesh.publish({ topic: "resumed" }); return 1;`))) === "1";
  }),
  "fabric check": per(200, "lines", prints("", ({ source }, n) => ["check", "-e", compute + source(n)])),
  "fabric ps": per(STOCK.actors.usual, "actors", prints("actor-0", () => ["ps"])),
  "fabric log": flat(prints("v99 ", ({ stock }) => ["log", stock.ended[0], "--json"])),
  "fabric wait": flat(prints("v99 ", ({ stock }) => ["wait", stock.ended[0]])),
  "fabric steer": per(200, "lines", prints("", ({ stock, source }, n) => ["steer", stock.live[0], source(n)])),
  "fabric follow-up": flat(prints("", ({ stock }) => ["follow-up", stock.live[0], "next"])),
  "fabric ask": flat(prints("done", ({ task }) => ["ask", "actor-1", task("done")])),
  "fabric tell": flat(prints("", () => ["tell", "actor-1", "hello"])),
  "fabric stop": flat(async ({ time, fabric, exec, task }) => {
    const { id } = JSON.parse(await exec(`return agents.spawn({ task: "${task()}" });`));
    return (await time(() => fabric("stop", id))).includes("is stopped");
  }),
  "fabric answer": flat(async ({ time, fabric }) => {
    const asked = fabric("run", "-e", 'return workflow.ask("Go on?")');
    const { id } = await until("the question", async () => JSON.parse(await fabric("answer", "--json"))[0]);
    return (await time(() => fabric("answer", id, "yes")), await asked) === "yes";
  }),
  "fabric mesh publish": per(200, "lines", prints("", ({ source }, n) => ["mesh", "publish", "long", source(n)])),
  "fabric mesh read": flat(prints("topic/3", () => ["mesh", "read", "topic/3", "--limit", "10"])),
  "fabric mesh get": flat(prints("7", () => ["mesh", "get", "key/7"])),
  "fabric mesh put": per(200, "lines", prints("", ({ source }, n) => ["mesh", "put", "long", source(n)])),
  "fabric mesh delete": flat(prints("true", ({ stock }) => ["mesh", "delete", stock.keys.pop(), "--json"])),
  "fabric mesh list": flat(prints("key/1", () => ["mesh", "list", "key/1", "--limit", "10"])),
  "fabric cost": per(STOCK.ended.usual, "agents", prints("$", () => ["cost", "--by", "run"])),
  "fabric mcp, to its first result": flat(async ({ time, world }) => {
    const { child, exited, text } = await time(async () => {
      const client = await startClient(world);
      return { ...client, text: (await client.exec("return 1;")).text };
    });
    return (child.stdin.end(), await exited, text === "1");
  }),
  "fabric dashboard, to its first frame": per(STOCK.ended.usual, "agents", async ({ time, world }) => {
    const press = await time(() => openDashboard(world, /\d+ running/));
    // It leaves the alternate screen.
    return (await press("q", /\?1049l/), true);
  }),
  "fabric worker": per(20, "agents", async ({ time, world, fabric, task, onPostgres }, n, flags = onPostgres("team")) => {
    const worker = world.fabric(["worker", "--label", "bench", ...flags]);
    const code = `return (await parallel(Array.from({ length: ${n} }), () => agent("${task("done")}", { on: "bench" }))).length`;
    return (await time(() => fabric("run", "-e", code, ...flags)).finally(() => (worker.kill("SIGTERM"), worker))) === String(n);
  }),
  "fabric doctor": flat(prints("store", () => ["doctor"])),
  "fabric setup": flat(async ({ time, fabric }) => await time(() => fabric("setup", "pi")) && fabric("setup", "pi", "--remove")),
  "fabric trust": flat(prints("", () => ["trust"])),
  "fabric completions": flat(prints("mesh", () => ["completions", "bash"])),
  "fabric types": flat(prints("declare", () => ["types"])),
  // Last, since it needs every session to have ended.
  "fabric copy-store": per(STOCK.events.usual, "events", async ({ time, world, fabric, fresh, onPostgres }, _, flags = onPostgres(fresh())) => {
    for (const pid of world.processes()) try { process.kill(pid, "SIGKILL"); } catch { /* it has just ended */ }
    await until("the sessions to end", () => world.processes().length === 0);
    return time(() => fabric("copy-store", ...flags));
  }),
};
