// Topics and keys.
import { deepStrictEqual as equal } from "node:assert";
import { sleep } from "../../e2e/harness/world.mjs";
import { range } from "../lib/figures.mjs";
import { fill, timed, warm } from "../lib/session.mjs";

/** @param {import("../bench.mjs").Session} pi */
async function publish(pi) {
  const ms = await timed(pi, `for (let i = 0; i < 500; i++) await mesh.publish({ topic: "t", text: "e" + i, data: { i } }); return 1;`, 1);
  await timed(pi, `return (await mesh.read({ topic: "t", after: 0, limit: 500 })).map((event) => event.text);`, range(500, (i) => `e${i}`));
  return ms;
}

/** @type {Record<string, import("../bench.mjs").Row>} */
export default {
  hostcall: { about: "1,000 mesh.get calls", async run(world) {
    const pi = await warm(world);
    await pi.run(`return mesh.put({ key: "k", value: 3 });`);
    return timed(pi, `let total = 0; for (let i = 0; i < 1000; i++) total += Number((await mesh.get({ key: "k" }))!.value); return total;`, 3000);
  } },

  publish: { about: "500 mesh.publish calls", run: async (world) => publish(await warm(world)) },

  "publish.later": { about: "the same, once Pi has done compiling its own code", async run(world) {
    const pi = await warm(world);
    await sleep(1500);
    return publish(pi);
  } },

  cas: { about: "claim 100 of 1,000 tasks by compare-and-swap", async run(world) {
    const pi = await warm(world);
    await fill(pi, 1000, `(await mesh.put({ key: "tasks/" + i, value: { status: "ready" }, ifVersion: 0 })).version`);
    const ms = await timed(pi, `
      for (let i = 0; i < 1000; i += 10) {
        const task = (await mesh.get({ key: "tasks/" + i }))!;
        await mesh.put({ key: task.key, value: { status: "claimed" }, ifVersion: task.version });
      }
      return 1;`, 1);
    await timed(pi, `
      const stale = await mesh.put({ key: "tasks/990", value: {}, ifVersion: 0 }).then(() => "accepted", () => "refused");
      return [stale, (await mesh.get({ key: "tasks/990" }))!.value];`, ["refused", { status: "claimed" }]);
    return ms;
  } },

  readlog: { about: "100 reads by topic from the middle of 3,000 events", async run(world) {
    const pi = await warm(world);
    const sequences = await fill(pi, 3000, `(await mesh.publish({ topic: "t" + (i % 10), text: "e" + i, data: { note: "x".repeat(200) } })).sequence`);
    return timed(pi, `
      const pages: string[] = [];
      for (const [i, after] of ${JSON.stringify(sequences.slice(1499, 1599))}.entries()) pages.push((await mesh.read({ topic: "t" + (i % 10), after, limit: 10 })).map((event) => event.text).join());
      return pages;`, range(100, (i) => range(10, (j) => `e${1500 + i + j * 10}`).join()));
  } },

  contend: { about: "two sessions add 200 each to one counter", async run(world) {
    const sessions = [await warm(world), await warm(world)];
    await sessions[0].run(`return mesh.put({ key: "count", value: 0 });`);
    const times = await Promise.all(sessions.map((pi, me) => timed(pi, `
      await mesh.put({ key: "ready/${me}", value: true });
      while (!(await mesh.get({ key: "ready/${1 - me}" }))) {}
      for (let added = 0; added < 200; ) {
        const { value, version } = (await mesh.get({ key: "count" }))!;
        added += await mesh.put({ key: "count", value: Number(value) + 1, ifVersion: version }).then(() => 1, () => 0);
      }
      return 1;`, 1)));
    const { value } = await sessions[0].run(`return mesh.get({ key: "count" });`);
    equal(value, 400, `400 swaps succeeded, but the counter is ${value}`);
    return Math.max(...times);
  } },
};
