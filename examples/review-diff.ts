// Reviews your changes to tracked files from several angles, and keeps the findings that a second agent confirms.
//   fabric run examples/review-diff.ts                what is not committed yet
//   fabric run examples/review-diff.ts -s base=main   everything since this branch left main

type Finding = { file: string; line: number; problem: string };
type Verdict = { confirmed: boolean; evidence: string };

const object = (properties: object) => ({ type: "object", properties, required: Object.keys(properties), additionalProperties: false });
const finding = object({ file: { type: "string" }, line: { type: "integer" }, problem: { type: "string" } });
const tools = ["read", "grep", "find", "ls"];
const angles = {
  logic: "wrong results, missed cases and broken callers",
  safety: "unchecked input, leaked secrets, races and lost data",
  tests: "changed behaviour that no test would catch",
};

const base = "base" in π ? π.base : "HEAD";
const quoted = `'${base.replaceAll("'", "'\\''")}'`;
const { output } = await pi.bash(`git diff --no-color --no-ext-diff --merge-base --end-of-options ${quoted} --`);
if (!/^(diff --git|@@) /m.test(output)) return `Nothing has changed since ${base}.`;

await phase("Review", { total: Object.keys(angles).length });
const reviews = await parallel(Object.entries(angles), ([label, faults]) =>
  agent<{ findings: Finding[] }>(`${output}\n\nReview this diff for ${faults}. Read the code around it. Report only faults that it brings in.`, {
    label,
    tools,
    schema: object({ findings: { type: "array", items: finding, maxItems: 10 } }),
  }),
);

// Reviewers often meet at one line, and one check settles all that they said of it.
const places = Map.groupBy(reviews.flatMap((review) => review.findings), ({ file, line }) => `${file}:${line}`);

await phase("Verify", { total: places.size });
const checked = await parallel([...places], async ([place, findings]) => {
  const problems = [...new Set(findings.map(({ problem }) => problem))];
  const task = `A reviewer says this of ${place}:\n${problems.join("\n")}\n\nTry to refute it from the code. Confirm it only if you cannot.`;
  const schema = object({ evidence: { type: "string" }, confirmed: { type: "boolean" } });
  return { place, problems, ...(await agent<Verdict>(task, { label: place, tools, schema })) };
});

const findings = checked.filter(({ confirmed }) => confirmed).map(({ place, problems, evidence }) => ({ place, problems, evidence }));
return { findings, refuted: checked.length - findings.length };
