// Frames of fabric dashboard.
import { deepStrictEqual as equal } from "node:assert";
import { appendFileSync } from "node:fs";
import { script, sleep, until } from "../../e2e/harness/world.mjs";
import { openDashboard } from "../lib/dashboard.mjs";
import { elapsed, warmMedian } from "../lib/figures.mjs";
import { cpuDuring } from "../lib/processes.mjs";

/** @import { Row, World } from "../bench.mjs" */

/** @type {(world: World) => Promise<string>} */
async function endedAgent(world) {
  const { code, stdout, stderr } = await world.fabric(["run", "-e", `return (await agents.log({ id: (await agents.run({ name: "only", task: "hi" })).id })).logFile`]);
  equal(code, 0, stderr);
  return stdout.trim();
}

const config = { agents: { runner: "native", maxConcurrent: 1000, maxPerExecution: 1000 } };

/** @type {Record<string, Row>} */
export default {
  frame: {
    about: "from a key to the dashboard's frame, with 1,000 live agents",
    command: true,
    config,
    async run(world) {
      world.fabric(["run", "-e", `await parallel(Array.from({ length: 1000 }), () => agent("${script({ sleep: 600_000 })}"))`]);
      await until("every agent's request", () => world.model.peak() === 1000, 100_000);
      const press = await openDashboard(world, /1000 running/);
      return warmMedian(101, (i) => elapsed(() => press("j", new RegExp(` ${i + 2}/1000`))));
    },
  },

  transcript: {
    about: "from a key to the end of a 1 GB log on the dashboard",
    command: true,
    config,
    async run(world) {
      const log = await endedAgent(world);
      const entry = (output) => `${JSON.stringify({ at: 0, type: "tool_result", id: "1", output, isError: false })}\n`;
      const block = entry("a line of output\n".repeat(230)).repeat(4000);
      for (let size = 0; size < 2 ** 30; size += block.length) appendFileSync(log, block);
      appendFileSync(log, entry("the very end"));
      const press = await openDashboard(world, /only/);
      return warmMedian(11, async () => {
        const ms = await elapsed(() => press("\r", /the very end/));
        await press("q", /Programs/);
        return ms;
      });
    },
  },

  still: {
    about: "CPU of an open dashboard while nothing runs",
    command: true,
    unit: "ms/s",
    config,
    async run(world) {
      await endedAgent(world);
      await openDashboard(world, /only/);
      await sleep(500);
      return (1000 * (await cpuDuring(world, () => sleep(5000)))) / 5;
    },
  },
};
