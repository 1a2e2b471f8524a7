#!/usr/bin/env node
// A model server on loopback whose replies are scripted by the prompt itself, so that real agent
// programs (pi, claude, fabric's native runner) run without credentials. It speaks OpenAI chat
// completions and Anthropic messages. e2e/README.md describes the script format.
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const SCRIPT = /SCRIPT:([\w.!~*'()%-]+):END/g;

/** Encodes steps as text that survives being nested in prompts, JSON and other scripts. */
export const script = (...steps) => `SCRIPT:${encodeURIComponent(JSON.stringify(steps))}:END`;

const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("\n");

const stepsIn = (text) => {
  const last = [...text.matchAll(SCRIPT)].at(-1);
  return last && JSON.parse(decodeURIComponent(last[1]));
};

/** Both wire formats as one list of { role: system | user | assistant | tool, text, images }. */
function turnsOf(body) {
  const turns = body.system ? [{ role: "system", text: textOf(body.system) }] : [];
  for (const { role, content } of body.messages) {
    const blocks = Array.isArray(content) ? content : [];
    const results = blocks.filter((block) => block.type === "tool_result");
    const images = blocks.filter((block) => block.type.startsWith("image")).length;
    for (const result of results) turns.push({ role: "tool", text: textOf(result.content) });
    if (!results.length) turns.push({ role: role === "developer" ? "system" : role, text: textOf(content), images });
  }
  return turns;
}

/** The step that answers this request: one step per assistant turn since the newest user turn. */
function nextStep(body, turns) {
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
    tools: (body.tools ?? []).map((tool) => tool.name ?? tool.function.name).sort().join(","),
    turns: String(turns.filter((turn) => turn.role === "user").length),
    images: String(user.images ?? 0),
  };
  const say = step.say?.replace(/\$(user|tools|tool|model|turns|images)\b/g, (_, name) => facts[name]);
  const calls = step.calls ?? (step.tool ? [{ tool: step.tool, args: step.args }] : []);
  return { ...step, say, calls, usage: { input: 100, output: 10, ...step.usage }, key: `${answered}:${user.text}` };
}

const piecesOf = ({ say = "", chunks = 1 }) => {
  const size = Math.max(1, Math.ceil(say.length / chunks));
  const letters = [...say];
  return Array.from({ length: Math.ceil(letters.length / size) }, (_, i) => letters.slice(i * size, (i + 1) * size).join(""));
};

function openAi(body, step, id) {
  const calls = step.calls.map(({ tool, args = {} }, index) => ({
    index, id: `call_${id}_${index}`, type: "function", function: { name: tool, arguments: JSON.stringify(args) },
  }));
  const finish_reason = calls.length ? "tool_calls" : "stop";
  const { input, output } = step.usage;
  const usage = { prompt_tokens: input, completion_tokens: output, total_tokens: input + output };
  const head = { id: `chatcmpl-${id}`, created: 1, model: body.model };
  if (!body.stream) {
    const message = { role: "assistant", content: step.say ?? null, ...(calls.length && { tool_calls: calls }) };
    return { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
  }
  const chunk = (rest) => `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...rest })}\n\n`;
  const delta = (delta, finish_reason = null) => chunk({ choices: [{ index: 0, delta, finish_reason }] });
  return [
    delta({ role: "assistant", content: "" }),
    ...piecesOf(step).map((content) => delta({ content })),
    ...calls.map((call) => delta({ tool_calls: [call] })),
    delta({}, finish_reason), chunk({ choices: [], usage }), "data: [DONE]\n\n",
  ];
}

function anthropic(body, step, id) {
  const content = [
    ...(step.say ? [{ type: "text", text: step.say }] : []),
    ...step.calls.map(({ tool, args = {} }, i) => ({ type: "tool_use", id: `toolu_${id}_${i}`, name: tool, input: args })),
  ];
  const stop_reason = step.calls.length ? "tool_use" : "end_turn";
  const usage = { input_tokens: step.usage.input, output_tokens: step.usage.output };
  const message = { id: `msg_${id}`, type: "message", role: "assistant", model: body.model, stop_sequence: null };
  if (!body.stream) return { ...message, content, stop_reason, usage };
  const event = (type, rest) => `event: ${type}\ndata: ${JSON.stringify({ type, ...rest })}\n\n`;
  const blockEvents = (block, index) => [
    event("content_block_start", { index, content_block: block.type === "text" ? { ...block, text: "" } : { ...block, input: {} } }),
    ...(block.type === "text"
      ? piecesOf(step).map((text) => ({ type: "text_delta", text }))
      : [{ type: "input_json_delta", partial_json: JSON.stringify(block.input) }]
    ).map((delta) => event("content_block_delta", { index, delta })),
    event("content_block_stop", { index }),
  ];
  return [
    event("message_start", { message: { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } } }),
    ...content.flatMap(blockEvents),
    event("message_delta", { delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: usage.output_tokens } }),
    event("message_stop"),
  ];
}

/** Starts the server. `requests` lists every model request; `peak()` is the most in flight at once. */
export async function startModel(port = 0) {
  const requests = [];
  const failures = new Map();
  let inFlight = 0;
  let peak = 0;
  const server = createServer(async (request, response) => {
    const send = (status, value, headers) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(value));
    const path = new URL(request.url, "http://localhost").pathname;
    const raw = Buffer.concat(await request.toArray().catch(() => [])).toString();
    if (path === "/requests") return send(200, { requests, peak });
    if (path.endsWith("/count_tokens")) return send(200, { input_tokens: 100 });
    const dialect = path.endsWith("/chat/completions") ? openAi : path.endsWith("/messages") ? anthropic : null;
    if (!dialect || !raw) return send(404, { error: { type: "not_found_error", message: path } });

    const body = JSON.parse(raw);
    const turns = turnsOf(body);
    const step = nextStep(body, turns);
    const id = requests.push({ at: Date.now(), model: body.model, turns, body });
    peak = Math.max(peak, ++inFlight);
    if (step.sleep) await sleep(step.sleep, undefined, { ref: false });
    inFlight--;

    const failed = failures.get(step.key) ?? 0;
    if (step.status && failed < (step.times ?? Infinity)) {
      failures.set(step.key, failed + 1);
      const error = { type: "api_error", message: step.error ?? `scripted ${step.status}` };
      return send(step.status, { type: "error", error }, { "retry-after": String(step.retryAfter ?? 0) });
    }
    const reply = dialect(body, step, id);
    if (!Array.isArray(reply)) return send(200, reply);
    response.writeHead(200, { "content-type": "text/event-stream" }).end(reply.join(""));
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
