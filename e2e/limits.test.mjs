// Input past a stated limit, with every process held to a gigabyte of memory.
import assert from "node:assert/strict";
import { join } from "node:path";
import { noProcesses, test } from "./harness/cli.mjs";
import { put } from "./harness/world.mjs";

const capped = (world, line, input) => world.command("bash", ["-c", `ulimit -d 1048576; ${line}`], { input });
const deep = (levels) => "[".repeat(levels) + "]".repeat(levels);

test("a program past a limit of the sandbox ends with an error that names it", async (world) => {
  for (const [code, refusal] of [
    [`// ${"x".repeat(5 << 20)}\nreturn 1;`, /4 MiB/],
    [`return ${deep(100_000)};`, /nest/],
    ["const all = []; for (;;) all.push(new Array(1e5).fill(1));", /memory/],
    ["const down = (): number => down() + 1; return down();", /stack/],
    ["let value: any = 1; for (let i = 0; i < 1e5; i++) value = [value]; return value;", /nested too deeply/],
    ['return Array(100).fill("x".repeat(1e6));', /64 MiB|memory/],
    ['await Promise.all(Array.from({ length: 10_001 }, () => mesh.wait({ topic: "never" })));', /10,?000/],
    ['await mesh.put({ key: "large", value: "x".repeat(1e6) });', /maxEventBytes/],
    ['await mesh.publish({ topic: "t".repeat(1e6) });', /128/],
    ['await pi.read("/dev/zero");', /device/],
    ['await pi.bash("truncate -s 8G large"); await pi.edit({ path: "large", oldText: "a", newText: "b" });', /256 MiB/],
    ['await pi.grep("(x{1000}){1000}{1000}");', /size limit/],
  ]) {
    const { code: status, stderr } = await capped(world, '"$FABRIC_BIN" run -', code);
    assert.deepEqual([status === 1 || status === 2, refusal.test(stderr), stderr.length < 5000], [true, true, true], `${code.slice(0, 80)}: ${status} ${stderr.slice(0, 500)}`);
  }
  await noProcesses(world);
});

test("output without end is cut, and the program goes on", async (world) => {
  const code = `const line = "x".repeat(1e6); for (let i = 0; i < 1200; i++) print(line);
    return (await pi.bash("yes | head -c 1200M")).output.length < 3e6;`;
  const { stdout, stderr } = await capped(world, '"$FABRIC_BIN" run -', code);
  assert.deepEqual([stdout, stderr.length < 17 << 20], ["true\n", true]);
});

test("a command refuses endless or deeply nested input", async (world) => {
  for (const [line, refusal] of [
    ['yes | "$FABRIC_BIN" run -', /4 MiB/],
    [`"$FABRIC_BIN" mesh put key '${deep(50_000)}'`, /nest|recursion/],
  ]) {
    const { code, stdout, stderr } = await capped(world, line);
    assert.deepEqual([code <= 2, refusal.test(stdout + stderr)], [true, true], `${line.slice(0, 80)}: ${code} ${stderr.slice(0, 500)}`);
  }
  put(join(world.agentDir, "fabric.json"), `{ "agents": ${deep(100_000)} }`);
  assert.match((await capped(world, '"$FABRIC_BIN" run -e "return 1"')).stderr, /fabric\.json.*nest/);
});
