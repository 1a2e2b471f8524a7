// Pure, synchronous predicates over frozen facts.

/** @template T @param {T} value @returns {T} */
function freeze(value) {
  if (typeof value === "object" && value !== null) Object.values(value).forEach(freeze);
  return Object.freeze(value);
}

/** @param {string} message @param {string} [code] */
const fault = (message, code = "invalid") => Object.assign(new Error(message), { code });

/**
 * Calls a predicate, or without facts only checks it.
 * @param {any} predicate
 * @param {unknown} facts
 * @param {string} name
 */
function decide(predicate, facts, name) {
  // Async functions and generators have a tag.
  if (typeof predicate !== "function" || predicate[Symbol.toStringTag])
    throw fault(`${name} must be a synchronous function`);
  if (facts === undefined) return undefined;
  const verdict = predicate(freeze(facts));
  if (typeof verdict?.then === "function") throw fault(`${name} must be synchronous, but gave a promise`);
  return verdict;
}

/** @param {unknown} predicate @param {string} [json] */
export const apply = (predicate, json) => decide(predicate, json && JSON.parse(json), "the predicate");

/**
 * Throws unless a handoff's `when` holds.
 * @param {unknown} when
 * @param {string[]} succeeded
 */
export function requireWhen(when, succeeded) {
  const calls = succeeded.map((ref) => ({ ref }));
  /** @param {string | string[]} [refs] */
  const count = (refs) => (refs === undefined ? calls : calls.filter(({ ref }) => [refs].flat().includes(ref))).length;
  if (!decide(when, { calls, count }, "agents.handoff: `when`")) {
    throw fault("agents.handoff: the `when` predicate is false, so nothing was handed off", "refused");
  }
}
