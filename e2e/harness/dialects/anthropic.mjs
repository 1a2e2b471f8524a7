// Anthropic messages.
import { argumentText, event, imagesIn, piecesOf, signatureOf, textOf } from "./shared.mjs";

/** @type {import("./shared.mjs").Dialect} */
export const anthropic = {
  turns({ system, messages }) {
    const turns = messages.flatMap(({ role, content }) => {
      const results = Array.isArray(content) ? content.filter((block) => block.type === "tool_result") : [];
      if (!results.length) return [{ role, text: textOf(content), images: imagesIn(content) }];
      return results.map((result) => ({ role: "tool", text: textOf(result.content) }));
    });
    return system ? [{ role: "system", text: textOf(system) }, ...turns] : turns;
  },
  tools: ({ tools = [] }) => tools.map((tool) => tool.name),
  overloaded: event("error", { error: { type: "overloaded_error", message: "Overloaded" } }),
  overflow: "prompt is too long: 2000 tokens > 1000 maximum",

  reply(body, step, id) {
    const content = [
      ...(step.think ? [{ type: "thinking", thinking: step.think, signature: signatureOf(id) }] : []),
      ...(step.say ? [{ type: "text", text: step.say }] : []),
      ...step.calls.map(({ tool, args = {} }, i) => ({ type: "tool_use", id: `toolu_${id}_${i}`, name: tool, input: args })),
    ];
    const stop_reason = step.truncated ? "max_tokens" : step.calls.length ? "tool_use" : "end_turn";
    const { input, output, cacheRead, cacheWrite } = step.usage;
    const usage = { input_tokens: input, output_tokens: output, cache_read_input_tokens: cacheRead, cache_creation_input_tokens: cacheWrite };
    const message = { id: `msg_${id}`, type: "message", role: "assistant", model: body.model, stop_sequence: null };
    if (!body.stream) return { ...message, content, stop_reason, usage };
    /** For each kind of block: what is empty at its start, and its deltas. */
    const streamed = {
      thinking: ({ thinking, signature }) =>
        [{ thinking: "", signature: "" }, [{ type: "thinking_delta", thinking }, { type: "signature_delta", signature }]],
      text: () => [{ text: "" }, piecesOf(step).map((text) => ({ type: "text_delta", text }))],
      tool_use: (block) => [{ input: {} }, [{ type: "input_json_delta", partial_json: argumentText(block.input) }]],
    };
    const blockEvents = (block, index) => {
      const [empty, deltas] = streamed[block.type](block);
      return [
        event("content_block_start", { index, content_block: { ...block, ...empty } }),
        ...deltas.map((delta) => event("content_block_delta", { index, delta })),
        event("content_block_stop", { index }),
      ];
    };
    return [
      event("message_start", { message: { ...message, content: [], stop_reason: null, usage: { ...usage, output_tokens: 0 } } }),
      ...content.flatMap(blockEvents),
      event("message_delta", { delta: { stop_reason, stop_sequence: null }, usage: { output_tokens: output } }),
      event("message_stop"),
    ];
  },
};
