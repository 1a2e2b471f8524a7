// Further "machines" in a world: each has a home and a clone of its own, and they share only the database and the model.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { PRELUDE, put, until } from "./world.mjs";

/**
 * Pushes the world's project to a new origin. `close` ends every process that the machines started.
 * @param {Awaited<ReturnType<typeof import("./world.mjs").createWorld>>} world
 * @param {string} storeUrl
 */
export function createTeam(world, storeUrl) {
  const [origin, ownNamespace, children] = [join(world.root, "origin.git"), randomUUID(), []];
  world.git("clone", "-q", "--bare", ".", origin);
  let count = 0;

  /** @param {{ url?: string, namespace?: string | null, agents?: object, config?: object }} [options] */
  function machine({ url = storeUrl, namespace = ownNamespace, agents, config } = {}) {
    const root = join(world.root, `machine-${++count}`);
    const [home, project] = [join(root, "home"), join(root, "project")];
    cpSync(world.home, home, { recursive: true });
    put(join(home, ".pi/agent/fabric.json"), { mesh: { namespace: namespace ?? undefined }, agents: { runner: "native", ...agents }, ...config });
    world.git("clone", "-q", origin, project);
    const env = { ...world.env, HOME: home, FABRIC_STORE_URL: url };

    /** The process, with its output so far and `ended`, a promise of its exit status. */
    const fabric = (...args) => {
      const child = spawn(process.env.FABRIC_BIN, args, { cwd: project, env, stdio: ["ignore", "pipe", "pipe"] });
      const running = { stdout: "", stderr: "", ended: once(child, "close").then(([code]) => code), pid: child.pid, kill: (signal) => child.kill(signal) };
      for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (data) => (running[name] += data));
      children.push(child);
      return running;
    };
    const report = async (running) => ({ code: await running.ended, stderr: running.stderr, ...JSON.parse(running.stdout) });
    const start = (code, ...flags) => {
      const running = fabric("run", "--json", ...flags, "-e", PRELUDE + code);
      return Object.assign(running, { report: () => report(running) });
    };
    return {
      home, project, env, fabric, start,
      run: (...args) => start(...args).report(),
      async json(...args) { const running = fabric(...args, "--json"); await running.ended; return JSON.parse(running.stdout); },
      async worker(...flags) {
        const running = fabric("worker", "--json", ...flags);
        await until("a worker to start", () => running.stdout.includes("\n"));
        return Object.assign(running, JSON.parse(running.stdout));
      },
      git: (...args) => execFileSync("git", args, { cwd: project, env, encoding: "utf8" }).trim(),
      file: (path) => (existsSync(join(project, path)) ? readFileSync(join(project, path), "utf8") : undefined),
    };
  }
  return { machine, namespace: ownNamespace, close: () => children.forEach((child) => child.kill("SIGKILL")) };
}
