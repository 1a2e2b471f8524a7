// The four ways to install Fabric. scripts/test-install runs this.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";
import { PRELUDE, checkout, createWorld } from "../harness/world.mjs";

delete process.env.FABRIC_BIN;
const { FABRIC_PROFILE, CARGO_TARGET_DIR, RUSTC_WORKSPACE_WRAPPER, CARGO_HOME = join(homedir(), ".cargo"), RUSTUP_HOME = join(homedir(), ".rustup") } = process.env;
const root = mkdtempSync(join(tmpdir(), "fabric-install-"));
after(() => rmSync(root, { recursive: true, force: true }));

/** @type {(program: string, args: string[], cwd?: string) => string} */
const run = (program, args, cwd = root) => execFileSync(program, args, { cwd, encoding: "utf8", stdio: ["ignore", "pipe", "inherit"] });

// A repository of the working tree as it stands, edits included.
const source = join(root, "fabric");
for (const path of run("git", ["ls-files", "-zco", "--exclude-standard"], checkout).split("\0")) {
  if (path && existsSync(join(checkout, path))) cpSync(join(checkout, path), join(source, path));
}
for (const args of [["init", "-q"], ["add", "-A"], ["commit", "-qm", "snapshot"]]) {
  run("git", ["-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false", ...args], source);
}

const FAN_OUT = 'return parallel(["x", "y"], (name) => agent(script({ tool: "read", args: { path: "README.md" } }, { say: name + " saw $tool" })));';
const SEEN = /x saw demo[^]*y saw demo/;

/** @type {(t: import("node:test").TestContext, env?: object) => ReturnType<typeof createWorld>} */
async function newWorld(t, env) {
  const world = await createWorld({ env });
  t.after(() => world.close());
  return world;
}

/** @typedef {Awaited<ReturnType<typeof createWorld>>} World */

/** @type {(world: World, program: string, args: string[]) => Promise<string>} */
async function succeed(world, program, args) {
  const { code, stdout, stderr } = await world.command(program, args);
  assert.equal(code, 0, stderr);
  return stdout;
}

/** @param {World} world */
async function fanOutInPi(world) {
  const pi = await world.pi();
  assert.match((await pi.exec(FAN_OUT)).text, SEEN);
  assert.ok((await pi.send({ type: "get_commands" })).commands.some(({ name }) => name === "skill:fabric-council"));
}

for (const [kind, from] of [["path", ["--path", join(source, "crates/fabric")]], ["git", ["--git", `file://${source}`, "fabric"]]]) {
  test(`cargo install --${kind}`, async (t) => {
    run("cargo", ["install", "--locked", "--profile", FABRIC_PROFILE, "--root", join(root, kind), ...from]);
    const [world, fabric] = [await newWorld(t), join(root, kind, "bin/fabric")];
    assert.match(await succeed(world, fabric, ["run", "-e", PRELUDE + FAN_OUT]), SEEN);
    await succeed(world, fabric, ["setup", "pi"]);
    await fanOutInPi(world);
  });
}

test("pi install of a git URL", async (t) => {
  const world = await newWorld(t, { FABRIC_PROFILE, CARGO_TARGET_DIR, RUSTC_WORKSPACE_WRAPPER, CARGO_HOME, RUSTUP_HOME, CARGO_NET_OFFLINE: "true", npm_config_offline: "true" });
  // Pi takes no file: URL, so git is told where this one leads.
  const url = "https://localhost/local/fabric";
  world.git("config", "--global", `url.file://${source}.insteadOf`, url);
  await succeed(world, "pi", ["install", url]);
  await fanOutInPi(world);
});

test("pi install of a package that carries its binary", async (t) => {
  const archive = run(join(source, "scripts/package"), ["--binary", join(root, "path/bin/fabric"), "--out", root]).trim();
  for (const gone of [source, join(root, "path")]) rmSync(gone, { recursive: true });
  const world = await newWorld(t, { npm_config_offline: "true" });
  await succeed(world, "pi", ["install", `npm:fabric@file:${archive}`]);
  await fanOutInPi(world);
});
