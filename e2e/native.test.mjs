// The native runner: each API's wire, and what the loop does when things go wrong.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, rmSync } from "node:fs";
import { createServer, request as forward } from "node:http";
import { join } from "node:path";
import { hold, noProcesses, test } from "./harness/cli.mjs";
import { signatureOf } from "./harness/dialects/shared.mjs";
import { put, script } from "./harness/world.mjs";

const APIS = {
  completions: ["openai-completions", "/v1"],
  responses: ["openai-responses", "/v1"],
  anthropic: ["anthropic-messages", ""],
  gemini: ["google-generative-ai", "/v1beta"],
};
const KEY = "sk-test-0123456789";
const PIXEL = Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==", "base64");
const bash = (command) => ({ tool: "bash", args: { command } });

/** Makes `p/m` on `api` the default model, with quick retries. `p/plain` neither thinks nor sees. */
function use(world, api, { model, provider, settings } = {}) {
  const cost = { input: 1000, output: 2000, cacheRead: 100, cacheWrite: 1250 };
  const models = [{ id: "m", cost, reasoning: true, input: ["text", "image"], ...model }, { id: "plain", cost }];
  put(join(world.agentDir, "models.json"), { providers: { p: { api: APIS[api][0], baseUrl: world.model.url + APIS[api][1], apiKey: KEY, models, ...provider } } });
  put(join(world.agentDir, "settings.json"), { defaultProvider: "p", defaultModel: "m", retry: { baseDelayMs: 1 }, ...settings });
}

/** Runs the requests one after another, and gives their records. */
async function agents(world, ...requests) {
  const { value, error } = await world.run(`const records = [];
    for (const request of ${JSON.stringify(requests)}) records.push(await agents.run(request));
    return records;`);
  assert.ok(value, error);
  return value;
}

const bodies = (world) => world.model.requests.map(({ body }) => body);
const results = (request) => request.turns.filter((turn) => turn.role === "tool").map((turn) => turn.text);
const outcome = ({ status, text, error }) => (status === "completed" ? text : `${status}: ${error}`);

for (const api of Object.keys(APIS)) {
  test(`${api}: parallel calls, replayed thinking, and the price of cached tokens`, async (world) => {
    use(world, api);
    const calls = [bash(`${hold("a")}; echo first`), bash("touch a.open; echo second")];
    const task = script({ think: "two at once", say: "On it.", calls }, { say: "all done", chunks: 4, usage: { cacheRead: 1000 } });
    const [{ usage, ...record }] = await agents(world, { task });
    assert.equal(outcome(record), "all done");
    assert.deepEqual([usage.input, usage.output, usage.cacheRead, usage.cost.toFixed(3)], [200, 20, 1000, "0.340"]);
    const [, second] = world.model.requests;
    assert.deepEqual(results(second).map((text) => text.trim()), ["first", "second"]);
    assert.match(JSON.stringify(second.body), api === "completions" ? /"reasoning_content":"two at once"/ : new RegExp(`two at once.*${signatureOf(1)}`));
    assert.ok(Object.values(second.headers).some((value) => value.endsWith(KEY)) && !second.url.includes(KEY));
  });

  test(`${api}: passing faults are retried, a bounded number of times, and a 400 never`, async (world) => {
    use(world, api, { settings: { httpIdleTimeoutMs: 2000 } });
    const faults = [{ status: 429 }, { status: 529 }, ...["stall", "cut", "reset", "overloaded"].map((stream) => ({ stream }))];
    const steps = [...faults.map((fault) => ({ ...fault, times: 1, say: "whole answer", chunks: 6 })), { status: 500 }, { status: 400, error: `bad key ${KEY}` }];
    const records = await agents(world, ...steps.map((step, i) => ({ task: `case ${i} ${script(step)}` })));
    assert.deepEqual(records.map(outcome), [...faults.map(() => "whole answer"), "failed: p/m: HTTP 500: scripted 500", "failed: p/m: HTTP 400: bad key [hidden]"]);
    assert.deepEqual(steps.map((_, i) => world.asked(`case ${i} `).length), [2, 2, 2, 2, 2, 2, 4, 1]);
  });

  test(`${api}: a silent stream fails with the setting that limits it`, async (world) => {
    use(world, api, { settings: { httpIdleTimeoutMs: 300, retry: { enabled: false } } });
    const [silent] = await agents(world, { task: script({ stream: "stall", say: "whole answer", chunks: 6 }) });
    assert.match(outcome(silent), /^failed: .*sent nothing for 300ms \(httpIdleTimeoutMs/);
  });

  test(`${api}: a reply cut by the output limit is no answer, and its calls do not run`, async (world) => {
    use(world, api);
    const write = { tool: "write", args: { path: "half.txt", content: "hal" }, truncated: true };
    const [text, call, endless] = await agents(world, ...[[{ say: "half an ans", truncated: true }], [write], Array(9).fill(write)].map((steps) => ({ task: script(...steps) })));
    assert.match(outcome(text), /^failed: .*output limit/);
    assert.match(outcome(call), /^this call was not run/);
    assert.match(outcome(endless), /^failed: .*output limit/);
    assert.deepEqual([world.file("half.txt"), world.model.requests.length], [undefined, 6]);
  });

  test(`${api}: an overflow is met by compacting, unless the task alone is too long`, async (world) => {
    use(world, api);
    const task = `long job ${script(bash("seq -s, 1 7000"), { window: 25_000, say: "$tool" })}`;
    const [shrunk, hopeless] = await agents(world, { task }, { task: script({ window: 1, say: "never" }) });
    assert.match(outcome(shrunk), /^1,2,3,.*cut.*,7000/s);
    assert.match(outcome(hopeless), /^failed: .*shorten the task/);
    assert.deepEqual([world.asked("long job").length, world.model.requests.length], [3, 4]);
  });

  test(`${api}: an image reaches a model that sees, and a note one that does not`, async (world) => {
    use(world, api);
    put(join(world.project, "dot.png"), PIXEL);
    const task = script({ tool: "read", args: { path: "dot.png" } }, { say: "seen" });
    await agents(world, { task }, { task, model: "plain" });
    const [, sees, , blind] = bodies(world).map((body) => JSON.stringify(body));
    assert.deepEqual([sees, blind].map((body) => [body.includes(PIXEL.toString("base64")), body.includes("reads only text")]), [[true, false], [false, true]]);
  });

  test(`${api}: an image that the provider refuses gives way to a note, once`, async (world) => {
    use(world, api);
    put(join(world.project, "dot.png"), PIXEL);
    const refuse = "DUlEQVR42mNk+M9Q"; // The script holds it only encoded.
    // In the system prompt, since chat completions carry a tool's image as a user's turn.
    put(join(world.project, "AGENTS.md"), script(...[{ tool: "read", args: { path: "dot.png" } }, { tool: "ls" }, { say: "went on" }].map((step) => ({ ...step, refuse }))));
    const [record] = await agents(world, { task: "look" });
    assert.equal(outcome(record), "went on");
    const sent = bodies(world).map((body) => JSON.stringify(body).match(/iVBOR|scripted refusal/)?.[0]);
    assert.deepEqual(sent, [undefined, "iVBOR", "scripted refusal", "scripted refusal"]);
  });

  test(`${api}: steering is read before the next request`, async (world) => {
    use(world, api);
    const { value } = await world.run(`const { id } = await agents.spawn({ task: script(${JSON.stringify(bash(hold("busy")))}, { say: "done" }) });
      await pi.bash("until [ -e busy.reached ]; do sleep 0.05; done");
      await agents.steer({ id, message: "change of plan" });
      await pi.bash("touch busy.open");
      return (await agents.wait({ id })).status;`);
    assert.deepEqual([value, bodies(world).map((body) => JSON.stringify(body).includes("change of plan"))], ["completed", [false, true]]);
  });
}

test("thinking levels take each API's form, clamped to the model", async (world) => {
  const budget = (budget_tokens) => ({ type: "enabled", budget_tokens });
  const geminiConfig = (body) => body.generationConfig.thinkingConfig;
  for (const [api, model, read, expected] of [
    ["completions", {}, (body) => body.reasoning_effort, [undefined, "low", "high"]],
    ["completions", { thinkingLevelMap: { off: null, low: null, xhigh: "ultra" } }, (body) => body.reasoning_effort, ["minimal", "medium", "ultra"]],
    ["completions", { reasoning: false }, (body) => body.reasoning_effort, [undefined, undefined, undefined]],
    ["completions", { compat: { thinkingFormat: "qwen", supportsReasoningEffort: false } }, (body) => body.reasoning_effort ?? body.enable_thinking, [false, true, true]],
    ["responses", {}, (body) => body.reasoning?.effort, [undefined, "low", "high"]],
    ["anthropic", {}, (body) => body.thinking, [{ type: "disabled" }, budget(2048), budget(15_360)]],
    ["anthropic", { compat: { forceAdaptiveThinking: true } }, (body) => body.output_config?.effort, [undefined, "low", "high"]],
    ["gemini", {}, (body) => geminiConfig(body).thinkingBudget, [0, 2048, 15_360]],
    ["gemini", { thinkingLevelMap: { off: null, minimal: null, low: "low", high: "high" } }, (body) => geminiConfig(body).thinkingLevel, ["LOW", "LOW", "HIGH"]],
  ]) {
    use(world, api, { model });
    await agents(world, ...["off", "low", "max"].map((thinking) => ({ task: "think", thinking })));
    assert.deepEqual(bodies(world).slice(-3).map(read), expected, `${api} ${JSON.stringify(model)}`);
  }
});

test("siblings share one system prompt with the context files, marked for Anthropic's cache", async (world) => {
  use(world, "anthropic");
  put(join(world.agentDir, "AGENTS.md"), "RULE-user");
  put(join(world.project, "CLAUDE.md"), "\uFEFFRULE-project\r\n");
  put(join(world.project, "sub/AGENTS.md"), "RULE-replaced");
  put(join(world.project, "sub/AGENTS.override.md"), "RULE-sub");
  await agents(world, { task: "one", cwd: "sub", tools: ["read", "ls"] }, { task: "two", cwd: "sub", tools: ["ls", "read"] });
  const [first, second] = bodies(world);
  assert.deepEqual([second.system, second.tools], [first.system, first.tools]);
  assert.deepEqual(first.system[0].text.match(/RULE-\w+|\uFEFF|fabric-world/g), ["RULE-user", "RULE-project", "RULE-sub"]);
  for (const block of [first.system.at(-1), first.tools.at(-1), first.messages.at(-1).content.at(-1)]) assert.equal(block.cache_control.type, "ephemeral");
});

test("every tool works, and a bad call goes back to the model", async (world) => {
  const steps = [
    { tool: "write", args: { path: "src/a.txt", content: "one\n" } },
    { tool: "edit", args: { file_path: "src/a.txt", old_string: "one", new_string: "two" } },
    { calls: [{ tool: "read", args: { path: "src/a.txt" } }, { tool: "grep", args: { pattern: "two" } }, { tool: "find", args: { pattern: "*.txt" } }, { tool: "ls" }] },
    { calls: [{ tool: "write", args: '{"path": "b.txt", "content": "hal' }, { tool: "read", args: { pth: "x" } }, { tool: "browse" }, bash("touch b.txt")] },
    { say: "done" },
  ];
  const [record] = await agents(world, { task: script(...steps), tools: ["read", "write", "edit", "grep", "find", "ls"] });
  assert.deepEqual([outcome(record), world.file("src/a.txt"), world.file("b.txt")], ["done", "two\n", undefined]);
  const expected = [/^two/, /a\.txt:1: two/, /src\/a\.txt/, /src\//, /not a valid JSON/, /did you mean `path`/, /no tool `browse`/, /no tool `bash`/];
  const got = results(world.model.requests.at(-1)).slice(2);
  expected.forEach((pattern, i) => assert.match(got[i], pattern));
});

test("an agent cannot write back a read that was cut", async (world) => {
  const content = "demo\n\n[1 more lines in file. Use offset=2 to continue.]";
  const task = script({ tool: "write", args: { path: "README.md", content } }, { say: "$tool" });
  assert.match((await world.run(`return agent(${JSON.stringify(task)});`)).value, /README\.md would lose its end/);
  assert.equal(world.file("README.md"), "demo\n");
});

test("a stream that is kept alive with comments is not silent", async (world) => {
  use(world, "completions", { settings: { httpIdleTimeoutMs: 2000, retry: { enabled: false } } });
  assert.deepEqual((await agents(world, { task: script({ linger: 2500, say: "at last" }) })).map(outcome), ["at last"]);
});

test("a slow tool is not taken for a silent stream, and what it leaves running ends with the agent", async (world) => {
  use(world, "completions", { settings: { httpIdleTimeoutMs: 1500 } });
  const [record] = await agents(world, { task: script(bash("setsid sleep 600 >/dev/null 2>&1 & sleep 2; echo slow; exit 3")) });
  assert.match(outcome(record), /^slow.*code 3/s);
  assert.equal(world.model.requests.length, 2);
  await noProcesses(world);
});

test("a history is compacted before it overflows, keeping the task and what was done", async (world) => {
  use(world, "completions", { model: { contextWindow: 8000 } });
  const steps = Array.from({ length: 9 }, (_, i) => bash(`[ -e seen-${i} ] || seq -s, 1000 1700; touch seen-${i}`));
  const [record] = await agents(world, { task: `keep the API ${script(...steps, { say: "done" })}`, tools: ["bash"] });
  assert.equal(outcome(record), "done");
  assert.match(world.model.requests.at(-1).turns[1].text, /shortened.*keep the API.*touch seen-0\n {2}succeeded/s);
  for (const { body } of world.model.requests) assert.ok(JSON.stringify(body.messages).length / 4 + body.max_tokens <= 8200);
});

test("a schema constrains decoding when there are no tools, and is dropped if the server refuses it", async (world) => {
  const schema = { type: "object", properties: { n: { type: "integer" }, why: { type: "string" } }, required: ["n"] };
  const task = script({ say: '{"n":3}' });
  for (const [api, read] of [
    ["responses", (body) => body.text?.format.schema],
    ["gemini", (body) => body.generationConfig.responseJsonSchema],
    ["completions", (body) => body.response_format?.json_schema.schema],
  ]) {
    use(world, api);
    const records = await agents(world, { task, schema, tools: [] }, { task, schema });
    assert.deepEqual([records.map(({ value }) => value), bodies(world).slice(-2).map(read)], [[{ n: 3 }, { n: 3 }], [schema, undefined]]);
  }
  const [{ value }] = await agents(world, { task: script({ status: 400, error: "response_format is unavailable", times: 1, say: '{"n":4}' }), schema, tools: [] });
  assert.deepEqual([value, bodies(world).slice(-2).map((body) => "response_format" in body)], [{ n: 4 }, [true, false]]);
});

test("a limit too long to wait out moves the same conversation to a fallback model", async (world) => {
  const task = script(bash("echo once >> ran.txt"), { status: 429, retryAfter: 3600, times: 1, say: "done" });
  const [record] = await agents(world, { task, fallbackModels: ["other/c"] });
  assert.deepEqual([record.status, record.model, bodies(world).map((body) => body.model)], ["completed", "other/c", ["a", "a", "c"]]);
  assert.deepEqual([world.file("ran.txt"), results(world.model.requests.at(-1)).length], ["once\n", 1]);
});

test("a spent budget stops an agent before its next request", async (world) => {
  const { value } = await world.run(`return agents.run({ task: script(...Array(9).fill({ tool: "ls" })) });`, "--budget-usd", "0.2");
  assert.deepEqual([value.status, world.model.requests.length], ["timed_out", 2]);
});

test("a recursive agent runs programs in the same host", async (world) => {
  const [record] = await agents(world, { task: script({ tool: "fabric_exec", args: { code: 'return agent("inner task");' } }), recursive: true });
  assert.match(outcome(record), /ack: inner task/);
});

test("keys and headers come from variables and commands, and a fan-out runs a command once", async (world) => {
  world.env.TEAM = "blue";
  const apiKey = `!echo ran >> ${world.project}/ran.txt; echo ${KEY}`;
  use(world, "completions", { provider: { apiKey, headers: { "x-team": "${TEAM}-$$5" } }, model: { compat: { maxTokensField: "max_completion_tokens" }, samplingParams: { top_k: 7 } } });
  await world.run(`return parallel([1, 2, 3], (i) => agent("task " + i));`);
  const [{ headers, body }] = world.model.requests;
  assert.deepEqual([headers.authorization, headers["x-team"], world.file("ran.txt")], [`Bearer ${KEY}`, "blue-$5", "ran\n"]);
  assert.deepEqual([body.max_tokens, body.max_completion_tokens, body.top_k], [undefined, 16_384, 7]);
});

test("without Pi's files, the key variables give models and the catalog gives prices", async (world) => {
  for (const name of ["models.json", "settings.json"]) rmSync(join(world.agentDir, name));
  world.env.OPENAI_BASE_URL = `${world.model.url}/v1`;
  const records = await agents(world, { task: "one" }, { task: "two", model: "claude-haiku-4-5" }, { task: "three", model: "openai/my-local" });
  assert.deepEqual(records.map(outcome), ["ack: one", "ack: two", "ack: three"]);
  assert.deepEqual(records.slice(1).map(({ usage }) => usage.cost.toFixed(5)), ["0.00015", "0.00000"]);
  assert.deepEqual(world.model.requests.map(({ url, body }) => [url, body.thinking?.type]), [["/v1/messages", "adaptive"], ["/v1/messages", "enabled"], ["/v1/chat/completions", undefined]]);
});

test("what cannot be placed is refused with the fix, before any request", async (world) => {
  const refusal = async (request) => (await world.run(`return agent("x", ${JSON.stringify(request)});`)).error;
  assert.match(await refusal({ model: "mock/aa" }), /no model `mock\/aa`.*models\.json.*did you mean `mock\/a`/);
  assert.match(await refusal({ model: "google/gemini-2.5-pro" }), /GEMINI_API_KEY is not set/);
  assert.match(await refusal({ tools: ["raed"] }), /`raed`.*did you mean `read`/);
  use(world, "completions", { model: { id: "claude-haiku-4-5" } });
  assert.match(await refusal({ model: "claude-haiku-4-5" }), /name one of: p\/claude-haiku-4-5, anthropic\/claude-haiku-4-5/);
  use(world, "completions", { model: { contextWindow: "large" } });
  assert.match(await refusal({}), /models\.json: `contextWindow`/);
  put(join(world.agentDir, "models.json"), '{\n"providers": {');
  assert.match(await refusal({}), /models\.json: .*line 2/);
  rmSync(join(world.agentDir, "models.json"));
  delete world.env.ANTHROPIC_API_KEY;
  assert.match(await refusal({}), /no model; set one of ANTHROPIC_API_KEY/);
  assert.equal(world.model.requests.length, 0);
});

test("each built-in provider's default model is priced and works through a proxy", async (world) => {
  rmSync(join(world.agentDir, "settings.json"));
  delete world.env.ANTHROPIC_API_KEY;
  for (const [provider, variable, read, expected] of [
    ["openai", "OPENAI_API_KEY", (body) => [body.reasoning.effort, body.store, body.include], ["medium", false, ["reasoning.encrypted_content"]]],
    ["google", "GEMINI_API_KEY", (body) => body.generationConfig.thinkingConfig.thinkingLevel, "MEDIUM"],
    ["openrouter", "OPENROUTER_API_KEY", (body) => body.model, "moonshotai/kimi-k2.7-code"],
  ]) {
    put(join(world.agentDir, "models.json"), { providers: { [provider]: { baseUrl: `${world.model.url}/v1` } } });
    world.env[variable] = KEY;
    const [record] = await agents(world, { task: script({ tool: "ls" }), thinking: "medium" });
    delete world.env[variable];
    assert.match(outcome(record), /README/);
    assert.ok(record.model.startsWith(`${provider}/`) && record.usage.cost > 0);
    assert.deepEqual(read(bodies(world).at(-1)), expected);
  }
});

test("the catalog is that of the installed Pi", () => {
  const printed = execFileSync(process.execPath, [join(import.meta.dirname, "../scripts/tools/models.mjs")], { encoding: "utf8" });
  const kept = readFileSync(join(import.meta.dirname, "../crates/fabric-native/src/models/catalog.tsv"), "utf8");
  assert.ok(printed === kept, "catalog.tsv is stale; scripts/tools/models.mjs says how to renew it");
});

test("the catalog's prices, tiers and thinking apply, under a newer list that Pi has fetched", async (world) => {
  const providers = Object.fromEntries(["openai", "google", "openrouter"].map((name) => [name, { baseUrl: `${world.model.url}/v1`, apiKey: KEY }]));
  put(join(world.agentDir, "models.json"), { providers });
  const list = (lastModified, id) => ({ lastModified, models: [{ id, baseUrl: "unused", cost: { input: 7, output: 0 } }] });
  put(join(world.agentDir, "models-store.json"), { anthropic: list(Date.UTC(2100), "claude-next"), google: list(1, "gemini-3.8-flash") });
  const task = script({ say: "ok", usage: { input: 1_000_000, output: 0, cacheRead: 1_000_000 } });
  const prices = {
    "anthropic/claude-sonnet-5-6": "2.10", "anthropic/claude-sonnet-5-5": "2.10", "anthropic/claude-next": "14.00",
    "openai/gpt-6.1-sol": "4.20", "google/gemini-3.8-flash": "1.65", "openrouter/moonshotai/kimi-k2.7-code": "0.78",
  };
  const records = await agents(world, ...Object.keys(prices).map((model) => ({ task, model, thinking: "max" })));
  assert.deepEqual(Object.fromEntries(records.map(({ model, usage }) => [model, usage.cost.toFixed(2)])), prices);
  const [{ thinking, output_config, max_tokens }] = bodies(world);
  assert.deepEqual([thinking.type, output_config.effort, max_tokens], ["adaptive", "max", 64_000]);
  assert.equal(thinking.block_binding.prefix_mismatch_behavior, "drop_block");
  for (const { headers } of world.model.requests.slice(0, 2)) assert.equal(headers["anthropic-beta"], "thinking-binding-controls-2026-08-01");
});

test("a broken provider of the user's own is an error, though a hosted one has a key", async (world) => {
  for (const settings of [{}, { defaultProvider: undefined, defaultModel: undefined }]) {
    for (const [provider, complaint] of [
      [{ baseUrl: undefined, baseURL: world.model.url }, /provider `p` in .*has no `baseUrl`/],
      [{ apiKey: "$UNSET" }, /provider `p` in .*UNSET/],
      [{ models: ["m"] }, /`id`|no model `p\/m`/],
    ]) {
      use(world, Object.keys(APIS)[0], { provider, settings });
      assert.match((await world.run('return agent("private work");')).error, complaint);
    }
  }
  assert.deepEqual(world.model.requests, []);
});

for (const [status, elsewhere, expected] of [[307, false, /^moved$/], [308, false, /^moved$/], [307, true, /^failed.*307/], [302, false, /^failed.*302/]]) {
  test(`a ${status} redirect to ${elsewhere ? "another" : "the same"} origin, with retries off`, async (world) => {
    const lengths = [];
    const gateway = createServer((request, response) => {
      const { url, method, headers } = request;
      lengths.push(Number(headers["content-length"]));
      if (url.startsWith("/old")) return response.writeHead(status, { location: (elsewhere ? world.model.url : "") + url.slice(4) }).end();
      request.pipe(forward(world.model.url + url, { method, headers }, (reply) => reply.pipe(response.writeHead(reply.statusCode, reply.headers))));
    });
    await using _ = gateway;
    await once(gateway.listen(0, "127.0.0.1"), "listening");
    use(world, "completions", { provider: { baseUrl: `http://127.0.0.1:${gateway.address().port}/old/v1` }, settings: { retry: { enabled: false } } });
    const [record] = await agents(world, { task: script(bash("true"), { say: "moved" }) });
    assert.match(outcome(record), expected);
    assert.equal(world.model.requests.length, record.status === "completed" ? 2 : 0);
    assert.ok(lengths.every((length) => length > 0), "some servers refuse a chunked body");
  });
}
