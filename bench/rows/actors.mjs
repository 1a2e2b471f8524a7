// Messages to actors and to other sessions.
import { ok } from "node:assert";
import { sleep, until } from "../../e2e/harness/world.mjs";
import { elapsed, warmMedian } from "../lib/figures.mjs";
import { asked, hello, timed, warm } from "../lib/session.mjs";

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

  steer: { about: "an acknowledged steer to another session", async run(world) {
    const [pi, other] = [await warm(world), await warm(world)];
    const { id } = await other.run("return agents.main();");
    await until("the other session to be listed", () => pi.run(`return (await agents.peers()).some((peer) => peer.id === "${id}");`));
    return warmMedian(9, async (i) => {
      const ms = await timed(pi, `return (await agents.steer({ id: "${id}", message: "turn ${i}" })).acknowledged;`, true);
      await until("the steer to reach the model", () => asked(world, `turn ${i}`)[0]);
      await other.idle();
      await sleep((i * 61) % 250); // so that no polling interval is always met in the same phase
      return ms;
    });
  } },
};
