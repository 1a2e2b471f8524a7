// Runs a full-screen program in a tmux server of the world's own, and reads and types as a person would.
import { spawnSync } from "node:child_process";
import { join } from "node:path";
import { put, until } from "./world.mjs";

/**
 * @param {{ root: string, project: string, env: Record<string, string> }} world
 * @param {string[]} argv
 * @param {{ name?: string, width?: number, height?: number }} [options]
 */
export function openScreen(world, argv, { name = "screen", width = 80, height = 24 } = {}) {
  const config = join(world.root, "tmux.conf");
  put(config, "set -g status off\nset -g remain-on-exit on\nset -s escape-time 0\nset -s extended-keys on\n");
  /** @type {(command: string, ...args: string[]) => string} */
  const tmux = (...args) => spawnSync("tmux", ["-f", config, ...args], { env: world.env, encoding: "utf8" }).stdout;
  /** @type {(command: string, ...args: string[]) => string} */
  const pane = (command, ...args) => tmux(command, "-t", `=${name}:`, ...args);
  tmux("new-session", "-d", "-s", name, "-x", `${width}`, "-y", `${height}`, "-c", world.project, ...argv);

  /** @type {(...flags: string[]) => string} */
  const text = (...flags) => pane("capture-pane", "-p", ...flags);
  /** @type {(what: string, holds: (text: string) => boolean) => Promise<string>} */
  const when = (what, holds) => until(what, (shown = text()) => holds(shown) && shown, 60_000).catch((error) => Promise.reject(new Error(`${error.message}:\n${text()}`)));
  return {
    text,
    /** Keys by tmux's names. @type {(...keys: string[]) => void} */
    press: (...keys) => void pane("send-keys", ...keys),
    /** @type {(text: string) => void} */
    type: (typed) => void pane("send-keys", "-l", "--", typed),
    /** @type {(text: string) => void} */
    paste: (pasted) => void (tmux("set-buffer", "--", pasted), pane("paste-buffer", "-p")),
    /** @type {(width: number, height: number) => void} */
    resize: (width, height) => void pane("resize-window", "-x", `${width}`, "-y", `${height}`),
    /** One of tmux's variables, such as `alternate_on`. @type {(name: string) => string} */
    variable: (variable) => pane("display-message", "-p", `#{${variable}}`).trim(),
    /** Waits until all of these are on the screen, and gives the screen. @type {(...patterns: RegExp[]) => Promise<string>} */
    shows: (...patterns) => when(patterns.join(" and "), (shown) => patterns.every((pattern) => pattern.test(shown))),
    /** @type {(pattern: RegExp) => Promise<string>} */
    hides: (pattern) => when(`${pattern} to go`, (shown) => !pattern.test(shown)),
  };
}
