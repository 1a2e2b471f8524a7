// The fabric command outside Pi. A command is timed whole, from spawn to exit.
import { deepStrictEqual as equal, match, ok } from "node:assert";
import { join } from "node:path";
import { startClient } from "../../e2e/harness/mcp.mjs";
import { PRELUDE, put, script } from "../../e2e/harness/world.mjs";
import { example, output } from "../lib/commands.mjs";
import { elapsed, range, warmMedian } from "../lib/figures.mjs";
import { cpuAndPeak } from "../lib/processes.mjs";
import { tree } from "../lib/tree.mjs";

/** @import { Row, Run, World } from "../bench.mjs" */

/** @type {(world: World, code: string) => Promise<string>} */
const run = (world, code) => output(world, process.env.FABRIC_BIN, ["run", "-e", code]);

/** The first reply is slow, so that all the agents are alive at once. */
const TWO_TURNS = script({ sleep: 8000, tool: "read", args: { path: "README.md" } }, { say: "$tool" });

/** @type {(world: World, count: number) => Promise<void>} */
const twoTurnAgents = async (world, count) => equal(await run(world, `
  const texts = await parallel(Array.from({ length: ${count} }), () => agent("${TWO_TURNS}"));
  return texts.filter((text) => text.includes("demo")).length;`), String(count));

/** @type {(world: World, work: () => Promise<unknown>) => Promise<number[]>} */
async function thousandAtOnce(world, work) {
  const before = world.model.requests.length;
  const figures = await cpuAndPeak(world, work);
  equal([world.model.requests.length - before, world.model.peak()], [2000, 1000]);
  return figures;
}

/**
 * Has one of the crates' examples make the requests of a two-turn agent, a thousand times.
 * @type {(name: string, args: (url: string, bodies: string[]) => string[]) => Run}
 */
const onExample = (name, args) => async (world) => {
  await twoTurnAgents(world, 1);
  const bodies = world.model.requests.map(({ body }) => JSON.stringify(body));
  return thousandAtOnce(world, () => output(world, example(name), args(`${world.model.url}/v1`, bodies)));
};

const PATTERN = "marker_12345_h.re";

/** @type {(search: () => Promise<string>) => Promise<number>} */
const timeSearch = (search) => warmMedian(7, () => elapsed(async () => match(await search(), /^\S*f12345\.ts:51:.*$/)));

/** @type {(run: Run) => Run} */
const onLargeTree = (run) => (world, newWorld) => {
  for (const [name, content] of Object.entries(tree(20_000))) put(join(world.project, name), content);
  return run(world, newWorld);
};

/** @type {Record<string, Row>} */
export default {
  run: {
    about: "fabric run -e 'return 1'",
    command: true,
    run: (world) => warmMedian(21, () => elapsed(async () => equal(await run(world, "return 1"), "1"))),
    floor: { about: "node -e 0", run: (world) => warmMedian(21, () => elapsed(() => output(world, process.execPath, ["-e", "0"]))) },
  },

  native: {
    about: "16 native agents, 4 at a time; compare with fanout",
    command: true,
    config: { agents: { runner: "native" } },
    async run(world) {
      const ms = await warmMedian(5, () => elapsed(async () => equal(await run(world, `${PRELUDE}
        return (await parallel(Array.from({ length: 16 }), (_, i) => agent(script({ say: "child " + i })), 4)).join();`), range(16, (i) => `child ${i}`).join())));
      ok(world.model.peak() <= 4, "more than 4 agents at once");
      return ms;
    },
  },

  thousand: {
    about: "CPU and peak memory of 1,000 native two-turn agents at once",
    command: true,
    units: { thousand: "s", "thousand.memory": "MB" },
    config: { agents: { runner: "native", maxConcurrent: 1000, maxPerExecution: 1000 } },
    run: (world) => thousandAtOnce(world, () => twoTurnAgents(world, 1000)),
    floor: [
      { about: "a client that posts the same bytes and parses nothing", run: onExample("bare_client", (url, bodies) => [`${url}/chat/completions`, "1000", ...bodies]) },
      { about: "the model library alone", run: onExample("library_client", (url, bodies) => [url, "1000", bodies[0]]) },
    ],
  },

  search: {
    about: "pi.grep over 20,000 files, through fabric mcp, and as a command of its own",
    command: true,
    units: { search: "ms", "search.command": "ms" },
    run: onLargeTree(async (world) => {
      const [client, code] = [await startClient(world), `return pi.grep("${PATTERN}", "src");`];
      return [await timeSearch(async () => (await client.exec(code)).text), await timeSearch(() => run(world, code))];
    }),
    floor: { about: "rg", run: onLargeTree(async (world) => {
      const ms = await timeSearch(() => output(world, "rg", ["--hidden", "--line-number", PATTERN, "src"]));
      return [ms, ms];
    }) },
  },
};
