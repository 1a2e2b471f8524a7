// Checks every matching file against one rule, a few files to an agent, and lists the breaches, worst first.
//   fabric run examples/audit.ts -s 'files=src/**/*.ts' -s 'rule=Every SQL query binds its values as parameters'

const severities = ["high", "medium", "low"] as const;
type Breach = { file: string; line: number; severity: (typeof severities)[number]; problem: string };

const object = (properties: object) => ({ type: "object", properties, required: Object.keys(properties), additionalProperties: false });
const breach = object({
  file: { type: "string" },
  line: { type: "integer" },
  severity: { type: "string", enum: severities },
  problem: { type: "string" },
});
const FILES_PER_AGENT = 8;

const listing = await pi.find(π.files, ".", 100 * FILES_PER_AGENT);
if (listing.startsWith("No files found")) throw new Error(`No file matches ${π.files}.`);
// A listing that was cut ends with a notice, after an empty line.
if (listing.trim().includes("\n\n")) throw new Error(`Too many files match ${π.files}; audit one directory at a time.`);
const files = listing.trim().split("\n").filter((path) => !path.endsWith("/")).sort();
const batches = Object.values(Object.groupBy(files, (_, i) => Math.floor(i / FILES_PER_AGENT))) as string[][];

await phase("Audit", { total: batches.length });
const unchecked: { files: string[]; error: string }[] = [];
const found = await parallel(batches, async (batch) => {
  try {
    const { breaches } = await agent<{ breaches: Breach[] }>(`Rule: ${π.rule}\n\nRead these files and report each breach of the rule:\n${batch.join("\n")}`, {
      label: batch[0],
      tools: ["read", "grep", "find", "ls"],
      schema: object({ breaches: { type: "array", items: breach } }),
    });
    return breaches;
  } catch (error) {
    // One failed agent should not cost the others' work, nor pass for a clean result.
    unchecked.push({ files: batch, error: String(error) });
    return [];
  }
});

const breaches = found.flat().sort((a, b) => severities.indexOf(a.severity) - severities.indexOf(b.severity));
return { checked: files.length - unchecked.flatMap((batch) => batch.files).length, breaches, unchecked };
