// The life of a worktree on a large repository.
import { deepStrictEqual as equal } from "node:assert";
import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { put, script } from "../../e2e/harness/world.mjs";
import { elapsed } from "../lib/figures.mjs";
import { tree } from "../lib/tree.mjs";

/** @import { Row, Run, World } from "../bench.mjs" */

/** @type {(work: (world: World) => Promise<number[]>) => Run} */
const onLargeRepository = (work) => (world) => {
  // Straight into a pack: 20,000 loose objects are slow to write, and start a collection in the background.
  const files = Object.entries(tree(20_000)).map(([name, text]) => `M 644 inline ${name}\ndata ${text.length}\n${text}\n`);
  const commit = "commit refs/heads/large\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n";
  execFileSync("git", ["fast-import", "--quiet"], { cwd: world.project, env: world.env, input: commit + files.join("") });
  world.git("switch", "-q", "large");
  return work(world);
};

/** @type {Record<string, Row>} */
export default {
  worktree: {
    about: "create a worktree of 20,000 files, commit one edit, remove it",
    command: true,
    units: { worktree: "ms", "worktree.commit": "ms", "worktree.remove": "ms" },
    config: { agents: { runner: "native" } },
    // Creation lasts until the agent's first model request, and the commit from its last.
    run: onLargeRepository(async (world) => {
      const task = script({ tool: "write", args: { path: "new.txt", content: "new" } }, { say: "ok" });
      const { stdout } = await world.fabric(["run", "--json", "-e", `
        const started = Date.now();
        const { id, changes } = await agents.run({ task: "${task}", worktree: true });
        const ended = Date.now();
        await agents.cleanup({ id, deleteBranch: true });
        return { started, ended, removal: Date.now() - ended, changes };`]);
      const { started, ended, removal, changes } = JSON.parse(stdout).value;
      equal(changes.files, ["new.txt"]);
      const [first, last] = world.model.requests;
      return [first.at - started, ended - last.at, removal];
    }),
    floor: { about: "bare git", run: onLargeRepository(async (world) => {
      const path = join(world.root, "bare");
      const git = (...commands) => elapsed(() => commands.map((args) => world.git(...args)));
      const creation = await git(["worktree", "add", "-qb", "bare", path]);
      put(join(path, "new.txt"), "new");
      const commit = await git(["-C", path, "add", "-A"], ["-C", path, "commit", "-qm", "new"]);
      return [creation, commit, await git(["worktree", "remove", path], ["branch", "-qD", "bare"])];
    }) },
  },
};
