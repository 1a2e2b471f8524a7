#!/usr/bin/env node
// A model server on loopback whose replies are scripted by the prompt itself, so that real agent
// programs (pi, claude, fabric's native runner) run without credentials. Each API that it speaks
// has a file in dialects/. e2e/README.md describes the script format.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { anthropic } from "./dialects/anthropic.mjs";
import { completions } from "./dialects/completions.mjs";
import { gemini } from "./dialects/gemini.mjs";
import { responses } from "./dialects/responses.mjs";

/** By the end of a request's path. */
const DIALECTS = { completions, messages: anthropic, responses, generateContent: gemini, streamGenerateContent: gemini };

const SCRIPT = /SCRIPT:([\w.!~*'()%-]+):END/g;

/** Encodes steps as text that survives being nested in prompts, JSON and other scripts. */
export const script = (...steps) => `SCRIPT:${encodeURIComponent(JSON.stringify(steps))}:END`;

const stepsIn = (text) => {
  const last = [...text.matchAll(SCRIPT)].at(-1);
  return last && JSON.parse(decodeURIComponent(last[1]));
};

/** The smallest value that a JSON Schema allows. */
function smallest(schema) {
  if (schema.enum) return schema.enum[0];
  if (schema.type === "array") return Array.from({ length: schema.minItems ?? 0 }, () => smallest(schema.items));
  if (schema.type === "object") return Object.fromEntries((schema.required ?? []).map((key) => [key, smallest(schema.properties[key])]));
  return { string: "text", boolean: true }[schema.type] ?? schema.minimum ?? 1;
}

/** The step that answers this request: one step per assistant turn since the newest user turn. */
function nextStep(body, turns, tools) {
  const userAt = turns.findLastIndex((turn) => turn.role === "user");
  const user = turns[userAt] ?? { text: "" };
  const system = turns.filter((turn) => turn.role === "system").map((turn) => turn.text).join("\n");
  const steps = stepsIn(system) ?? stepsIn(user.text) ?? [];
  const answered = turns.slice(userAt + 1).filter((turn) => turn.role === "assistant").length;
  const step = steps[answered] ?? { say: steps.length ? "$tool" : "ack: $user" };
  const facts = {
    user: user.text.replace(SCRIPT, "").trim(),
    tool: turns.findLast((turn) => turn.role === "tool")?.text ?? "",
    model: body.model,
    tools: tools.sort().join(","),
    turns: String(turns.filter((turn) => turn.role === "user").length),
    images: String(user.images ?? 0),
  };
  const schema = step.fit && user.text.match(/^\{"type":.*\}$/m)?.[0];
  const say = schema ? JSON.stringify(smallest(JSON.parse(schema))) : step.say?.replace(/\$(user|tools|tool|model|turns|images)\b/g, (_, name) => facts[name]);
  const calls = step.calls ?? (step.tool ? [{ tool: step.tool, args: step.args }] : []);
  return { ...step, say, calls, usage: { input: 100, output: 10, ...step.usage }, key: `${answered}:${user.text}` };
}

/** Starts the server. `requests` lists every model request; `peak()` is the most in flight at once. */
export async function startModel(port = 0) {
  const requests = [];
  const failures = new Map();
  let inFlight = 0;
  let peak = 0;
  const server = createServer({ keepAliveTimeout: 0 }, async (request, response) => {
    const send = (status, value, headers) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(value));
    const path = new URL(request.url, "http://localhost").pathname;
    const raw = Buffer.concat(await request.toArray().catch(() => [])).toString();
    if (path === "/requests") return send(200, { requests, peak });
    if (path.endsWith("/count_tokens")) return send(200, { input_tokens: 100 });
    const dialect = DIALECTS[path.split(/[/:]/).at(-1)];
    if (!dialect || !raw) return send(404, { error: { type: "not_found_error", message: path } });

    const body = JSON.parse(raw);
    if (dialect === gemini) Object.assign(body, { model: path.split(/[/:]/).at(-2), stream: path.includes(":stream") });
    const turns = dialect.turns(body);
    const step = nextStep(body, turns, dialect.tools(body));
    const id = requests.push({ at: Date.now(), model: body.model, turns, body, url: request.url, headers: request.headers });
    peak = Math.max(peak, ++inFlight);
    if (step.sleep) await sleep(step.sleep, undefined, { ref: false });
    inFlight--;

    if (raw.length > step.window) return send(400, { type: "error", error: { type: "invalid_request_error", message: dialect.overflow } });
    if (step.refuse && raw.includes(step.refuse)) return send(400, { type: "error", error: { type: "invalid_request_error", message: "scripted refusal" } });
    const failed = failures.get(step.key) ?? 0;
    const fails = (step.status || step.stream) && failed < (step.times ?? Infinity);
    if (fails) failures.set(step.key, failed + 1);
    if (fails && step.status) {
      const error = { type: "api_error", message: step.error ?? `scripted ${step.status}` };
      return send(step.status, { type: "error", error }, { "retry-after": String(step.retryAfter ?? 0) });
    }
    const reply = dialect.reply(body, step, id);
    if (!Array.isArray(reply)) return send(200, reply);
    response.writeHead(200, { "content-type": "text/event-stream" });
    for (let waited = 0; waited < step.linger; waited += 100) await sleep(100, response.write(": still working\n\n"));
    if (!fails) return response.end(reply.join(""));
    response.write(reply.slice(0, Math.floor(reply.length / 2)).join(""));
    if (step.stream === "reset") response.socket.end();
    else if (step.stream !== "stall") response.end(step.stream === "overloaded" ? dialect.overloaded : "");
  });
  await new Promise((ready) => server.listen({ port, host: "127.0.0.1", backlog: 4096 }, ready));
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    requests,
    peak: () => peak,
    close: () => (server.closeAllConnections(), server.close()),
  };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) console.log((await startModel(Number(process.argv[2] ?? 0))).url);
