// OpenAI chat completions.
import { argumentText, data, imagesIn, piecesOf, textOf, wholeInput } from "./shared.mjs";

/** @type {import("./shared.mjs").Dialect} */
export const completions = {
  turns: ({ messages }) =>
    messages.map(({ role, content }) => ({ role: role === "developer" ? "system" : role, text: textOf(content), images: imagesIn(content) })),
  tools: ({ tools = [] }) => tools.map((tool) => tool.function.name),
  overloaded: data({ error: { type: "server_error", message: "The server is overloaded" } }),
  overflow: "This model's maximum context length is 1000 tokens. Please reduce the length of the messages.",

  reply(body, step, id) {
    const calls = step.calls.map(({ tool, args }, index) => ({
      index, id: `call_${id}_${index}`, type: "function", function: { name: tool, arguments: argumentText(args) },
    }));
    const finish_reason = step.truncated ? "length" : calls.length ? "tool_calls" : "stop";
    const { output, cacheRead } = step.usage;
    const input = wholeInput(step.usage);
    const usage = {
      prompt_tokens: input, completion_tokens: output, total_tokens: input + output,
      ...(cacheRead && { prompt_tokens_details: { cached_tokens: cacheRead } }),
    };
    const head = { id: `chatcmpl-${id}`, created: 1, model: body.model };
    if (!body.stream) {
      const message = { role: "assistant", content: step.say ?? null, reasoning_content: step.think, ...(calls.length && { tool_calls: calls }) };
      return { ...head, object: "chat.completion", choices: [{ index: 0, message, finish_reason }], usage };
    }
    const chunk = (rest) => data({ ...head, object: "chat.completion.chunk", ...rest });
    const delta = (delta, finish_reason = null) => chunk({ choices: [{ index: 0, delta, finish_reason }] });
    return [
      delta({ role: "assistant", content: "" }),
      ...(step.think ? [delta({ reasoning_content: step.think })] : []),
      ...piecesOf(step).map((content) => delta({ content })),
      ...calls.map((call) => delta({ tool_calls: [call] })),
      delta({}, finish_reason), chunk({ choices: [], usage }), "data: [DONE]\n\n",
    ];
  },
};
