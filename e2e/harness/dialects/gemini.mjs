// Gemini's generateContent. The server copies `model` and `stream` from the path into the body.
import { data, piecesOf, signatureOf, textOf, wholeInput } from "./shared.mjs";

/** @type {import("./shared.mjs").Dialect} */
export const gemini = {
  turns({ systemInstruction, contents }) {
    const turns = contents.flatMap(({ role, parts }) => {
      const results = parts.flatMap(({ functionResponse }) => functionResponse ?? []);
      if (results.length) return results.map(({ response }) => ({ role: "tool", text: Object.values(response).join("\n") }));
      const text = textOf(parts.filter((part) => part.text && !part.thought));
      return [{ role: role === "model" ? "assistant" : "user", text, images: parts.filter((part) => part.inlineData).length }];
    });
    return systemInstruction ? [{ role: "system", text: textOf(systemInstruction.parts) }, ...turns] : turns;
  },
  tools: ({ tools }) => (tools ?? []).flatMap((tool) => tool.functionDeclarations).map(({ name }) => name),
  overloaded: data({ error: { code: 503, status: "UNAVAILABLE", message: "The model is overloaded" } }),
  overflow: "The input token count (2000) exceeds the maximum number of tokens allowed (1000).",

  reply(body, step, id) {
    const parts = [
      ...piecesOf(step).map((text) => ({ text })),
      ...step.calls.map(({ tool, args = {} }) => ({ functionCall: { name: tool, args } })),
    ];
    // The signature rides on the first part after the thoughts.
    if (step.think) parts.unshift({ text: step.think, thought: true }, { ...(parts.shift() ?? { text: "" }), thoughtSignature: signatureOf(id) });
    const input = wholeInput(step.usage);
    const { output, cacheRead } = step.usage;
    const usageMetadata = { promptTokenCount: input, candidatesTokenCount: output, cachedContentTokenCount: cacheRead, totalTokenCount: input + output };
    const chunk = (parts, rest) =>
      ({ responseId: `gen-${id}`, modelVersion: body.model, candidates: [{ index: 0, content: { role: "model", parts }, ...rest }] });
    const last = (parts) => ({ ...chunk(parts, { finishReason: step.truncated ? "MAX_TOKENS" : "STOP" }), usageMetadata });
    return body.stream ? [...parts.map((part) => chunk([part])), last([{ text: "" }])].map(data) : last(parts);
  },
};
