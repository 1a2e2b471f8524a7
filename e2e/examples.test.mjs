// The programs in examples/, run as their first lines say.
import assert from "node:assert/strict";
import { join } from "node:path";
import { test } from "./harness/cli.mjs";
import { checkout, put, script } from "./harness/world.mjs";

async function example(world, name, strings = {}) {
  const flags = Object.entries(strings).flatMap(([key, text]) => ["-s", `${key}=${text}`]);
  const { code, stdout } = await world.fabric(["run", "--json", join(checkout, "examples", `${name}.ts`), ...flags]);
  return { code, ...JSON.parse(stdout) };
}

// A script in what an agent is shown decides its answer. A script in that answer decides the next agent's.
const answer = (value) => script({ say: JSON.stringify(value) });

test("review-file has three reviewers without tools, and combines what they say", async (world) => {
  const problem = answer({ summary: "Fix the query before anything else", verdict: "revise" });
  put(join(world.project, "a.py"), `# ${answer({ problem, severity: "high" })}\n`);
  const { value } = await example(world, "review-file", { file: "a.py" });
  const reviews = ["correctness", "security", "readability"].map((concern) => ({ concern, problem, severity: "high" }));
  assert.deepEqual(value, { file: "a.py", summary: "Fix the query before anything else", verdict: "revise", reviews });
  assert.deepEqual(world.model.requests.map(({ body }) => body.tools?.length ?? 0), [0, 0, 0, 0]);
});

test("review-diff checks each place once and drops what is refuted", async (world) => {
  assert.equal((await example(world, "review-diff")).value, "Nothing has changed since HEAD.");
  const [real, imagined] = [true, false].map((confirmed) => answer({ evidence: "I looked", confirmed }));
  const findings = [real, imagined].map((problem, i) => ({ file: "README.md", line: i + 1, problem }));
  world.git("switch", "-qc", "topic");
  put(join(world.project, "README.md"), `${answer({ findings })}\n`);
  world.git("commit", "-qam", "change");
  const { value, agents } = await example(world, "review-diff", { base: "main" });
  assert.deepEqual(value, { findings: [{ place: "README.md:1", problems: [real], evidence: "I looked" }], refuted: 1 });
  assert.equal(agents.total, 5);
});

test("audit covers every file, worst breach first, and names the files that went unchecked", async (world) => {
  for (let i = 0; i < 9; i++) put(join(world.project, `src/f${i}.ts`), "");
  const [low, high] = ["low", "high"].map((severity) => ({ file: "src/f0.ts", line: 1, severity, problem: "p" }));
  const done = await example(world, "audit", { files: "*.ts", rule: answer({ breaches: [low, high] }) });
  assert.deepEqual(done.value, { checked: 9, breaches: [high, high, low, low], unchecked: [] });
  const failed = await example(world, "audit", { files: "f8.ts", rule: script({ status: 400 }) });
  assert.deepEqual([failed.value.checked, failed.value.unchecked[0].files], [0, ["src/f8.ts"]]);
  assert.match((await example(world, "audit", { files: "*.go", rule: "any" })).error, /No file matches/);
});
