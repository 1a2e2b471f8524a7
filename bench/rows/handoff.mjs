// Forking a long session, and prewalk's check for shell writes on a large tree.
import { deepStrictEqual as equal, ok } from "node:assert";
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { checkout, put, script, sleep } from "../../e2e/harness/world.mjs";
import { elapsed, range, warmMedian } from "../lib/figures.mjs";
import { timed } from "../lib/session.mjs";

/** @import { Row, World } from "../bench.mjs" */

const FILES = 100_000;
const TURN_BYTES = 10_000;

/**
 * A session of turns in which the model thinks, runs a program and gets a long result.
 * @type {(world: World, megabytes: number) => string}
 */
function longSession(world, megabytes) {
  const cost = { input: 0, output: 0, cacheRead: 0, cacheWrite: 0, total: 0 };
  const author = { provider: "mock", api: "openai-completions", model: "a", usage: { input: 1, output: 1, cacheRead: 0, cacheWrite: 0, totalTokens: 2, cost } };
  const messages = range((megabytes * 1e6) / TURN_BYTES, (i) => [
    { role: "user", content: `Look at part ${i}` },
    { role: "assistant", ...author, stopReason: "toolUse", content: [
      { type: "thinking", thinking: "weigh it ".repeat(100), thinkingSignature: "reasoning_content" },
      { type: "toolCall", id: `c${i}`, name: "fabric_exec", arguments: { code: `return pi.read("src/f${i}.ts");` } },
    ] },
    { role: "toolResult", toolCallId: `c${i}`, toolName: "fabric_exec", isError: false, content: [{ type: "text", text: 'export const a = f("b");\n'.repeat(290) }],
      details: { calls: [{ index: 0, ref: "pi.read", subject: `src/f${i}.ts`, startedAt: 0 }] } },
  ]).flat();
  const [file, timestamp] = [join(world.root, `${megabytes}.jsonl`), new Date().toISOString()];
  const entries = messages.map((message, i) => ({ type: "message", id: `e${i}`, parentId: i ? `e${i - 1}` : null, timestamp, message: { ...message, timestamp: 1 } }));
  put(file, [{ type: "session", version: 3, id: "long", timestamp, cwd: world.project }, ...entries].map((entry) => `${JSON.stringify(entry)}\n`).join(""));
  return file;
}

/**
 * From the end of the program to the notice that the child's session is written.
 * @type {(world: World, megabytes: number) => Promise<number>}
 */
async function fork(world, megabytes) {
  const pi = await world.pi(["-e", checkout, "--session", longSession(world, megabytes)]);
  await pi.exec(`await agents.handoff({ model: "mock/b", task: "${script({ say: "ok" })}", compact: true });`);
  await pi.quit();
  const { turns } = world.model.requests.splice(0).find(({ model }) => model === "b");
  ok(JSON.stringify(turns).length < 200_000 && turns.some(({ text }) => text.includes("Files read")));
  return pi.events.find(({ message }) => message?.startsWith?.("Handoff:")).at - pi.events.find(({ type }) => type === "tool_execution_end").at;
}

/** @type {(world: World) => Promise<void>} */
async function fillTree(world) {
  const files = range(FILES, (i) => `M 644 :1 src/p${i % 50}/d${i % 2500}/f${i}.ts\n`);
  const input = `blob\nmark :1\ndata 2\nx\n\ncommit refs/heads/large\ncommitter Test <test@example.invalid> 0 +0000\ndata 0\n${files.join("")}`;
  execFileSync("git", ["fast-import", "--quiet"], { cwd: world.project, env: world.env, input });
  world.git("switch", "-q", "large");
  // Git reads the files that are as new as its index, until a later run has saved that again.
  await sleep(1100);
  world.git("status");
}

/** @type {Record<string, Row>} */
export default {
  fork: {
    about: "fork and compact a session of 50 MB, and of 12.5 MB",
    command: true,
    units: { fork: "ms", "fork.quarter": "ms" },
    async run(world) {
      const settings = join(world.agentDir, "settings.json");
      put(settings, { ...JSON.parse(readFileSync(settings, "utf8")), compaction: { enabled: false } });
      return [await fork(world, 50), await fork(world, 12.5)];
    },
  },
  drift: {
    about: "what an armed prewalk adds to a program on 100,000 files: with a shell command, with none, and at a first command that follows some reads",
    command: true,
    units: { drift: "ms", "drift.noshell": "ms", "drift.first": "ms" },
    config: { prewalk: { model: "mock/b" } },
    async run(world) {
      await fillTree(world);
      const pi = await world.pi(["-e", checkout]);
      const shell = () => timed(pi, 'await pi.bash("true"); return 1;', 1);
      const read = () => timed(pi, 'await pi.read("src/p0/d0/f0.ts"); return 1;', 1);
      const unarmed = [await warmMedian(5, shell), await warmMedian(5, read)];
      await pi.send({ type: "prompt", message: "/fabric prewalk" });
      const [noShell, first] = [await warmMedian(5, read), await shell()];
      const figures = [await warmMedian(5, shell) - unarmed[0], noShell - unarmed[1], first - unarmed[0]];
      await pi.exec('await pi.bash("echo y > src/p0/d0/f0.ts");');
      equal(world.model.requests.at(-1).model, "b");
      return figures;
    },
    floor: { about: "git status", async run(world) {
      await fillTree(world);
      const ms = await warmMedian(5, () => elapsed(() => equal(world.git("status", "--porcelain"), "")));
      return [ms, ms, ms];
    } },
  },
};
