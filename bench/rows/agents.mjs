// One-shot children.
import { deepStrictEqual as equal, ok } from "node:assert";
import { script } from "../../e2e/harness/world.mjs";
import { elapsed, range, warmMedian } from "../lib/figures.mjs";
import { hello, startup, timed, warm } from "../lib/session.mjs";
import { subagentFanout, subagentsInTurn } from "../lib/subagents.mjs";

/**
 * Milliseconds per child, for `count` back to back after one that warms the disk caches.
 * @type {(runner: string, count: number) => import("../bench.mjs").Run}
 */
const children = (runner, count) => async (world) => {
  const pi = await warm(world);
  const batch = (n) => timed(pi, `
    const texts: string[] = [];
    for (let i = 0; i < ${n}; i++) texts.push((await agents.run({ runner: "${runner}", task: "Go. " + script({ say: "child " + i }) })).text);
    return texts;`, range(n, (i) => `child ${i}`));
  await batch(1);
  return (await batch(count)) / count;
};

/** @type {Record<string, import("../bench.mjs").Row>} */
export default {
  agent: {
    about: "one Pi child, back to back",
    run: children("pi", 5),
    subagents: subagentsInTurn(5),
    floor: { about: "bare pi --mode rpc, spawn to settled", run: startup((pi) => hello(pi, "hi")) },
  },

  fanout: { about: "16 Pi children, 4 at a time", subagents: subagentFanout, async run(world) {
    const ms = await timed(await warm(world), `
      const child = (i: number) => async () => (await agents.run({ runner: "pi", task: script({ say: "child " + i }) })).text;
      return parallel(Array.from({ length: 16 }, (_, i) => child(i)), { concurrency: 4 });`, range(16, (i) => `child ${i}`));
    ok(world.model.peak() <= 4, "more than 4 children at once");
    return ms;
  } },

  claude: {
    about: "one Claude child, back to back",
    run: children("claude", 3),
    floor: { about: "bare claude -p, spawn to exit", run: (world) => warmMedian(3, () => elapsed(async () => {
      const { stdout } = await world.command("claude", ["-p", "--no-session-persistence"], { input: `Go. ${script({ say: "hi" })}` });
      equal(stdout.trim(), "hi");
    })) },
  },
};
