// The rows that the package pi-subagents enters, through its `subagent` tool in the foreground.
import { ok } from "node:assert";
import { join } from "node:path";
import { put, script } from "../../e2e/harness/world.mjs";
import { range, sum } from "./figures.mjs";

/** @import { Run, Session } from "../bench.mjs" */

/**
 * Without `async: false`, a child of a foreground workflow is far slower.
 * @type {(i: number) => { agent: string, task: string, async: false }}
 */
const child = (i) => ({ agent: "delegate", task: `Go. ${script({ say: `child ${i}.` })}`, async: false });

/** @type {(pi: Session, args: object, children: number[]) => Promise<number>} */
async function call(pi, args, children) {
  const { text, isError, ms } = await pi.call("subagent", { ...args, async: false });
  ok(!isError && children.every((i) => text.includes(`child ${i}.`)), text);
  return ms;
}

/**
 * Milliseconds per child, for `count` back to back after one that warms up.
 * @type {(count: number) => Run}
 */
export const subagentsInTurn = (count) => async (world) => {
  const pi = await world.pi();
  const times = [];
  for (let i = 0; i <= count; i++) times.push(await call(pi, child(i), [i]));
  return sum(times.slice(1)) / count;
};

/**
 * 16 children, 4 at a time. One child runs first, so that loading the package's code is not counted.
 * @type {Run}
 */
export async function subagentFanout(world) {
  const workflow = join(world.root, "fanout.js");
  const children = range(16, (i) => ({ key: `c${i}`, ...child(i) }));
  put(workflow, `return (await runs.all(${JSON.stringify(children)})).map((result) => result.output);`);
  const pi = await world.pi();
  await call(pi, child(0), [0]);
  const ms = await call(pi, { workflow, options: { globalConcurrencyLimit: 4 } }, range(16));
  ok(world.model.peak() <= 4, "more than 4 children at once");
  return ms;
}
