// Messages to actors and to other sessions.
import { deepStrictEqual as equal, ok } from "node:assert";
import { join } from "node:path";
import { script, sleep, until } from "../../e2e/harness/world.mjs";
import { elapsed, median, warmMedian } from "../lib/figures.mjs";
import { asked, hello, readReadme, timed, warm } from "../lib/session.mjs";

/** One activation claims the next task of a queue that ten actors share, and asks for another while any is left. */
const CLAIM = `const { id, name } = await mesh.self(), key = "queues/" + (name.slice(4) % 20);
for (;;) {
  const { value = 0, version = 0 } = (await mesh.get({ key })) ?? {};
  if (value === 100) return "none left";
  if (!(await mesh.put({ key, value: value + 1, ifVersion: version }).catch(() => null))) continue;
  await mesh.put({ key: "claims/" + key + "/" + value, value: name, ifVersion: 0 });
  return (await agents.tell({ id, message: "Claim another." })).queued;
}`;

/** @type {(name: string, runner: string) => import("../bench.mjs").Row} */
const watchedBy = (name, runner) => ({
  about: `Main streams 20,000 chunks while a ${runner} actor watches message_update; .alone has no actor`,
  units: { [name]: "ms", [`${name}.alone`]: "ms" },
  async run(world) {
    // Two sessions that take turns, since each reply makes its session's next one slower.
    const [pi, plain] = [await warm(world), await warm(world)];
    const stream = (session) => elapsed(() => session.prompt(script({ say: "word ".repeat(20000), chunks: 20000 })));
    await pi.run(`return agents.create({ name: "watcher", instructions: script({ say: "seen" }), events: ["message_update"], extensions: false, runner: "${runner}" });`);
    const pairs = [];
    for (let i = 0; i < 6; i++) {
      const alone = await stream(plain);
      pairs.push([await stream(pi), alone]);
      await pi.run('return agents.ask({ id: "watcher", message: "Done?" });');
      await plain.run("return 1;");
    }
    await until("the actor's request", () => asked(world, "message_update")[0], 60_000);
    return [0, 1].map((side) => median(pairs.slice(1).map((pair) => pair[side])));
  },
});

/** @type {(world: import("../bench.mjs").World, other: import("../bench.mjs").Session, steer: (message: string) => Promise<number>) => Promise<number>} */
const timeSteers = (world, other, steer) => warmMedian(9, async (i) => {
  const ms = await steer(`turn ${i}`);
  await until("the steer to reach the model", () => asked(world, `turn ${i}`)[0]);
  await other.idle();
  await sleep((i * 61) % 250); // so that no polling interval is always met in the same phase
  return ms;
});

/** @type {Record<string, import("../bench.mjs").Row>} */
export default {
  ask: { about: "round trip to a warm actor", async run(world) {
    const pi = await warm(world);
    const { id } = await pi.run(`return agents.create({ name: "echo", instructions: "Answer." });`);
    const ms = await warmMedian(3, (i) => timed(pi, `return [(await agents.ask({ id: "${id}", message: "ping ${i} " + script({ say: "pong ${i}" }) })).text];`, [`pong ${i}`]));
    ok(asked(world, "ping 3")[0].turns.some((turn) => turn.text === "pong 0"), "the actor forgot its first answer");
    return ms;
  }, floor: { about: "a further prompt to a warm pi --mode rpc", async run(world) {
    const pi = await world.pi();
    return warmMedian(9, (i) => elapsed(() => hello(pi, `hi ${i}`)));
  } } },

  topic: { about: "publish until the subscriber's model request", async run(world) {
    const pi = await warm(world);
    const { id } = await pi.run(`return agents.create({ name: "reader", instructions: "Read.", topics: ["news"] });`);
    return warmMedian(3, async (i) => {
      const sent = await pi.run(`const now = Date.now(); await mesh.publish({ topic: "news", text: "item ${i} " + script({ say: "read" }) }); return now;`);
      const request = await until("the actor's request", () => asked(world, `item ${i}`)[0], 60_000);
      await until("an idle actor", async () => (await sleep(200), pi.run(`return (await agents.actorStatus({ id: "${id}" })).status === "idle";`)));
      return request.at - sent;
    });
  } },

  watched: watchedBy("watched", "pi"),
  "watched.native": watchedBy("watched.native", "native"),

  swarm: {
    about: "200 native actors claim 2,000 tasks, one in each two-turn activation, 16 at a time",
    command: true,
    config: { agents: { runner: "native", maxConcurrent: 16, maxPerExecution: 200 }, mesh: { maxReadEvents: 5000 } },
    async run(world) {
      const instructions = script({ tool: "fabric_exec", args: { code: CLAIM } }, { say: "claimed" });
      const ms = await elapsed(async () => {
        const { code, stderr } = await world.fabric(["run", "-s", `role=${instructions}`, "-e", `
          for (let i = 0; i < 200; i++) await agents.create({ name: "bee " + i, instructions: π.role, topics: ["start"], tools: [] });
          await mesh.publish({ topic: "start" });`]);
        equal(code, 0, stderr);
      });
      const { stdout } = await world.fabric(["run", "-e", 'return (await mesh.list({ prefix: "claims/", limit: 5000 })).length;']);
      equal([Number(stdout), world.model.requests.length], [2000, 2 * 2200]);
      return ms;
    },
  },

  steer: {
    about: "an acknowledged steer to another session",
    async run(world) {
      const [pi, other] = [await warm(world), await warm(world)];
      const { id } = await other.run("return agents.main();");
      await until("the other session to be listed", () => pi.run(`return (await agents.peers()).some((peer) => peer.id === "${id}");`));
      return timeSteers(world, other, (message) => timed(pi, `return (await agents.steer({ id: "${id}", message: "${message}" })).acknowledged;`, true));
    },
    floor: { about: "a Pi tool that only writes to the other session's socket", async run(_, newWorld) {
      const world = await newWorld({ extension: join(import.meta.dirname, "../lib/relay.mjs") });
      const [pi, other] = [await world.pi(), await world.pi()];
      for (const session of [pi, other]) await readReadme(session);
      return timeSteers(world, other, async (message) => {
        const { text, ms } = await pi.call("relay", { pid: other.pid, message });
        equal(text, "acknowledged");
        return ms;
      });
    } },
  },
};
