// Commands that rows run.
import { strictEqual as equal } from "node:assert";
import { dirname, join } from "node:path";

/** @type {(world: import("../bench.mjs").World, program: string, args: string[]) => Promise<string>} */
export async function output(world, program, args) {
  const { code, stdout, stderr } = await world.command(program, args);
  equal(code, 0, stderr);
  return stdout.trim();
}

/**
 * The path of a floor that is built with the command, from a crate's `examples`.
 * @type {(name: string) => string}
 */
export const example = (name) => join(dirname(process.env.FABRIC_BIN), "examples", name);
