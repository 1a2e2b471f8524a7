// Commands, a Pi session and a durable actor under seeded kills, suspensions and provider errors.
// SOAK_KILLS and SOAK_SEED make it longer or different.
import assert from "node:assert/strict";
import { readFileSync, readdirSync } from "node:fs";
import { test } from "node:test";
import { command } from "./harness/cli.mjs";
import { ownWorld, start } from "./harness/sessions.mjs";
import { PRELUDE, running, sleep, until } from "./harness/world.mjs";

const KILLS = Number(process.env.SOAK_KILLS ?? 20);
const COMMANDS = 3;
const REPLY_COST = 0.11;

let state = Number(process.env.SOAK_SEED ?? 1);
const random = (below) => (state = (state * 48271) % 2147483647) % below;

/** Prints what has been acknowledged to it. `tag` makes its keys, letters and tasks unique. */
const work = (tag, rounds) => `${PRELUDE} for (let i = 0; i < ${rounds}; i++) {
  const name = "${tag}-" + i;
  await mesh.put({ key: "soak/" + name, value: i, ifVersion: 0 }); print("put " + name);
  await agents.tell({ id: "clerk", message: "letter " + name + "." }).then(() => print("told " + name), () => {});
  const steps = [[{ say: "ok" }], [{ status: 400 }], [{ tool: "bash", args: { command: "sleep 600 >/dev/null 2>&1 &" } }, { say: "ok" }]][i % 3];
  const { id, status } = await agents.run({ name, task: "task " + name + " " + script(...steps) }); print("ran", id, status, name);
}`;

const readProc = (pid, file) => { try { return readFileSync(`/proc/${pid}/${file}`, "utf8"); } catch { return ""; } };

test(`nothing is lost, repeated or left over after ${KILLS} kills`, { timeout: 120_000 + KILLS * 5000 }, async (t) => {
  const world = await ownWorld(t, { config: { agents: { runner: "native", maxPerExecution: 1e6 }, mesh: { maxReadEvents: 1e6 } } });
  const value = async (code) => (await command(world, "run", "-e", code)).value.value;
  const pi = await start(world);
  await pi.agents.create({ name: "clerk", instructions: "File letters.", residency: "durable", tools: [], extensions: false });
  const [piHost] = running(world, "pi-host");
  const footprint = () => [readdirSync(`/proc/${piHost}/fd`).length, Number(readProc(piHost, "status").match(/RssAnon:\s+(\d+)/)[1]) / 1024];

  const [printed, live] = [[], []];
  let started = 0;
  const launch = () => world.fabric(["run", "-e", work(`c${started++}`, 1e6)]);
  const inPi = async () => printed.push((await pi.call("fabric_exec", { code: work(`p${started++}`, 3) })).text);
  const lastReply = () => value('return (await mesh.read({ topic: "fabric.actor.output", limit: 1 }))[0]?.sequence ?? 0;');
  // The provider's bill, in replies by payer. Requests are taken as they come, since the actor's hold its whole conversation.
  const bill = new Map();
  const addToBill = (payer, replies) => bill.set(payer, (bill.get(payer) ?? 0) + replies);
  const countPaid = () => {
    for (const { turns, body } of world.model.requests.splice(0)) {
      const payer = turns.find(({ role }) => role === "user").text.match(/^task (\S+) /)?.[1] ?? (body.tools?.length ? "main" : "clerk");
      if (!turns.at(-1).text.includes("status%22%3A400")) addToBill(payer, 1);
    }
  };
  await inPi();
  const before = footprint();
  for (let i = 0; i < COMMANDS; i++) live.push(launch());
  let [replyAtLastKill, actorKills] = [0, 0];
  for (let kills = 0; kills < KILLS; ) {
    await sleep(random(300));
    countPaid();
    const [fate, place] = [random(10), random(COMMANDS)];
    if (fate < 6) {
      live[place].kill("SIGKILL");
      printed.push((await live[place]).stderr);
      live[place] = launch();
      kills++;
    } else if (fate < 7) {
      live[place].kill("SIGTSTP");
      await inPi();
      live[place].kill("SIGCONT");
    } else if (fate < 9 && (await lastReply()) > replyAtLastKill) {
      // A letter whose activation is cut off twice is given up, so the actor gets to answer between its deaths.
      // All are stopped first, or one could adopt the actor between two kills.
      const residents = running(world, "__resident");
      for (const signal of ["SIGSTOP", "SIGKILL"]) {
        for (const pid of residents) { try { process.kill(pid, signal); } catch { /* it has just ended */ } }
      }
      replyAtLastKill = await lastReply();
      actorKills++;
      kills++;
    }
  }
  for (const each of live) each.kill("SIGKILL");
  printed.push(...(await Promise.all(live)).map(({ stderr }) => stderr));
  await until("the actor to drain", async () => (await pi.agents.actorStatus({ id: "clerk" })).status === "idle", 120_000);

  const acknowledged = (verb) => printed.flatMap((text) => text.match(new RegExp(`(?<=^${verb} ).*$`, "gm")) ?? []);
  assert.deepEqual(printed.flatMap((text) => text.match(/^(error|warning).*/gim) ?? []), []);
  const keys = new Set(await value('return (await mesh.list({ prefix: "soak/", limit: 1e6 })).map((entry) => entry.key);'));
  assert.deepEqual(acknowledged("put").filter((name) => !keys.has(`soak/${name}`)), []);

  const replies = await value('return (await mesh.read({ topic: "fabric.actor.output", after: 0, limit: 1e6 })).map((event) => event.text);');
  const answered = replies.map((text) => text.match(/letter (\S+)\./)[1]);
  assert.equal(new Set(answered).size, answered.length, "no letter is answered twice");
  assert.deepEqual(new Set(acknowledged("told")).difference(new Set(answered)), new Set());

  const outcomes = acknowledged("ran").map((line) => line.split(" "));
  const cutOff = (await command(world, "ps", "--all")).value.filter(({ kind }) => kind === "agent").map(({ id }) => [id, "failed"]);
  const check = `const wrong = []; for (const [id, status] of ${JSON.stringify([...outcomes, ...cutOff])})
    if ((await agents.status({ id })).status !== status) wrong.push(id); return wrong;`;
  assert.deepEqual(JSON.parse((await world.fabric(["run", "--json", "-"], { input: check })).stdout).value, []);

  // Costs are the provider's, payer by payer, but for the one request that was under way at a kill.
  countPaid();
  addToBill("main", -(await pi.send({ type: "get_session_stats" })).assistantMessages);
  for (const { name, usage } of (await command(world, "cost", "--by", "run")).value) addToBill(name, -Math.round(usage.cost / REPLY_COST));
  const ended = new Set(["main", ...outcomes.map(([, , name]) => name)]);
  const killsOf = (payer) => (payer === "clerk" ? actorKills : ended.has(payer) ? 0 : 1);
  assert.deepEqual([...bill].filter(([payer, owed]) => owed < 0 || owed > killsOf(payer)), []);
  const uncounted = bill.values().reduce((sum, owed) => sum + owed);
  assert.ok(uncounted <= KILLS + COMMANDS, `${uncounted} replies are not counted`);

  // The host gives freed memory back only once it has been idle for a while.
  await until("the footprint to shrink", ([descriptors, megabytes] = footprint()) => descriptors <= before[0] + 8 && megabytes <= before[1] + 30)
    .catch(() => assert.fail(`descriptors and MB went from ${before} to ${footprint()}`));
  await pi.agents.remove({ id: "clerk" });
  await pi.quit();
  await until("every process to end", () => world.processes().length === 0, 40_000)
    .catch(() => assert.fail(`left over: ${world.processes().map((pid) => readProc(pid, "cmdline").replaceAll("\0", " ").slice(0, 100))}`));
  t.diagnostic(`${keys.size} writes, ${answered.length} letters, ${outcomes.length} runs, ${cutOff.length} cut off, ${uncounted} replies uncounted`);
});
