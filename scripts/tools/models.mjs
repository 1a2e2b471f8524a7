// Prints the native runner's list of models, from the Pi that scripts/test installs:
//   node scripts/tools/models.mjs > crates/fabric-native/src/models/catalog.tsv
import { readFileSync } from "node:fs";

const dist = new URL("../../node_modules/@earendil-works/pi-ai/dist/", import.meta.url);
const { MODELS } = await import(new URL("models.generated.js", dist));
const { generatedAt } = JSON.parse(readFileSync(new URL("providers/data/.manifest.json", dist), "utf8"));

console.log(Date.parse(generatedAt));
for (const provider of ["anthropic", "openai", "google", "openrouter"]) {
  for (const { id, name, reasoning, thinkingLevelMap, input, cost, contextWindow, maxTokens, compat: all = {} } of Object.values(MODELS[provider])) {
    const { forceAdaptiveThinking, requiresReasoningContentOnAssistantMessages, supportsMidConvoEffort, supportsStrictTools } = all;
    const compat = { forceAdaptiveThinking, requiresReasoningContentOnAssistantMessages, supportsMidConvoEffort, supportsStrictTools };
    console.log(`${provider}/${id}\t${JSON.stringify({ name, reasoning, thinkingLevelMap, input, cost, contextWindow, maxTokens, compat })}`);
  }
}
