// Seeded nonsense for what reads programs, settings and arguments. FUZZ_CASES and FUZZ_SEED make it longer or different.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { test } from "./harness/cli.mjs";
import { checkout, put } from "./harness/world.mjs";

const [CASES, SEED] = [Number(process.env.FUZZ_CASES ?? 60), Number(process.env.FUZZ_SEED ?? 1)];
const CODES = ["invalid", "not_found", "denied", "budget", "conflict", "stale", "refused", "timeout", "cancelled", "uncertain", "failed"];
const PIECES = ["{", "}", "(", ")", "[", "]", "`", "${", '"', "\\", "/*", "//", ",", ":", "<", ">", "\r", "\n", "\0", "\u2028", "\ufeff", "é", "😀", "-1", "1e999", "null", "await ", "return "];

let state = SEED;
const random = (below) => (state = (state * 48271) % 2147483647) % below;
const pick = (items) => items[random(items.length)];

function mangle(text) {
  for (let changes = 1 + random(3); changes > 0; changes--) {
    const [at, from] = [random(text.length + 1), random(text.length + 1)];
    text = text.slice(0, at) + pick(["", pick(PIECES), text.slice(from, from + random(40))]) + text.slice(at + random(6));
  }
  return text;
}

test("a damaged program passes the check, or is refused with its line", async (world) => {
  const examples = readdirSync(join(checkout, "examples")).filter((name) => name.endsWith(".ts"));
  for (let i = 0; i < CASES; i++) {
    const input = mangle(readFileSync(join(checkout, "examples", pick(examples)), "utf8"));
    const { code, stderr } = await world.fabric(["check", "-"], { input });
    assert.ok(code === 0 || (code === 2 && /line \d/.test(stderr)), `exit ${code}: ${stderr}\n${JSON.stringify(input)}`);
  }
});

test("damaged settings are used, or refused by the file's name", async (world) => {
  const sound = `{ // mine\n  "agents": { "runner": "native", "maxConcurrent": 4, "budgetUsd": 1.5, "timeoutMs": 9000, "defaultTools": ["read"] },
    "executor": { "maxOutputChars": 5000 }, "mesh": { "enabled": true, "maxReadEvents": 10 }, "approvals": { "network": "deny" } }`;
  for (let i = 0; i < CASES; i++) {
    const text = mangle(sound);
    put(join(world.agentDir, "fabric.json"), text);
    const { code, stdout, stderr } = await world.fabric(["run", "-e", "return 1"]);
    assert.ok(code === 0 ? stdout === "1\n" : code === 2 && stderr.includes("fabric.json"), `exit ${code}: ${stderr}\n${JSON.stringify(text)}`);
  }
});

/** Runs in the sandbox: calls each action with values that nearly fit its schema, and gives the outcomes that have no known code. */
async function callEverything(cases, seed, codes) {
  const random = (below) => (seed = (seed * 48271) % 2147483647) % below;
  const pick = (items) => items[random(items.length)];
  const agent = await agents.run({ task: "hello" });
  const actor = await agents.create({ name: "clerk", instructions: "File.", runner: "native" });
  const texts = ["", " ", "a", "README.md", ".", "main", "clerk", agent.id, actor.id, "mock/a", "é😀", "\0", "\ud800", "a\nb", "(", "[", "**", "%", "'", "-x", "x".repeat(5000)];
  const numbers = [0, 1, 2, -1, 0.5, 2 ** 31, 2 ** 32 - 1, 2 ** 53, 2 ** 63, 2 ** 64 - 2048, 1e300];
  const junk = () => pick([null, true, pick(texts), pick(numbers), [], {}, [null], { [pick(texts)]: pick(numbers) }]);
  const make = (schema, root) => {
    if (random(25) === 0) return junk();
    if (schema.$ref) return make(root.$defs[schema.$ref.split("/").pop()], root);
    const choices = schema.anyOf ?? schema.oneOf;
    if (choices) return make(pick(choices), root);
    if (schema.enum || "const" in Object(schema)) return pick(schema.enum ?? [schema.const]);
    const type = [schema.type].flat()[0];
    if (type === "array") return Array.from({ length: random(3) }, () => make(schema.items ?? {}, root));
    if (type !== "object") return { string: pick(texts), integer: pick(numbers), number: pick(numbers), boolean: random(2) === 0 }[type] ?? junk();
    // The left-out options start other programs.
    const given = Object.entries(schema.properties ?? {}).filter(([key]) => !["runner", "transport", "residency"].includes(key) && (schema.required?.includes(key) || random(4) === 0));
    return Object.fromEntries(given.map(([key, inner]) => [key, make(inner, root)]));
  };
  const actions = (await tools.list({ limit: 500 })).filter(({ ref }) => !["pi.bash", "mcp.register", "agents.models"].includes(ref));
  const [wrong, outcomes] = [[], { done: 0, refused: 0 }];
  for (const { ref } of actions) {
    const { inputSchema } = await tools.describe({ ref });
    for (let i = 0; i < cases; i++) {
      const args = make(inputSchema, inputSchema);
      const call = tools.call({ ref, args }).then(() => outcomes.done++, (error) => (codes.includes(error.code) ? outcomes.refused++ : wrong.push([ref, args, `${error}`])));
      await Promise.race([call, new Promise((done) => setTimeout(done, 100))]);
    }
  }
  print(JSON.stringify({ actions: actions.length, ...outcomes, wrong }));
  throw new Error("this ends the calls that still wait");
}

test("every action answers odd arguments with a result or a coded error", async (world) => {
  const code = `return (${callEverything})(${Math.ceil(CASES / 4)}, ${SEED}, ${JSON.stringify(CODES)});`;
  const { stderr } = await world.fabric(["run", "-e", code]);
  assert.doesNotMatch(stderr, /panicked/);
  const { actions, done, refused, wrong } = JSON.parse(stderr.match(/^\{"actions".*/m)?.[0] ?? assert.fail(stderr));
  assert.deepEqual(wrong, []);
  assert.ok(actions > 50 && done > actions && refused > actions, `${actions} actions, ${done} done, ${refused} refused`);
}, { config: { agents: { runner: "native", maxPerExecution: 1e6 } } });
