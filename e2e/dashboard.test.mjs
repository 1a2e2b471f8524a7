// The dashboard in tmux: inside real Pi, and alone.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { command, hold, holdStep, open, reached, test } from "./harness/cli.mjs";
import { openScreen } from "./harness/screen.mjs";
import { PRELUDE, put, script, until } from "./harness/world.mjs";

/** Two agents held in a tool, and one that waits for a place. */
const FAN_OUT = `
  await workflow.configure("Audit");
  await workflow.phase({ name: "Review", total: 3 });
  await workflow.event("Found three files");
  const ran = await Promise.all([["alpha", ${holdStep("alpha")}], ["請求書", ${holdStep("beta")}], ["gamma", { say: "fine" }]].map(([name, step]: any) =>
    agents.run({ name, task: script(step) })));
  await pi.write("ran.json", JSON.stringify(ran.map(({ status, text }) => [status, text])));`;

// A shell notes the exit status, which tmux sometimes misses.
const dashboard = (world, options) => openScreen(world, ["sh", "-c", '"$0" dashboard; echo $? > status', process.env.FABRIC_BIN], options);

async function startPi(world, ...flags) {
  const screen = openScreen(world, ["pi", "-e", process.env.FABRIC_PACKAGE, ...flags]);
  // Pi draws its editor before it takes what is entered there, and lists its extensions afterwards.
  await screen.shows(/\[Extensions\]/, /project \(main\)/);
  return screen;
}

async function enter(screen, text) {
  screen.paste(text);
  screen.press("Enter");
}

/** Puts the cursor on the row that `name` matches. */
async function select(screen, name) {
  screen.press("/", "C-u");
  screen.type(name);
  screen.press("Enter");
  await screen.shows(new RegExp(`^ / ${name}$`, "m"), /esc close/);
}

async function steerOneAndStopAnother(world, screen) {
  await screen.shows(/alpha +in bash/, /請求書 +in bash/, /gamma +waiting for a place/, /Review +0\/3/, /Found three files/, /\$0\.22/);
  await select(screen, "alpha");
  screen.press("s");
  screen.type("the");
  screen.press("Home");
  screen.type("Check ");
  screen.press("End");
  screen.type(" Löcks");
  screen.press("Enter");
  await screen.shows(/Steered alpha/);
  await select(screen, "請求");
  screen.press("x");
  await screen.shows(/Stop 請求書\?/);
  screen.press("y");
  await screen.shows(/Stopped 請求書/, /請求書 +stopped/);

  await select(screen, "alpha");
  screen.press("Enter");
  await screen.shows(/→ bash touch alpha/);
  open(world, "alpha");
  await screen.shows(/▌ Check the Löcks/, /ack: Check the Löcks/, /✓ completed/);
  const ran = await until("the program's end", () => world.file("ran.json"));
  assert.deepEqual(JSON.parse(ran), [["completed", "ack: Check the Löcks"], ["stopped", ""], ["completed", "fine"]]);
}

for (const mode of ["fullscreen", "regular"]) {
  test(`/fabric steers one child of a fan-out and stops another, in Pi's ${mode} mode`, async (world) => {
    const screen = await startPi(world, "--tui-mode", mode);
    await enter(screen, script({ tool: "fabric_exec", args: { code: PRELUDE + FAN_OUT } }, { say: "All over." }));
    const widget = await screen.shows(/Audit · Review 0\/3 · 0 of 3 agents done · 220 tokens, \$0\.22/, /alpha: in bash/, /請求書: in bash/);
    assert.equal(widget.match(/alpha: in bash/g).length, 1);

    await enter(screen, "/fabric");
    await screen.shows(/1 Activity/);
    screen.resize(200, 50);
    await screen.shows(/alpha +in bash +mock\/a/, /^╰.{198}╯$/m);
    screen.resize(80, 24);
    await screen.shows(/^╰.{78}╯$/m);
    await steerOneAndStopAnother(world, screen);
    screen.press("C-c");
    await screen.shows(/All over\./);
    await screen.hides(/1 Activity|in bash/);
  }, { config: { agents: { maxConcurrent: 2 } } });
}

test("fabric dashboard steers one child of another process and stops another", async (world) => {
  const screen = dashboard(world);
  await screen.shows(/Nothing has run yet/);
  const running = world.run(FAN_OUT, "-c", "agents.maxConcurrent=2");
  await steerOneAndStopAnother(world, screen);
  assert.equal((await running).code, 0);
  screen.press("3");
  await screen.shows(/gamma +░+/, /\$0\.44 on mock\/a/, /✗ Review|! Review/);
  assert.match(screen.text("-e"), /\[3[1-6]m/);
  screen.press("q");
  assert.equal(await until("the exit", () => world.file("status")), "0\n");
  await until("the shell's own screen", () => screen.variable("alternate_on") === "0");
});

test("a question is answered, a worktree merged and a failed program resumed, without colour", async (world) => {
  const failed = world.run(`
    await agents.run({ name: "writer", worktree: true, task: script({ tool: "write", args: { path: "new.txt", content: "Bearer" + " abcdefgh1234\\x1b[2J" } }) });
    const answer = await workflow.ask({ question: "Ship it?", choices: ["now", "later"] });
    await agent("the last " + script({ status: 400, times: 1, say: "ok" }));
    await pi.write("shipped", answer);`);
  const screen = dashboard(world);
  await screen.shows(/\? Question +Ship it\?/, /1 to answer/);
  screen.press("a", "Down", "Enter");
  assert.equal((await failed).code, 1);
  await screen.shows(/Answered: later/, /r resume/);
  screen.press("r", "y");
  assert.equal(await until("the resumed program", () => world.file("shipped")), "later");
  await screen.shows(/completed/);

  await select(screen, "writer");
  screen.press("Enter");
  await screen.shows(/\+ \[redacted\]␛\[2J/);
  assert.doesNotMatch(screen.text("-e"), /\[3[0-8]/);
  screen.press("m", "y");
  await screen.shows(/Merged the work of writer/);
  assert.match(world.file("new.txt"), /^Bearer/);
}, { env: { NO_COLOR: "1" } });

test("a resume that is refused says why", async (world) => {
  await world.run(`await agent("hello"); throw new Error("Bearer abcdefgh1234")`);
  const screen = dashboard(world);
  await screen.shows(/r resume/);
  screen.press("r", "y");
  await screen.shows(/was not stored/);
});

test("the topology has ended descendants and the mesh, and a killed program shows as failed", async (world) => {
  const inner = `await agents.run({ name: "grandchild", task: "hello" })`;
  const running = world.start(`
    await agents.run({ name: "child", recursive: true, task: script({ tool: "fabric_exec", args: { code: ${JSON.stringify(inner)} } }) });
    await agents.run({ name: "held", task: script(${holdStep("held")}) });`);
  await reached(world, "held");
  const screen = dashboard(world);
  await screen.shows(/✓ child/, /└ ✓ grandchild/);
  screen.press("2");
  await screen.shows(/shell \w{6}/, /├ ✓ child/, /│ └ ✓ grandchild/, /└ ● held/);
  await command(world, "mesh", "put", "claim", '{"by":"me","token":"hush"}');
  await screen.shows(/= claim +v1 {"by":"me","token":"\[redacted\]"}/);
  await command(world, "mesh", "publish", "news", "it is out");
  await select(screen, "news");
  await screen.shows(/# news/);
  screen.press("Enter");
  await screen.shows(/it is out/);

  running.kill("SIGKILL");
  screen.press("1");
  await screen.shows(/its host died/, /✗ held/, /r resume/);
});

test("actors and templates are changed from Pi's dashboard, and commands complete their names", async (world) => {
  const screen = await startPi(world);
  const code = `await agents.create({ name: "critic", instructions: "Find faults", runner: "native" })`;
  await enter(screen, script({ tool: "fabric_exec", args: { code } }, { say: "All over." }));
  await screen.shows(/All over\./);
  await enter(screen, "/fabric");
  await screen.shows(/1 Activity/);
  // Up to everything that is live: the dashboard stays on a program whose end it had not seen when it opened.
  screen.press("]");
  await screen.shows(/@critic +idle/);
  for (const [key, title, typed, done] of [
    ["M", /other\/c/, "other", /by default: other\/c/],
    ["m", /mock\/b/, "k/b", /in this session: mock\/b/],
    ["e", /xhigh/, "low", /in this session: low/],
    ["E", /xhigh/, "high", /by default: high/],
    ["o", /Tools of critic/, "read, ls", /Set the tools/],
    ["y", /next turn/, "next", /Set the delivery/],
    ["i", /> Find faults/, " in tests", /Set the instructions/],
    ["t", /as a template\?/, "", /Saved the template critic/],
  ]) {
    screen.press(key);
    await screen.shows(title);
    if (typed) screen.type(typed);
    screen.press("Enter");
    await screen.shows(done);
  }
  const templates = () => JSON.parse(readFileSync(join(world.agentDir, "fabric/actors/global-actors.json"), "utf8")).actors;
  const [{ instructions, model, thinking, tools, delivery }] = templates();
  assert.deepEqual([instructions, model, thinking, tools, delivery], ["Find faults in tests", "other/c", "high", ["read", "ls"], "nextTurn"]);
  await screen.shows(/mock\/b · native · low effort/);

  screen.press("C-c");
  await screen.hides(/1 Activity/);
  screen.type("/fabric import c");
  await screen.shows(/critic +Find faults in tests/);
  screen.press("C-c");
  await screen.hides(/Find faults in tests/);
  screen.type("/fabric events critic tool_er");
  await screen.shows(/tool_error/);
  screen.press("Tab");
  await screen.shows(/critic tool_error/);
  screen.press("C-u");

  await enter(screen, "/fabric");
  await screen.shows(/1 Activity/);
  screen.press("2");
  await screen.shows(/◇ critic/);
  await select(screen, "faults");
  screen.press("n", "Enter");
  await screen.shows(/Name of the new actor/, /already/);
  screen.press("2", "Enter");
  await screen.shows(/Made the actor critic2/);
  screen.press("d", "y");
  await screen.shows(/Deleted critic/, /Nothing matches/);
  assert.deepEqual(templates(), []);
});

test("/fabric settings keeps a file's comments, refuses a bad value, and takes effect at once", async (world) => {
  const [global, text] = [join(world.agentDir, "fabric.json"), '{\n  // mine\n  "ui": { "old": true },\n  "agents": { "maxConcurrent": 2 }\n}\n'];
  put(global, text);
  const screen = await startPi(world);
  await enter(screen, "/fabric settings");
  await screen.shows(/fullCodeMode +true/);
  await select(screen, "maxConcurrent");
  screen.press("Enter", "C-u", "0", "Enter");
  await screen.shows(/must be at least 1/, /> 0/);
  assert.equal(readFileSync(global, "utf8"), text);
  screen.press("BSpace", "7", "Enter");
  await screen.shows(/maxConcurrent +7 +7 +·/);
  assert.equal(readFileSync(global, "utf8"), text.replace("2", "7"));
  screen.press("Right", "Enter", "C-u", "9", "Enter");
  await screen.shows(/maxConcurrent +9 +7 +9/);
  assert.deepEqual(JSON.parse(world.file(".pi/fabric.json")), { agents: { maxConcurrent: 9 } });
  screen.press("C-c");
  await screen.hides(/4 Settings/);
  await enter(screen, "/fabric status");
  await screen.shows(/9 run at a time/);
});

test("the executor is picked in /fabric settings, and the call's card follows its work", async (world) => {
  const screen = await startPi(world);
  await enter(screen, "/fabric settings");
  await screen.shows(/fullCodeMode +true/);
  await select(screen, "prewalk.model");
  screen.press("Enter");
  screen.type("k/b");
  await screen.shows(/│ mock\/b /);
  screen.press("Enter");
  await screen.shows(/prewalk\.model +mock\/b +mock\/b/);
  screen.press("C-c");
  await screen.hides(/4 Settings/);

  screen.resize(80, 60);
  const code = `${PRELUDE}await agents.handoff({ model: "mock/b", name: "finisher", task: script(${holdStep("finisher")}, { say: "All done." }) });`;
  await enter(screen, script({ tool: "fabric_exec", args: { code } }));
  await screen.shows(/finisher: in bash\n.*✓ agents\.handoff.*\n +→ bash \{"command":"touch finisher/);
  open(world, "finisher");
  await screen.shows(/1 of 1 agents done/, /finisher completed: All done\./);
  await screen.hides(/finisher: in bash/);
});

test("the widget has the session's actors and durable work, whose terminals /fabric attach names", async (world) => {
  const screen = await startPi(world);
  const code = `${PRELUDE}await agents.create({ name: "sleeper", instructions: "Wait." });
    await agents.create({ name: "keeper", instructions: "Work.", residency: "durable" });
    for (const message of [script(${holdStep("keeper")}), "next"]) await agents.tell({ id: "keeper", message });
    const handle = await agents.spawn({ name: "audit", task: script(${holdStep("audit")}), residency: "durable", transport: "tmux" });
    await pi.write("handle.json", JSON.stringify(handle));`;
  await enter(screen, script({ tool: "fabric_exec", args: { code } }, { say: "All set." }));
  await screen.shows(/All set\.\s*$/m, /In the background/, /audit: in bash/, /@keeper running, 1 queued · @sleeper idle/);
  const { id, attachCommand } = JSON.parse(world.file("handle.json"));
  await enter(screen, `/fabric attach ${id}`);
  await screen.shows(new RegExp(attachCommand));
  open(world, "keeper");
  open(world, "audit");
  await screen.shows(/@sleeper idle · @keeper idle/);
  await screen.hides(/In the background/);
}, { config: { agents: { runner: "native", notifyOnComplete: false } } });

test("the widget has a detached program until it ends", async (world) => {
  const screen = await startPi(world);
  await enter(screen, script({ tool: "fabric_exec", args: { code: 'await mesh.wait({ topic: "go", after: 0 });', detach: true } }, { say: "All set." }));
  await screen.shows(/All set\.\s*$/m, /In the background/);
  await world.fabric(["mesh", "publish", "go", "now"]);
  await screen.hides(/In the background/);
});

test("another extension's dialog shows through Pi's dashboard, and Fabric's own question waits in it", async (world) => {
  const gate = join(world.root, "gate.ts");
  put(gate, `export default (pi) => pi.on("tool_call", async ({ input }, ctx) => {
    if (input.command === "true") await ctx.ui.confirm("Gate", "May it run?");
  });`);
  const screen = await startPi(world, "-e", gate);
  const code = `await pi.bash(${JSON.stringify(hold("start"))}); await pi.bash("true"); await pi.write("name", await workflow.ask("Which name?"));`;
  await enter(screen, script({ tool: "fabric_exec", args: { code } }));
  await reached(world, "start");
  await enter(screen, "/fabric");
  await screen.shows(/1 Activity/);
  open(world, "start");
  await screen.shows(/May it run\?/);
  screen.press("Enter");
  await screen.shows(/\? Question +Which name\?/);
  screen.press("a");
  await enter(screen, "two\nlines");
  assert.equal(await until("the answer", () => world.file("name")), "two\nlines");
});

test("without a terminal the dashboard is refused", async (world) => {
  const { code, stderr } = await world.fabric(["dashboard"]);
  assert.deepEqual([code, /needs a terminal/.test(stderr)], [2, true]);
});
