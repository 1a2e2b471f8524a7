const ERROR_TYPES = [EvalError, RangeError, ReferenceError, SyntaxError, TypeError, URIError];

/**
 * A copy of `value` without what it contains.
 * @param {any} value
 * @param {(part: any) => any} copy
 */
function shell(value, copy) {
  if (Array.isArray(value)) return Object.assign([], { length: value.length });
  if (value instanceof Map) return new Map();
  if (value instanceof Set) return new Set();
  if (value instanceof Date) return new Date(value.getTime());
  if (value instanceof RegExp) return new RegExp(value.source, value.flags);
  if (value instanceof ArrayBuffer) return value.slice(0);
  if (ArrayBuffer.isView(value)) {
    return new globalThis[value[Symbol.toStringTag]](
      copy(value.buffer),
      value.byteOffset,
      value.length ?? value.byteLength,
    );
  }
  if (value instanceof Error) {
    const Type = ERROR_TYPES.find((type) => value instanceof type) ?? Error;
    return Object.defineProperty(new Type(value.message), "stack", { value: value.stack, writable: true });
  }
  if ([Boolean, Number, String].some((type) => value instanceof type)) return Object(value.valueOf());
  if (typeof value !== "object" || [Promise, WeakMap, WeakSet, WeakRef].some((type) => value instanceof type)) {
    throw Object.assign(new Error(`${String(value)} cannot be cloned`), { name: "DataCloneError" });
  }
  return {};
}

/** @template T @param {T} root @returns {T} */
export function structuredClone(root) {
  const copies = new Map();
  /** @param {any} value @returns {any} */
  function copy(value) {
    if (Object(value) !== value && typeof value !== "symbol") return value;
    if (copies.has(value)) return copies.get(value);
    const twin = shell(value, copy);
    copies.set(value, twin);
    if (twin instanceof Map) for (const [key, item] of value) twin.set(copy(key), copy(item));
    else if (twin instanceof Set) for (const item of value) twin.add(copy(item));
    else if (twin instanceof Error && "cause" in value) twin.cause = copy(value.cause);
    else if (Array.isArray(twin) || twin.constructor === Object) {
      // Defined, not assigned, as a key may be `__proto__`.
      for (const [key, item] of Object.entries(value)) {
        Object.defineProperty(twin, key, { value: copy(item), writable: true, enumerable: true, configurable: true });
      }
    }
    return twin;
  }
  return copy(root);
}
