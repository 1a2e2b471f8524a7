// What the journal costs, and what a resume saves.
import { deepStrictEqual as equal } from "node:assert";
import { script } from "../../e2e/harness/world.mjs";
import { elapsed, warmMedian } from "../lib/figures.mjs";

/** @import { Row, Run, World } from "../bench.mjs" */

/** @type {(world: World, ...args: string[]) => Promise<{ id: string, value: number, agents: { reused: number } }>} */
async function run(world, ...args) {
  const { code, stdout, stderr } = await world.fabric(["run", "--json", ...args]);
  equal(code, 0, stderr.slice(-500));
  return JSON.parse(stdout);
}

const TWO_TURNS = script({ tool: "read", args: { path: "README.md" } }, { say: "$tool" });
const THOUSAND = `const texts = await parallel(Array.from({ length: 1000 }), (_, i) => agent(i + " ${TWO_TURNS}"), 50);
  return texts.filter((text) => text.includes("demo")).length;`;

/** @type {(journal: boolean) => Run} */
const thousand = (journal) => (world) => warmMedian(3, () => elapsed(async () => {
  equal((await run(world, "-c", `executor.journal=${journal}`, "-e", THOUSAND)).value, 1000);
}));

/** A thousand agents, each with nine calls of its own. */
const TEN_THOUSAND = `const counts = await parallel(Array.from({ length: 1000 }), async (_, i) => {
    const text = await agent("item " + i);
    let seen = 0;
    for (let step = 0; step < 3; step++) {
      await pi.read("README.md");
      await mesh.put({ key: "item-" + i, value: text + step });
      seen += Number((await mesh.get({ key: "item-" + i })).value === text + step);
    }
    return seen;
  }, 50);
  return counts.reduce((a, b) => a + b);`;

const config = { agents: { runner: "native", maxConcurrent: 50, maxPerExecution: 1000 } };

/** @type {Record<string, Row>} */
export default {
  journal: {
    about: "1,000 native two-turn agents, 50 at a time",
    command: true,
    config,
    run: thousand(true),
    floor: { about: "the same with executor.journal off", run: thousand(false) },
  },

  replay: {
    about: "making 10,000 calls, 1,000 of them agents, and then replaying them",
    command: true,
    units: { "replay.making": "ms", replay: "ms" },
    config,
    async run(world) {
      const making = await elapsed(async () => equal((await run(world, "-e", TEN_THOUSAND)).value, 3000));
      const replaying = await elapsed(async () => {
        const { value, agents } = await run(world, "--resume", "last");
        equal([value, agents.reused, world.model.requests.length], [3000, 1000, 1000]);
      });
      return [making, replaying];
    },
  },
};
