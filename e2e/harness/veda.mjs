#!/usr/bin/env node
// Stands in for Veda 0.75.4 with --json: its flags, its session directory and its envelope. Logs calls in ~/veda-calls.jsonl.
import { appendFileSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

/** @param {string} [short] */
const text = (short) => ({ type: /** @type {const} */ ("string"), ...(short && { short }) });
const flag = { type: /** @type {const} */ ("boolean") };
const { values: flags, positionals } = parseArgs({
  allowPositionals: true,
  options: {
    backend: text("b"), persona: text("p"), model: text("m"), reasoning: text("r"), session: text("S"), tools: text(), sandbox: text(),
    "no-tools": flag, json: flag, "no-sel": flag, "no-notify": flag,
  },
});

/** @param {string} message @returns {never} */
function refuse(message) {
  console.error(message);
  process.exit(1);
}

const { backend = "codex", reasoning = "medium", session = "default" } = flags;
if (!positionals.length) refuse("A prompt is required");
if (!/^[\w.:-]{1,64}$/.test(session)) refuse(`Invalid session id: ${session}`);
if (!["minimal", "low", "medium", "high", "xhigh", "max"].includes(reasoning)) refuse(`Invalid reasoning level: ${reasoning}`);
if (!["codex", "claude-code", "droid", "pi"].includes(backend)) refuse(`Backend '${backend}' is not available. Is it installed?`);

const prompt = `${positionals.join(" ")}\n\n${readFileSync(0, "utf8")}`;
appendFileSync(join(homedir(), "veda-calls.jsonl"), `${JSON.stringify({ flags, prompt })}\n`);
const sessionDir = join(process.env.VEDA_HOME ?? ".veda", "sessions", session);
mkdirSync(sessionDir, { recursive: true });
writeFileSync(join(sessionDir, "thread.json"), "{}");

const failure = prompt.includes("overload") ? { error: "the backend is down" }
  : flags.persona === "worker" ? { worker: { ok: false, reason: "no-block" } } : undefined;
const usage = { inputTokens: 120, outputTokens: 30, cachedTokens: 7, costUsd: 0.5 };
console.log(JSON.stringify({ text: "an answer", sessionId: "thread-1", usage, ...failure }, null, 2));
process.exitCode = failure ? 1 : 0;
