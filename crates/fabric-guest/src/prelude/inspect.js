// Values as people read them: `print`, `console`, and what a program threw.

const MAX_DEPTH = 8;
const LINE_WIDTH = 100;

/** @param {string} start @param {string[]} parts @param {string} end */
function enclose(start, parts, end) {
  if (!parts.length) return start + end;
  const line = parts.join(", ");
  if (line.length <= LINE_WIDTH && !line.includes("\n")) return `${start} ${line} ${end}`;
  return `${start}\n  ${parts.join(",\n").replaceAll("\n", "\n  ")}\n${end}`;
}

/** @param {any} error @param {object[]} parents */
function showError(error, parents) {
  const causes = [error.cause, ...(Array.isArray(error.errors) ? error.errors : [])].filter(
    (cause) => cause !== undefined,
  );
  const because = causes.map((cause) => `\n  caused by ${show(cause, [...parents, error])}`);
  return [error.name, error.message].filter(Boolean).join(": ") + because.join("");
}

/** @param {any} value @param {object[]} parents @returns {string} */
function show(value, parents = []) {
  if (typeof value === "string") return parents.length ? JSON.stringify(value) : value;
  if (typeof value === "bigint") return `${value}n`;
  if (typeof value === "function") return `[Function ${value.name || "anonymous"}]`;
  if (typeof value !== "object" || value === null || value instanceof RegExp) return String(value);
  if (parents.includes(value)) return "[Circular]";
  if (parents.length >= MAX_DEPTH) return "[…]";
  if (value instanceof Error) return showError(value, parents);
  if (value instanceof Date) return value.toJSON() ?? "Invalid Date";
  const tag = value[Symbol.toStringTag];
  if (tag === "URL" || tag === "URLSearchParams") return String(value);

  const path = [...parents, value];
  const inner = (/** @type {unknown} */ item) => show(item, path);
  if (Array.isArray(value)) return enclose("[", Array.from(value, inner), "]");
  if (value instanceof Map)
    return enclose(
      "Map {",
      Array.from(value, (pair) => pair.map(inner).join(" => ")),
      "}",
    );
  if (value instanceof Set || ArrayBuffer.isView(value)) return enclose(`${tag} [`, Array.from(value, inner), "]");
  const name = tag ?? Object.getPrototypeOf(value)?.constructor?.name ?? "Object";
  const fields = Object.entries(value).map(
    ([key, item]) => `${/^[\w$]+$/.test(key) ? key : inner(key)}: ${inner(item)}`,
  );
  return enclose(name === "Object" ? "{" : `${name} {`, fields, "}");
}

/** @param {unknown} thrown */
export function describeThrown(thrown) {
  if (!(thrown instanceof Error)) return `the program threw ${show(thrown, [{}])}`.toWellFormed();
  return show(thrown)
    .replace(/^Error: /, "")
    .toWellFormed();
}

/**
 * Fills `%s` and its kin, as `console.log` does elsewhere.
 * @param {unknown[]} values
 */
function fillPlaceholders([first, ...rest]) {
  if (typeof first !== "string" || !rest.length) return [first, ...rest];
  const filled = first.replace(/%[sdifoOj%]/g, (mark) =>
    mark === "%%" ? "%" : rest.length ? show(rest.shift()) : mark,
  );
  return [filled, ...rest];
}

/** @param {import("./core.js").Core} core */
export function create({ native }) {
  /** @param {unknown[]} values */
  const print = (...values) =>
    native.print(
      values
        .map((value) => show(value))
        .join(" ")
        .toWellFormed(),
    );
  /** @param {unknown[]} values */
  const log = (...values) => (values.length ? print(...fillPlaceholders(values)) : print());
  const started = new Map();
  const counts = new Map();
  const console = {
    /** @param {unknown} holds @param {unknown[]} values */
    assert: (holds, ...values) => (holds ? undefined : print("Assertion failed", ...values)),
    count: (label = "default") => print(`${label}: ${counts.set(label, (counts.get(label) ?? 0) + 1).get(label)}`),
    time: (label = "default") => void started.set(label, performance.now()),
    timeEnd: (label = "default") => print(`${label}: ${(performance.now() - started.get(label)).toFixed(1)} ms`),
    /** @param {unknown} value */
    dir: (value) => print(value),
    groupEnd() {},
  };
  for (const level of ["log", "info", "warn", "error", "debug", "trace", "table", "group"]) console[level] = log;
  return { print, console };
}
