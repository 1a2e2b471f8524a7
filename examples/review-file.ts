// Has three reviewers judge one file, then one more agent combine their reviews. No agent gets a tool.
//   fabric run examples/review-file.ts -s file=PATH

type Review = { problem: string; severity: "low" | "medium" | "high" };
type Decision = { summary: string; verdict: "accept" | "revise" };

// Bounded strings keep the reviews short, and keep a small model from rambling.
const sentence = { type: "string", minLength: 30, maxLength: 240 };
const object = (properties: object) => ({ type: "object", properties, required: Object.keys(properties), additionalProperties: false });
const concerns = ["correctness", "security", "readability"];

const source = await pi.read(π.file);

await phase("Review", { total: concerns.length });
const reviews = await parallel(concerns, async (concern) => {
  const review = await agent<Review>(`${source}\n\nReview the file above for ${concern}. Name its worst problem in one sentence.`, {
    label: concern,
    tools: [],
    schema: object({ problem: sentence, severity: { type: "string", enum: ["low", "medium", "high"] } }),
  });
  return { concern, ...review };
});

await phase("Combine");
const notes = reviews.map(({ concern, severity, problem }) => `- ${concern} (${severity}): ${problem}`).join("\n");
const decision = await agent<Decision>(`${notes}\n\nSum up these reviews of one file in one sentence, and accept the file or ask to revise it.`, {
  label: "editor",
  tools: [],
  schema: object({ summary: sentence, verdict: { type: "string", enum: ["accept", "revise"] } }),
});

return { file: π.file, ...decision, reviews };
