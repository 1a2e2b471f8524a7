// CPU and memory.
import { sleep, until } from "../../e2e/harness/world.mjs";
import { cpuDuring, isPiChild, megabytes, processesOf, pss } from "../lib/processes.mjs";
import { asked, readReadme, timed, warm } from "../lib/session.mjs";

/** @type {Record<string, import("../bench.mjs").Row>} */
export default {
  stream: { about: "CPU outside the child while it streams 20,000 chunks", unit: "s", async run(world) {
    await (await warm(world)).quit();
    const pi = await warm(world);
    return cpuDuring(world, () => timed(pi, `
      const say = "word".repeat(20000);
      return (await agents.run({ runner: "pi", task: script({ say, chunks: 20000 }) })).text === say;`, true), (pid) => isPiChild(pid, pi));
  }, floor: { about: "bare Pi's turn with a tool that takes a second", async run(world) {
    const pi = await world.pi();
    await readReadme(pi);
    return cpuDuring(world, () => pi.call("bash", { command: "sleep 1" }));
  } } },

  memory: {
    about: "PSS added by 8 live children; .own leaves out their pi processes",
    units: { memory: "MB", "memory.own": "MB" },
    config: { agents: { maxConcurrent: 8 } },
    async run(world) {
      const pi = await warm(world);
      // Main counts by its anonymous pages: its share of Node's mapped files shrinks as children start.
      const measure = () => {
        const [main, others] = [megabytes(pi.pid, "Pss_Anon"), processesOf(world).filter((pid) => pid !== pi.pid)];
        return [pss(processesOf(world)), main + pss(others.filter((pid) => !isPiChild(pid, pi)))];
      };
      await sleep(1000);
      const idle = measure();
      await timed(pi, `for (let i = 0; i < 8; i++) await agents.spawn({ runner: "pi", task: "hold on " + script({ sleep: 600000, say: "late" }) }); return 1;`, 1);
      await until("8 children to reach the model", () => asked(world, "hold on").length >= 8, 90_000);
      await sleep(1000);
      return measure().map((value, i) => value - idle[i]);
    },
  },

  idle: {
    about: "CPU and PSS of an idle session, over bare Pi",
    units: { idle: "ms/s", "idle.memory": "MB" },
    async run(world, newWorld) {
      const bare = await newWorld({});
      await (await warm(world)).quit(); // Pi compiles a package's TypeScript at its first start, and caches it
      await Promise.all([warm(world), bare.pi().then(readReadme)]);
      await sleep(11_000); // V8 collects its start-up garbage about 8 s after going quiet
      const [cpu, bareCpu] = await Promise.all([world, bare].map((each) => cpuDuring(each, () => sleep(5000))));
      return [((cpu - bareCpu) * 1000) / 5, pss(processesOf(world)) - pss(processesOf(bare))];
    },
  },
};
