// Values on their way out of the guest: JSON, except where JSON would silently lose the content.

/**
 * What stands for an object that has no JSON of its own.
 * @param {any} value
 */
function substitute(value) {
  if (value instanceof Map) {
    return value.keys().every((key) => typeof key === "string") ? Object.fromEntries(value) : [...value];
  }
  if (value instanceof Set || value instanceof Iterator) return [...value];
  if (value instanceof Error) {
    return { name: value.name, message: value.message, ...value, cause: value.cause, errors: value.errors };
  }
  if (value instanceof RegExp) return String(value);
  if (value instanceof ArrayBuffer) return [...new Uint8Array(value)];
  if (value instanceof DataView) return [...new Uint8Array(value.buffer, value.byteOffset, value.byteLength)];
  if (ArrayBuffer.isView(value)) return [...value];
  if (value instanceof Promise) throw new TypeError("it holds a promise; await that first");
  const tag = value[Symbol.toStringTag];
  if (tag === "URLSearchParams") return String(value);
  if (/^(Weak|AsyncGenerator)/.test(tag)) throw new TypeError(`a ${tag} has no content that can be read`);
  return value;
}

/**
 * @param {unknown} root
 * @param {string} what Starts the message of an error.
 * @returns {string}
 */
export function encode(root, what) {
  // The same substitute each time, so that a cycle through one is seen as a cycle.
  let substitutes;
  /** @param {string} _key @param {any} value */
  function replace(_key, value) {
    if (typeof value === "bigint") return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
    if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
    if (Object.getPrototypeOf(value) === Object.prototype) return value;
    substitutes ??= new Map();
    if (!substitutes.has(value)) substitutes.set(value, substitute(value));
    return substitutes.get(value);
  }
  try {
    const json = JSON.stringify(root, replace);
    if (json === undefined) throw new TypeError(`a ${typeof root} has no JSON form`);
    return json;
  } catch (error) {
    if (!(error instanceof TypeError || error instanceof RangeError)) throw error;
    const cause = /call stack/.test(error.message) ? "it is nested too deeply; flatten it" : error.message;
    throw Object.assign(new TypeError(`${what}: ${cause}`), { code: "invalid" });
  }
}
