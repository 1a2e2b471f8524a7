#!/usr/bin/env node
// Times worktrees on a large repository, beside bare git. Prints the median milliseconds of five rounds.
//
//   [FABRIC_BIN=target/release/fabric] node bench/worktree.mjs [FILES]
import { deepStrictEqual as equal } from "node:assert";
import { join } from "node:path";
import { createWorld, script } from "../e2e/harness/world.mjs";

const count = Number(process.argv[2] ?? 20_000);
const files = Object.fromEntries(Array.from({ length: count }, (_, i) => [`d${i % 200}/f${i}`, `line ${i}\n`.repeat(200)]));
const noGc = { GIT_CONFIG_COUNT: "1", GIT_CONFIG_KEY_0: "gc.auto", GIT_CONFIG_VALUE_0: "0" };
const world = await createWorld({ files, env: noGc, config: { agents: { runner: "native" } } });

/** @param {string[]} args @returns {number} */
function timeGit(...args) {
  const start = Date.now();
  world.git(...args);
  return Date.now() - start;
}

/** @param {string} name @returns {Record<string, number>} */
function bareGit(name) {
  const path = join(world.root, name);
  const create = timeGit("worktree", "add", "-q", "-b", name, path);
  world.git("-C", path, "mv", "d0", name);
  const commit = timeGit("-C", path, "add", "-A") + timeGit("-C", path, "commit", "-qm", name);
  return { create, commit, cleanup: timeGit("worktree", "remove", path) + timeGit("branch", "-qD", name) };
}

/** Creation lasts until the agent's first model request, and the commit from its last. @param {string} name @returns {Promise<Record<string, number>>} */
async function fabric(name) {
  const task = script({ tool: "bash", args: { command: `git mv d0 ${name}` } }, { say: "ok" });
  const { stdout } = await world.fabric(["run", "--json", "-s", `task=${task}`, "-e", `
    const started = Date.now();
    const { id, changes } = await agents.run({ task: π.task, worktree: true });
    const ended = Date.now();
    await agents.cleanup({ id, deleteBranch: true });
    return { started, ended, cleanup: Date.now() - ended, changed: changes!.files.length };`]);
  const { started, ended, cleanup, changed } = JSON.parse(stdout).value;
  equal(changed, 2 * Math.ceil(count / 200));
  const [first, last] = world.model.requests.slice(-2);
  return { create: first.at - started, commit: ended - last.at, cleanup };
}

try {
  world.git("repack", "-adq");
  const rounds = { git: [], fabric: [] };
  for (let i = 0; i < 5; i++) {
    rounds.git.push(bareGit(`round${i}`));
    rounds.fabric.push(await fabric(`round${i}`));
  }
  const medians = (step) => Object.entries(rounds).map(([name, all]) => [name, all.map((round) => round[step]).sort((a, b) => a - b)[2]]);
  console.table(Object.fromEntries(["create", "commit", "cleanup"].map((step) => [step, Object.fromEntries(medians(step))])));
} finally {
  await world.close();
}
