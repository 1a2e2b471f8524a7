// A workload for every action. These functions run inside a program, so they use only its globals and their parameters.
import { flat, onlyPi, per } from "./workload.mjs";

/** How much a usual project holds besides `STOCK`. */
export const [FILES, PEERS, SERVERS, TOOLS] = [1000, 3, 5, 50];

/** What the project holds while the workloads run. Each `work` makes one item. */
export const STOCK = {
  events: per(2000, "events", ({ source }, i) => mesh.publish({ topic: `topic/${i % 7}`, text: source(2) }).then(({ sequence }) => sequence)),
  keys: per(2000, "keys", (_, i) => mesh.put({ key: `key/${i}`, value: { i } }).then(({ key }) => key)),
  ended: per(50, "agents", ({ source }) => agents.run({ task: source(100) }).then(({ id }) => id)),
  live: per(10, "agents", ({ task }) => agents.spawn({ task: task() }).then(({ id }) => id)),
  actors: per(20, "actors", ({ source }, i) => agents.create({ name: `actor-${i}`, instructions: source(20), topics: [`own/${i}`] }).then(({ id }) => id)),
  templates: per(20, "templates", ({ source }, i) => agents.create({ name: `template-${i}`, instructions: source(20), scope: "global" }).then(({ name }) => name)),
  subscriptions: per(100, "subscriptions", ({ stock }, i) => agents.subscribe({ from: stock.live[i % stock.live.length], events: ["run.failed"], delivery: "followUp", triggerTurn: false }).then(({ id }) => id)),
  turns: per(20, "messages", ({ stock, source }) => agents.ask({ id: stock.actors[0], message: source(5) }).then(({ id }) => id)),
};

/** A key is an action's ref, then any words that tell it from the action's other workloads. @type {Record<string, import("./workload.mjs").Workload>} */
export const ACTIONS = {
  "pi.read": per(2000, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), await time(() => pi.read("file.ts")) === source(n))),
  "pi.read last line": per(2000, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), (await time(() => pi.read("file.ts", { offset: n, limit: 1 }))).includes(`v${n - 1} `))),
  "pi.grep": per(FILES, "files", async ({ time }, n) => (await time(() => pi.grep(`marker_${n - 1}_\\w+`, "src"))).includes(":51:")),
  "pi.grep with context": per(100, "matches", async ({ time }, n) => (await time(() => pi.grep({ pattern: "MARKER", ignoreCase: true, path: "src", context: 2, limit: n }))).includes(":51:")),
  "pi.find": per(FILES, "files", async ({ time }, n) => (await time(() => pi.find("*.ts", "src", n))).includes(".ts")),
  "pi.ls": per(FILES / 20, "names", async ({ time }) => (await time(() => pi.ls("src/d0"))).includes("f0.ts")),
  "pi.bash": per(2000, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), (await time(() => pi.bash("cat file.ts"))).output.includes(`v${n - 1} `))),
  "pi.write": per(2000, "lines", async ({ time, source }, n, text = source(n)) => (await time(() => pi.write("file.ts", text))).ok),
  "pi.edit": per(2000, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), (await time(() => pi.edit("file.ts", `v${n >> 1} =`, "renamed ="))).ok)),
  "pi.edit all, on every line": per(200, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), (await time(() => pi.edit("file.ts", "const", "let", { all: true }))).ok)),
  "pi.edit all, on every 100th": per(1000, "lines", async ({ time, source }, n) => (await pi.write("file.ts", source(n)), (await time(() => pi.edit("file.ts", "99 =", "99_ =", { all: true }))).ok)),
  "pi.edit several, on every 50th": per(1000, "lines", async ({ time, source, each }, n) => {
    await pi.write("file.ts", source(n));
    const edits = await each(n / 50, (i) => ({ oldText: `v${i * 50} =`, newText: `w${i} =` }));
    return (await time(() => pi.edit({ path: "file.ts", edits }))).ok;
  }),

  "agents.run": flat(async ({ time, task }) => (await time(() => agents.run({ task: task("done") }))).text === "done"),
  "agents.run long task and answer": per(400, "lines", async ({ time, source }, n, task = source(n)) => (await time(() => agents.run({ task }))).text.includes(`v${n - 1} `)),
  "agents.run in a worktree": per(FILES, "files", async ({ time, task, stock }) => (stock.branched ??= []).push(await time(() => agents.run({ task: task("done"), worktree: true })))),
  "agents.merge": per(FILES, "files", async ({ time, task, fresh, stock }) => {
    const { id, worktree } = (stock.branched ??= [await agents.run({ task: task("done"), worktree: true })])[0];
    await pi.write(`${worktree}/${fresh()}`, "new");
    return (await time(() => agents.merge({ id }))).merged;
  }),
  "agents.cleanup": per(FILES, "files", async ({ time, task, stock }) => {
    const { id } = stock.branched?.pop() ?? await agents.run({ task: task("done"), worktree: true });
    return (await time(() => agents.cleanup({ id, deleteBranch: true }))).cleaned;
  }),
  "agents.spawn": flat(async ({ time, task }) => (await agents.wait((await time(() => agents.spawn({ task: task("done") }))).id)).text === "done"),
  "agents.wait": flat(async ({ time, stock }) => (await time(() => agents.wait(stock.ended[0]))).status === "completed"),
  "agents.log": flat(async ({ time, stock }) => (await time(() => agents.log({ id: stock.ended[0] }))).events.length),
  "agents.log of an actor": flat(({ time, stock }) => time(() => agents.log({ id: stock.actors[0], lines: 4 }))),
  "agents.models": flat(async ({ time }) => (await time(() => agents.models())).length),
  "agents.switchModel": onlyPi(flat(async ({ time }) => (await agents.switchModel({ model: "mock/b" }), (await time(() => agents.switchModel({ model: "mock/a" }))).switched))),
  "agents.setSteeringMode": flat(({ time, stock }) => time(() => agents.setSteeringMode({ id: stock.live[0], mode: "all" }))),
  "agents.setFollowUpMode": flat(({ time, stock }) => time(() => agents.setFollowUpMode({ id: stock.live[0], mode: "all" }))),
  "agents.steer": flat(async ({ time, stock }) => (await time(() => agents.steer({ id: stock.live[0], message: "left" }))).queued),
  "agents.steer long": per(400, "lines", async ({ time, stock, source }, n, message = source(n)) => (await time(() => agents.steer({ id: stock.live[0], message }))).queued),
  "agents.followUp": flat(async ({ time, stock }) => (await time(() => agents.followUp({ id: stock.live[0], message: "next" }))).queued),
  "agents.stop": flat(async ({ time, task }) => {
    const { id } = await agents.spawn({ task: task() });
    return await time(() => agents.stop(id)) && (await agents.wait(id)).status === "stopped";
  }),

  "agents.create": flat(async ({ time, fresh }) => agents.remove((await time(() => agents.create({ name: fresh(), instructions: "Help." }))).id)),
  "agents.remove": flat(async ({ time, fresh }, _, id = fresh()) => (await agents.create({ name: id, instructions: "Help." }), (await time(() => agents.remove(id))).removed)),
  "agents.ask": flat(async ({ time, stock, task }) => (await time(() => agents.ask({ id: stock.actors[1], message: task("done") }))).text === "done"),
  "agents.ask with a long history": per(STOCK.turns.usual, "messages", async ({ time, stock, task }) => (await time(() => agents.ask({ id: stock.actors[0], message: task("done") }))).text === "done"),
  "agents.tell": per(400, "lines", async ({ time, fresh, source }, n, [id, message] = [fresh(), source(n)]) => {
    await agents.create({ name: id, instructions: "Help." });
    return (await time(() => agents.tell({ id, message }))).queued && agents.remove(id);
  }),
  "agents.actors": per(STOCK.actors.usual, "actors", async ({ time }, n) => (await time(() => agents.actors())).length === n),
  "agents.actors templates": per(STOCK.templates.usual, "templates", async ({ time }, n) => (await time(() => agents.actors({ scope: "global" }))).length === n),
  "agents.actorStatus": flat(async ({ time }) => (await time(() => agents.actorStatus("actor-0"))).messages),
  "agents.messages": flat(async ({ time }) => (await time(() => agents.messages("actor-0", { limit: 2 }))).length === 2),
  "agents.clearMessages": flat(async ({ time }) => (await time(() => agents.clearMessages({ id: "actor-1" }))).messages === 0),
  "agents.setModel": flat(async ({ time }) => (await time(() => agents.setModel({ id: "actor-1", model: "mock/b" }))).model === "mock/b"),
  "agents.setThinking": flat(async ({ time }) => (await time(() => agents.setThinking({ id: "actor-1", thinking: "low" }))).thinking === "low"),
  "agents.setTools": flat(async ({ time }) => (await time(() => agents.setTools({ id: "actor-1", tools: ["read"] }))).tools.length === 1),
  "agents.setEvents": flat(async ({ time }) => (await time(() => agents.setEvents({ id: "actor-1", events: ["session_compact"] }))).events.length === 1),
  "agents.setInstructions": per(400, "lines", async ({ time, fresh, source }, n, [id, instructions] = [fresh(), source(n)]) => {
    await agents.create({ name: id, instructions: "Help." });
    return await time(() => agents.setInstructions({ id, instructions })) && agents.remove(id);
  }),
  "agents.setDeliveryPolicy": flat(({ time }) => time(() => agents.setDeliveryPolicy({ id: "actor-1", delivery: "mailbox" }))),
  "agents.import": per(STOCK.templates.usual, "templates", async ({ time, fresh }) => agents.remove((await time(() => agents.import({ name: "template-0", as: fresh() }))).id)),
  "agents.export": per(STOCK.templates.usual, "templates", ({ time }) => time(() => agents.export({ id: "actor-0", overwrite: true }))),

  "agents.self": flat(async ({ time }) => (await time(() => agents.self())).kind === "root"),
  "agents.main": flat(async ({ time }) => (await time(() => agents.main())).id),
  "agents.peers": per(PEERS, "peers", async ({ time }, n) => (await time(() => agents.peers())).length === n),
  "agents.members": per(STOCK.actors.usual, "actors", async ({ time }, n) => (await time(() => agents.members())).length > n),
  "agents.list": per(STOCK.ended.usual, "agents", async ({ time }, n) => (await time(() => agents.list())).length > n),
  "agents.status": flat(async ({ time, stock }) => (await time(() => agents.status(stock.ended[0].slice(0, 12)))).status === "completed"),
  "agents.subscribe": flat(async ({ time, stock }) => agents.unsubscribe({ id: (await time(() => agents.subscribe({ from: stock.live[0], events: ["run.failed"], delivery: "steer", triggerTurn: false }))).id })),
  "agents.subscriptions": per(STOCK.subscriptions.usual, "subscriptions", async ({ time }, n) => (await time(() => agents.subscriptions())).length === n),
  "agents.unsubscribe": flat(async ({ time, stock }) => (await time(() => agents.unsubscribe({ id: stock.subscriptions.pop() }))).removed),

  "mesh.self": flat(async ({ time }) => (await time(() => mesh.self())).id),
  "mesh.members": flat(async ({ time }) => (await time(() => mesh.members({ limit: 2 }))).length === 2),
  "mesh.publish": flat(async ({ time }) => (await time(() => mesh.publish({ topic: "new", text: "hi" }))).sequence),
  "mesh.publish long": per(400, "lines", async ({ time, source }, n, data = source(n).split("\n")) => (await time(() => mesh.publish({ topic: "long", data }))).sequence),
  "mesh.read": flat(async ({ time }) => (await time(() => mesh.read({ topic: "topic/3", limit: 10 }))).length === 10),
  "mesh.read by address": flat(async ({ time }) => (await time(() => mesh.read({ to: "nobody" }))).length === 0),
  "mesh.read a page": per(50, "events", async ({ time }, n) => (await time(() => mesh.read({ after: 0, limit: n }))).length === n),
  "mesh.wait": flat(async ({ time, stock }) => (await time(() => mesh.wait({ topic: "topic/3", after: stock.events[0] }))).text),
  "mesh.wait many, woken in turn": per(100, "waiters", async ({ time, each, fresh }, n, topic = fresh()) => {
    const after = (await mesh.publish({ topic })).sequence;
    const waits = Array.from({ length: n }, (_, i) => mesh.wait({ topic: `${topic}/${i}`, after }));
    return (await time(() => each(n, (i) => mesh.publish({ topic: `${topic}/${i}` }).then(() => waits[i])))).every(Boolean);
  }),
  "mesh.get": flat(async ({ time }) => (await time(() => mesh.get({ key: "key/7" }))).value.i === 7),
  "mesh.put": flat(async ({ time, fresh }) => (await time(() => mesh.put({ key: fresh(), value: 1, ifVersion: 0 }))).version === 1),
  "mesh.put long": per(400, "lines", async ({ time, source }, n, value = source(n).split("\n")) => (await time(() => mesh.put({ key: "long", value }))).version),
  "mesh.delete": flat(async ({ time, stock }) => (await time(() => mesh.delete({ key: stock.keys.pop() }))).deleted),
  "mesh.list": flat(async ({ time }) => (await time(() => mesh.list({ prefix: "key/1", limit: 10 }))).length === 10),
  "mesh.list a page": per(50, "keys", async ({ time }, n) => (await time(() => mesh.list({ prefix: "key/", limit: n }))).length === n),

  "workflow.agent in parallel": per(20, "agents", async ({ time, task }, n) => (await time(() => parallel(Array.from({ length: n }), () => agent(task("done"))))).every((text) => text === "done")),
  "workflow.configure": flat(({ time }) => time(() => workflow.configure("Scale"))),
  "workflow.phase": per(10, "phases", ({ time, each, fresh }, n) => time(() => each(n, () => workflow.phase(fresh())))),
  "workflow.item": per(150, "items", ({ time, each, fresh }, n) => time(() => each(n, () => workflow.item({ id: fresh(), label: "A file" })))),
  "workflow.event": per(500, "events", ({ time, each }, n) => time(() => each(n, (i) => workflow.event(`Step ${i}`)))),
  "workflow.ask, left to expire": flat(async ({ time }) => (await time(() => workflow.ask("Go on?", { timeoutMs: 1 }).catch(({ code }) => code))) === "timeout"),
  "council.run": per(5, "roles", async ({ time, each }, n) => {
    const roles = await each(n, (i) => `critic ${i}`);
    return (await time(() => council.run({ task: "Judge the plan.", roles }))).status === "completed";
  }),
  "rlm.query": flat(async ({ time, task }) => (await time(() => rlm.query({ task: task("done") }))).text === "done"),
  "memory.recall": per(STOCK.ended.usual, "logs", async ({ time }) => (await time(() => memory.recall("compute größe v17"))).items.length),
  "compact.request": onlyPi(flat(async ({ time }) => await time(() => compact.request({ preserve: ["the plan"] })) && compact.cancel())),
  "compact.status": onlyPi(flat(({ time }) => time(() => compact.status()))),
  "compact.cancel": onlyPi(flat(({ time }) => time(() => compact.cancel()))),

  "mcp.servers": per(SERVERS, "servers", async ({ time }, n) => (await time(() => mcp.servers())).length >= n),
  "mcp.call": flat(async ({ time }) => (await time(() => mcp.server0.tool0({ text: "hi" }))).text === "hi"),
  "mcp.call long": per(2000, "lines", async ({ time, source }, n, text = source(n)) => (await time(() => mcp.call({ server: "server0", tool: "tool0", args: { text } }))).text === text),
  "tools.providers": flat(async ({ time }) => (await time(() => tools.providers())).length),
  "tools.list": per(TOOLS, "tools", async ({ time }, n) => (await time(() => tools.list({ provider: "mcp", namespace: "server0" }))).length === n),
  "tools.search": per(TOOLS, "tools", async ({ time }) => (await time(() => tools.search("repeat a text"))).length),
  "tools.catalog": per(TOOLS, "tools", async ({ time }, n) => (await time(() => tools.catalog())).totalActions > n),
  "tools.describe": flat(async ({ time }) => (await time(() => tools.describe("mcp.server0.tool0"))).ref === "mcp.server0.tool0"),
  "tools.types": flat(async ({ time }) => (await time(() => tools.types())).includes("declare")),
  "tools.call": flat(async ({ time }) => (await time(() => tools.call({ ref: "mesh.get", args: { key: "key/7" } }))).value.i === 7),
  "tools.models": flat(async ({ time }) => (await time(() => tools.models())).length),
  "tools.progress": per(500, "calls", ({ time, each }, n) => time(() => each(n, (i) => tools.progress(`Step ${i}`)))),
  "mcp.register": flat(async ({ time, fresh }) => (await time(() => mcp.register({ name: fresh(), command: "true" }))).registered),
  "mcp.reload": per(SERVERS, "servers", async ({ time }, n) => (await time(() => mcp.reload())).servers.length === n),
  extensions: onlyPi(per(2000, "lines", async ({ time, source }, n, text = source(n)) => (await time(() => extensions.tool0({ text }))).text === text)),
};
