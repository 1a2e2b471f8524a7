// schema/fabric.d.ts, as the TypeScript compiler sees it.
import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { checkout, put } from "./harness/world.mjs";

function typeCheck(t, programs) {
  const directory = mkdtempSync(join(tmpdir(), "fabric-types-"));
  t.after(() => rmSync(directory, { recursive: true }));
  // A program is a function's body. The wrapper shares its first line, so that line numbers hold.
  for (const [name, code] of Object.entries(programs)) put(join(directory, name), `export async function program() { ${code}\n}\n`);
  put(join(directory, "tsconfig.json"), {
    compilerOptions: { strict: true, noEmit: true, skipLibCheck: false, target: "es2024", lib: ["es2024"], types: [] },
    files: [join(checkout, "schema/fabric.d.ts"), ...Object.keys(programs)],
  });
  const { status, stdout, error } = spawnSync("tsc", [], { cwd: directory, encoding: "utf8" });
  assert.equal(status, 0, error?.message ?? stdout);
}

test("every example is well typed", (t) => {
  const names = readdirSync(join(checkout, "examples")).filter((name) => name.endsWith(".ts"));
  typeCheck(t, Object.fromEntries(names.map((name) => [name, readFileSync(join(checkout, "examples", name), "utf8")])));
});

test("the declarations take each form of a call, and refuse mistakes", (t) => typeCheck(t, { "forms.ts": `
  const texts: string[] = [await pi.read({ file_path: "a", max: 1 }), await pi.read("a", { offset: 2 }), await pi.grep("x", "src", 5), await pi.ls()];
  await pi.edit("a", "old", "new", { all: true });
  const [n, s]: [number, string] = await parallel([async () => 1, () => "s"], { concurrency: 2 });
  const lengths: number[] = await pipeline(texts, async (text) => text.trim(), (text) => text.length);
  const members: Fabric.AgentResult[] = await council.run({ task: "t", roles: ["r"], synthesize: false });
  print((await mcp.docs.search({ q: π.q })).text, (await mcp.servers())[0].name, (await extensions.todo()).isError, budget.remaining());
  await new Promise((resolve) => setTimeout(resolve, 1));
  // @ts-expect-error
  await agent("t", { modle: "m" });
  // @ts-expect-error
  await agents.run({ name: "no task" });
  // @ts-expect-error
  await pi.write("a");
  // @ts-expect-error
  (await pi.bash("ls")).trim();
  // @ts-expect-error
  (await mesh.get({ key: "k" })).value;
  // @ts-expect-error
  await fetch("x");` }));
