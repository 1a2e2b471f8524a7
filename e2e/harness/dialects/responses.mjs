// OpenAI responses, which Codex speaks too.
import { argumentText, event, imagesIn, piecesOf, signatureOf, textOf, wholeInput } from "./shared.mjs";

/** The tools on offer. Codex groups an MCP server's tools in a namespace. @type {(body: any) => { name: string, namespace?: string }[]} */
const offered = ({ tools = [] }) =>
  tools.flatMap((tool) => tool.tools?.map(({ name }) => ({ name, namespace: tool.name })) ?? { name: tool.name ?? tool.type });

/** @type {import("./shared.mjs").Dialect} */
export const responses = {
  turns({ instructions, input }) {
    const turns = instructions ? [{ role: "system", text: instructions }] : [];
    for (const { type = "message", role, content, output } of typeof input === "string" ? [{ role: "user", content: input }] : input) {
      if (type.endsWith("_output")) turns.push({ role: "tool", text: textOf(output) });
      else if (role === "assistant" || type === "reasoning" || type.endsWith("_call")) {
        // One reply is several items.
        if (turns.at(-1)?.role !== "assistant") turns.push({ role: "assistant", text: "" });
        if (type === "message") turns.at(-1).text += textOf(content);
      } else if (type === "message") turns.push({ role: role === "user" ? role : "system", text: textOf(content), images: imagesIn(content) });
    }
    return turns;
  },
  tools: (body) => offered(body).map(({ name }) => name),
  overloaded: event("response.failed", { response: { status: "failed", output: [], error: { code: "server_error", message: "The server is overloaded" } } }),
  overflow: "Your input exceeds the context window of this model.",

  reply(body, step, id) {
    const text = { type: "output_text", text: step.say, annotations: [] };
    const summary = { type: "summary_text", text: step.think };
    const output = [
      ...(step.think ? [{ type: "reasoning", id: `rs_${id}`, summary: [summary], encrypted_content: signatureOf(id) }] : []),
      ...(step.say ? [{ type: "message", id: `msg_${id}`, role: "assistant", status: "completed", content: [text] }] : []),
      ...step.calls.map(({ tool, args }, i) => ({
        type: "function_call", id: `fc_${id}_${i}`, call_id: `call_${id}_${i}`, status: "completed",
        name: tool, ...offered(body).find(({ name }) => name === tool), arguments: argumentText(args),
      })),
    ];
    const input = wholeInput(step.usage);
    const usage = {
      input_tokens: input, input_tokens_details: { cached_tokens: step.usage.cacheRead ?? 0 },
      output_tokens: step.usage.output, output_tokens_details: { reasoning_tokens: 0 }, total_tokens: input + step.usage.output,
    };
    const head = { id: `resp_${id}`, object: "response", created_at: 1, model: body.model };
    const ending = step.truncated ? { status: "incomplete", incomplete_details: { reason: "max_output_tokens" } } : { status: "completed" };
    const response = { ...head, ...ending, output, usage };
    if (!body.stream) return response;
    /** For each kind of item: what is empty at its start, and the events that fill it. */
    const streamed = {
      reasoning: () => [{ summary: [] }, [
        ["reasoning_summary_part.added", { summary_index: 0, part: { ...summary, text: "" } }],
        ["reasoning_summary_text.delta", { summary_index: 0, delta: step.think }],
      ]],
      message: () => [{ content: [] }, [
        ["content_part.added", { content_index: 0, part: { ...text, text: "" } }],
        ...piecesOf(step).map((delta) => ["output_text.delta", { content_index: 0, delta }]),
      ]],
      function_call: (item) => [{ arguments: "" }, [["function_call_arguments.delta", { delta: item.arguments }]]],
    };
    const itemEvents = (item, output_index) => {
      const [empty, deltas] = streamed[item.type](item);
      return [
        ["output_item.added", { output_index, item: { ...item, ...empty } }],
        ...deltas.map(([type, rest]) => [type, { output_index, item_id: item.id, ...rest }]),
        ["output_item.done", { output_index, item }],
      ];
    };
    return [["created", { response: { ...head, status: "in_progress", output: [] } }], ...output.flatMap(itemEvents), [ending.status, { response }]]
      .map(([type, rest], sequence_number) => event(`response.${type}`, { sequence_number, ...rest }));
  },
};
