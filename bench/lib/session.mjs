// What rows do in a Pi session. Each helper checks its result, so that a wrong answer is never a fast one.
import { deepStrictEqual as equal, ok } from "node:assert";
import { script } from "../../e2e/harness/world.mjs";
import { elapsed, warmMedian } from "./figures.mjs";

/** @import { Session, World } from "../bench.mjs" */

/**
 * Runs a program, checks what it returns, and gives the tool call's milliseconds.
 * @type {(pi: Pick<Session, "exec">, code: string, expected: unknown) => Promise<number>}
 */
export async function timed(pi, code, expected) {
  const { text, isError, ms } = await pi.exec(code);
  ok(!isError, text);
  equal(JSON.parse(text), expected);
  return ms;
}

/**
 * A session that has already run one program.
 * @type {(world: World) => Promise<Session>}
 */
export async function warm(world) {
  const pi = await world.pi();
  await timed(pi, "return 1;", 1);
  return pi;
}

/**
 * Set-up: evaluates `expression` for each `i` below `count`, 250 to a program, and gives the values.
 * @type {(pi: Session, count: number, expression: string) => Promise<unknown[]>}
 */
export async function fill(pi, count, expression) {
  const values = [];
  for (let from = 0; from < count; from += 250) {
    values.push(...await pi.run(`const values = []; for (let i = ${from}; i < ${from + 250}; i++) values.push(${expression}); return values;`));
  }
  return values;
}

/**
 * Model requests whose newest user turn has `text`. Give it a space: Main's own prompts are URL-encoded and have none.
 * @type {(world: World, text: string) => World["model"]["requests"]}
 */
export const asked = (world, text) => world.model.requests.filter(({ turns }) => turns.findLast((turn) => turn.role === "user")?.text.includes(text));

/** @type {(firstCall: (pi: Session) => Promise<unknown>) => (world: World) => Promise<number>} */
export const startup = (firstCall) => (world) => warmMedian(3, async () => {
  let pi;
  const ms = await elapsed(async () => firstCall((pi = await world.pi())));
  await pi.quit();
  return ms;
});

/** @type {(pi: Session) => Promise<void>} */
export const readReadme = async (pi) => equal((await pi.call("read", { path: "README.md" })).text.trim(), "demo");

/** @type {(pi: Session, say: string) => Promise<void>} */
export async function hello(pi, say) {
  await pi.prompt(script({ say }));
  equal(pi.events.findLast((event) => event.type === "message_end").message.content.at(-1).text, say);
}
