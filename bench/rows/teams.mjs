// Several machines, each row on a PostgreSQL of its own that syncs its commits.
import { deepStrictEqual as equal } from "node:assert";
import { readFileSync } from "node:fs";
import { createTeam } from "../../e2e/harness/machines.mjs";
import { startLink, startPostgres } from "../../e2e/harness/postgres.mjs";
import { checkout, script, until } from "../../e2e/harness/world.mjs";
import { elapsed, range, sum } from "../lib/figures.mjs";

/** @import { Row, Run } from "../bench.mjs" */

const RUNS = Number(process.env.FABRIC_BENCH_RUNS ?? 10_000);
const PLACES = Number(process.env.FABRIC_BENCH_PLACES ?? 100);
const MODEL_MS = Number(process.env.FABRIC_BENCH_MODEL_MS ?? 5000);
const STEERS = 200;
const MS_PER_TICK = 10;

/** @type {(work: (team: ReturnType<typeof createTeam>, server: ReturnType<typeof startPostgres>, ...rest: Parameters<Run>) => Promise<number[]>) => Run} */
const onOwnServer = (work) => async (world, newWorld) => {
  const server = startPostgres("-c fsync=on");
  const team = createTeam(world, server.url);
  return work(team, server, world, newWorld).finally(() => (team.close(), server.stop()));
};

/** @type {(pid: number | string) => number} The CPU milliseconds of a process and of its children, live or ended. */
function treeCpu(pid) {
  try {
    const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ").slice(11, 15);
    const children = readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean);
    return sum(ticks.map(Number)) * MS_PER_TICK + sum(children.map(treeCpu));
  } catch { return 0; }
}

/** @type {Record<string, Row>} */
export default {
  "team.steer": {
    about: "database round trips of a steer, in all hosts together: from Pi to another session's agent, to one on a worker, and to that from a journalled program",
    command: true,
    units: { "team.steer": "trips", "team.steer.worker": "trips", "team.steer.journalled": "trips" },
    run: onOwnServer(async (team, server, world, newWorld) => {
      const link = await startLink(server.url);
      const machine = () => team.machine({ url: link.url });
      const startAgent = async (options) => {
        const asked = world.model.requests.length;
        machine().start(`return agents.run(${JSON.stringify({ task: script({ sleep: 100_000 }), ...options })});`);
        await until("the agent's request", () => world.model.requests.length > asked);
      };
      /** The difference between two programs, so that all but their steers cancels out. */
      const tripsPerSteer = async (run) => {
        const trips = [];
        for (const count of [1, 1, 1 + STEERS]) {
          const before = link.roundTrips;
          equal(await run(`const { id } = (await agents.members({ kinds: ["agent"] })).at(-1);
            for (let i = 0; i < ${count}; i++) await agents.steer({ id, message: "turn left" });
            return true;`), true);
          trips.push(link.roundTrips - before);
        }
        return (trips[2] - trips[1]) / STEERS;
      };
      const pi = await (await newWorld({ extension: checkout, config: { mesh: { url: link.url, namespace: team.namespace } } })).pi();
      await startAgent({});
      const direct = await tripsPerSteer(pi.run);
      await machine().worker();
      await startAgent({ on: "any" });
      const shell = machine();
      return [direct, await tripsPerSteer(pi.run), await tripsPerSteer(async (code) => (await shell.run(code)).value).finally(link.close)];
    }),
  },

  "team.workers": {
    about: `${RUNS} native runs of ${MODEL_MS} ms over 1, 2 and 4 workers of ${PLACES} places; the last one's time over linear, and its load on the database for each run`,
    command: true,
    limitMs: 1_800_000,
    units: { "team.workers.1": "s", "team.workers.2": "s", "team.workers.4": "s", "team.scaling": "x", "team.db.cpu": "ms", "team.db.commits": "n", "team.db.wal": "kB" },
    run: onOwnServer(async (team, server, world) => {
      const load = () => [treeCpu(server.pid()), ...server.sql("SELECT txid_current(), (pg_current_wal_lsn() - '0/0') / 1000").split("|").map(Number)];
      const seconds = [];
      let perRun = [];
      for (const more of [1, 1, 2]) {
        await Promise.all(range(more, () => team.machine({ agents: { maxConcurrent: PLACES } }).worker()));
        const [requester, before] = [team.machine({ agents: { maxPerExecution: RUNS } }), load()];
        seconds.push(await elapsed(async () => {
          const { value, error } = await requester.run(`const task = script({ sleep: ${MODEL_MS}, say: "ok" });
            const runs = await Promise.all(Array.from({ length: ${RUNS} }, () => agents.run({ task, on: "any" })));
            return runs.filter(({ text }) => text === "ok").length;`);
          equal([value, error, world.model.requests.splice(0).length], [RUNS, undefined, RUNS]);
        }) / 1000);
        perRun = load().map((after, i) => (after - before[i]) / RUNS);
      }
      return [...seconds, seconds[2] / (seconds[0] / 4), ...perRun];
    }),
  },
};
