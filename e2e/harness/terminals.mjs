// One driver for each terminal program: the real tmux and screen, and stand-ins for LocalTerm 2.76 and Herdr 0.8.
import { spawn, spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, readdirSync, symlinkSync } from "node:fs";
import { createServer } from "node:net";
import { delimiter, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { put } from "./world.mjs";

/**
 * @typedef {object} Terminal
 * @property {string} attach What an attach command has before the session's id.
 * @property {() => string[]} sessions
 * @property {(id: string) => string} screen
 * @property {(id: string, line: string) => void} type
 * @property {(id: string) => void} close
 */
/** @typedef {{ root: string, home: string, env: Record<string, string> }} World */

const realPath = process.env.PATH.split(delimiter).filter(existsSync);

/** Gives the world a PATH without terminal programs, and socket directories of its own. @param {World} world */
export function withoutTerminals(world) {
  const [bin, seen] = [join(world.root, "bin"), new Set(["tmux", "screen", "localterm", "herdr"])];
  Object.assign(world.env, { PATH: bin, SCREENDIR: join(world.root, "screen") });
  for (const dir of [bin, world.env.SCREENDIR]) mkdirSync(dir, { mode: 0o700 });
  for (const dir of realPath) {
    for (const name of readdirSync(dir)) if (!seen.has(name) && seen.add(name)) symlinkSync(resolve(dir, name), join(bin, name));
  }
}

/** @param {World} world @param {string} name @returns {(...args: string[]) => string} */
function install(world, name) {
  const program = realPath.map((dir) => resolve(dir, name)).find(existsSync);
  if (!program) throw new Error(`${name} is not on PATH`);
  symlinkSync(program, join(world.env.PATH, name));
  return (...args) => spawnSync(program, args, { env: world.env, encoding: "utf8" }).stdout;
}

/** @param {World} world @returns {Promise<Terminal & { run: (...args: string[]) => string }>} */
export async function tmux(world) {
  const run = install(world, "tmux");
  put(join(world.home, ".tmux.conf"), "set -g remain-on-exit on\n");
  return {
    run,
    attach: "tmux attach-session -t",
    sessions: () => run("list-sessions", "-F", "#{session_name}").split("\n").filter(Boolean),
    screen: (id) => run("capture-pane", "-pJ", "-S", "-", "-t", `=${id}:`),
    type: (id, line) => run("send-keys", "-l", "-t", `=${id}:`, `${line}\r`),
    close: (id) => run("kill-session", "-t", `=${id}`),
  };
}

/** @param {World} world @returns {Promise<Terminal>} */
export async function screen(world) {
  const [run, copy] = [install(world, "screen"), join(world.root, "hardcopy")];
  put(join(world.home, ".screenrc"), "zombie kr\nscreen -t extra\n");
  return {
    attach: "screen -r",
    sessions: () => [...run("-ls").matchAll(/^\t\d+\.(\S+)/gm)].map((match) => match[1]),
    screen: (id) => (run("-S", id, "-X", "hardcopy", "-h", copy), existsSync(copy) ? readFileSync(copy, "latin1") : ""),
    type: (id, line) => run("-S", id, "-X", "stuff", `${line}\r`),
    close: (id) => run("-S", id, "-X", "quit"),
  };
}

/**
 * What the stand-ins share: sessions that last as long as their process, and one JSON line each way on `socket`.
 * @param {World} world @param {string} socket @param {(request: any) => object} answer
 */
async function standIn(world, socket, answer) {
  const live = new Map();
  const server = createServer((client) => {
    const lines = createInterface({ input: client }).on("error", () => {});
    lines.once("line", (line) => client.end(`${JSON.stringify(answer(JSON.parse(line)))}\n`));
  });
  await once(server.listen(socket).unref(), "listening");
  return {
    /** @param {string} id @param {string[]} argv @param {string} cwd */
    start(id, [program, ...args], cwd) {
      const session = { child: spawn(program, args, { cwd, env: { HOME: world.home } }), shown: "" };
      session.child.stdout.setEncoding("utf8").on("data", (text) => (session.shown += text));
      session.child.on("exit", () => live.delete(id));
      live.set(id, session);
    },
    stop: () => once(server.close(), "close"),
    sessions: () => [...live.keys()],
    screen: (id) => live.get(id).shown,
    type: (id, line) => live.get(id).child.stdin.write(`${line}\n`),
    close: (id) => live.get(id)?.child.kill("SIGHUP") && live.delete(id),
  };
}

/** @param {World} world @returns {Promise<Terminal & { stop: () => Promise<unknown> }>} */
export async function herdr(world) {
  const socket = join(world.root, "herdr.sock");
  Object.assign(world.env, { HERDR_ENV: "1", HERDR_WORKSPACE_ID: "w1", HERDR_SOCKET_PATH: socket });
  const terminals = new Map();
  const server = await standIn(world, socket, ({ id, method, params }) => {
    const refuse = (code) => ({ id, error: { code, message: code.replaceAll("_", " ") } });
    if (method === "layout.apply") {
      if (params.workspace_id !== "w1") return refuse("workspace_not_found");
      if (params.tab_id || params.focus || params.root.type !== "pane") return refuse("invalid_layout");
      const pane_id = `w1:p${terminals.size + 1}`;
      terminals.set(pane_id, `term_${terminals.size + 1}`);
      server.start(terminals.get(pane_id), params.root.command, params.root.cwd);
      return { id, result: { type: "layout_apply", layout: { workspace_id: "w1", root: { ...params.root, pane_id } } } };
    }
    const terminal_id = terminals.get(params.pane_id);
    if (!server.sessions().includes(terminal_id)) return refuse("pane_not_found");
    if (method === "pane.get") return { id, result: { type: "pane_info", pane: { pane_id: params.pane_id, terminal_id } } };
    if (method === "pane.close") return server.close(terminal_id), { id, result: { type: "ok" } };
    return refuse("invalid_request");
  });
  return { ...server, attach: "herdr terminal attach" };
}

/** @param {World} world @returns {Promise<Terminal & { stop: () => Promise<unknown> }>} */
export async function localterm(world) {
  const [socket, command] = [join(world.root, "localterm.sock"), join(world.env.PATH, "localterm")];
  put(command, `#!${process.execPath}
    const daemon = require("node:net").connect(${JSON.stringify(socket)});
    daemon.write(JSON.stringify(process.argv.slice(2)) + "\\n");
    daemon.on("error", () => { console.log("localterm daemon is not running."); process.exitCode = 1; });
    daemon.on("data", (reply) => { console.log(String(reply).trim()); process.exitCode = JSON.parse(reply).error ? 1 : 0; });`);
  chmodSync(command, 0o755);
  const server = await standIn(world, socket, ([noun, verb, ...args]) => {
    const option = (name) => args[args.indexOf(name) + 1];
    if (noun !== "session") return { error: "unknown command" };
    if (verb === "kill") return server.close(args[0]) ? {} : { error: "not_found" };
    if (verb === "ls" && args.includes("--json")) return server.sessions().map((id) => ({ id, pinned: true }));
    if (verb !== "new" || !args.includes("--json")) return { error: "unknown command" };
    if (!existsSync(option("--cwd"))) return { error: "invalid_cwd" };
    const id = randomUUID();
    // The command is shell code, and the shell outlives it.
    server.start(id, ["/bin/sh", "-c", `${option("--cmd")}\nexec /bin/sh`], option("--cwd"));
    return { id, title: option("--name"), pinned: true };
  });
  return { ...server, attach: "localterm session attach" };
}
