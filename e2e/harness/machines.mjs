// Further "machines" in a world: each has a home and a clone of its own, and they share only the database and the model.
import { execFileSync, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { cpSync, existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { test as nodeTest } from "node:test";
import { postgresUrl } from "./postgres.mjs";
import { PRELUDE, createWorld, killAt, processesAt, put, startPi, until } from "./world.mjs";

/**
 * Pushes the world's project to a new origin. `close` ends every process that the machines started.
 * @param {Awaited<ReturnType<typeof import("./world.mjs").createWorld>>} world
 * @param {string} storeUrl
 */
export function createTeam(world, storeUrl) {
  const [origin, ownNamespace, homes] = [join(world.root, "origin.git"), randomUUID(), []];
  world.git("clone", "-q", "--bare", ".", origin);

  /** @param {{ url?: string, namespace?: string | null, agents?: object, config?: object }} [options] */
  function machine({ url = storeUrl, namespace = ownNamespace, agents, config } = {}) {
    const root = join(world.root, `machine-${homes.length + 1}`);
    const [home, project] = [join(root, "home"), join(root, "project")];
    homes.push(home);
    cpSync(world.home, home, { recursive: true });
    put(join(home, ".pi/agent/fabric.json"), { mesh: { namespace: namespace ?? undefined }, agents: { runner: "native", ...agents }, ...config });
    world.git("clone", "-q", origin, project);
    const env = { ...world.env, HOME: home, FABRIC_STORE_URL: url };

    /** The process, with its output so far and `ended`, a promise of its exit status. */
    const fabric = (...args) => {
      const child = spawn(process.env.FABRIC_BIN, args, { cwd: project, env, stdio: ["ignore", "pipe", "pipe"] });
      const running = { stdout: "", stderr: "", ended: once(child, "close").then(([code]) => code), pid: child.pid, kill: (signal) => child.kill(signal) };
      for (const name of ["stdout", "stderr"]) child[name].setEncoding("utf8").on("data", (data) => (running[name] += data));
      return running;
    };
    const report = async (running) => ({ code: await running.ended, stderr: running.stderr, ...JSON.parse(running.stdout) });
    const start = (code, ...flags) => {
      const running = fabric("run", "--json", ...flags, "-e", PRELUDE + code);
      return Object.assign(running, { report: () => report(running) });
    };
    return {
      root, home, project, env, fabric, start,
      processes: () => processesAt(home),
      pi: (args) => startPi({ project, env }, process.env.FABRIC_PACKAGE, args),
      /** Kills its processes, and leaves nothing at its paths. */
      vanish: () => (killAt(home), renameSync(root, `${root}.away`)),
      comeBack: () => renameSync(`${root}.away`, root),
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
  return { machine, namespace: ownNamespace, close: () => homes.forEach(killAt) };
}

/** A test in a world of its own, whose body gets `{ world, machine, gate, t }`. */
export const test = (name, body) => nodeTest(name, { timeout: 240_000 }, async (t) => {
  const world = await createWorld({ files: { "README.md": "demo\n", "src/a.txt": "a\n" } });
  const team = createTeam(world, postgresUrl());
  t.after(() => (team.close(), world.close()));
  /** A step that holds every agent that takes it, on any machine, until `open`. */
  const gate = (name = "gate") => {
    const path = join(world.root, name);
    const arrivals = () => (existsSync(`${path}.reached`) ? readFileSync(`${path}.reached`, "utf8").trim().split("\n") : []);
    return {
      step: { tool: "bash", args: { command: `echo "$HOME" >> ${path}.reached; until [ -e ${path}.open ]; do sleep 0.05; done` } },
      arrivals,
      reached: (count = 1) => until(`${count} to reach ${name}`, () => arrivals().length >= count, 60_000),
      open: () => put(`${path}.open`, ""),
    };
  };
  await body({ world, machine: team.machine, gate, t });
});

export const agentsSeenBy = async (machine) => (await machine.json("ps")).filter(({ kind }) => kind === "agent");
export const agentSeenBy = (machine, matches = () => true) => until("an agent in the directory", async () => (await agentsSeenBy(machine)).find(matches));
