// fabric dashboard on a 200x50 terminal. util-linux's script(1) lends it one, so that each frame is timed as it arrives.
import { spawn } from "node:child_process";

/** @import { World } from "../bench.mjs" */

/**
 * Opens the dashboard. Gives a function that presses a key and waits until the output matches.
 * @type {(world: World, ready: RegExp) => Promise<(key: string, expected: RegExp) => Promise<void>>}
 */
export async function openDashboard(world, ready) {
  const child = spawn("script", ["-qfc", 'stty cols 200 rows 50; exec "$FABRIC_BIN" dashboard', "/dev/null"], { cwd: world.project, env: world.env });
  let onOutput = () => {};
  child.stdout.setEncoding("utf8").on("data", (text) => onOutput(text));
  const press = (key, expected, output = "") => new Promise((shown) => {
    onOutput = (text) => expected.test((output += text)) && shown();
    child.stdin.write(key);
  });
  await press("", ready);
  return press;
}
