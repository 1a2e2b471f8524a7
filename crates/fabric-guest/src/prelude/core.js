// What every program needs: calls, timers and the clock. Each other global loads its module on first use.

/**
 * @typedef {object} Web
 * @property {(input: string, base?: string) => string | undefined} parseUrl
 * @property {(href: string, part: string) => string} urlPart
 * @property {(href: string, part: string, value: string) => string} withUrlPart
 * @property {(query: string) => string[][]} parseQuery
 * @property {(pairs: string[][]) => string} formatQuery
 * @property {(text: string) => Uint8Array} encodeUtf8
 * @property {(bytes: Uint8Array, fatal: boolean) => string | undefined} decodeUtf8
 *
 * @typedef {object} Native
 * @property {(id: number, ref: string, json: string) => string | undefined} call Gives the reason if it refuses.
 * @property {(line: string) => void} print
 * @property {() => number} now
 * @property {() => number} random
 * @property {(id: number, delay: number) => void} setTimer
 * @property {(id: number) => void} clearTimer
 * @property {(stack: string) => string} translateStack
 * @property {string[]} namespaces
 * @property {(namespace: string) => string[]} members
 * @property {(module: string) => any} load
 * @property {() => Web} web
 *
 * @typedef {object} Core
 * @property {Native} native
 * @property {(module: string) => any} use A module's exports, or what its `create` makes.
 * @property {(ref: string, args: unknown[]) => Promise<any>} send
 * @property {string[]} succeeded The refs of the calls that have succeeded, in order.
 * @property {Record<string, string>} strings
 * @property {number} tokenBudget
 */

/** @param {Native} native */
export function install(native) {
  const modules = new Map();
  const calls = new Map();
  const timers = new Map();
  const unhandled = new Map();
  let lastId = 0;

  /** @type {Core} */
  const core = { native, use, send, succeeded: [], strings: {}, tokenBudget: Infinity };

  /** @type {Core["use"]} */
  function use(name) {
    if (!modules.has(name)) {
      const exports = native.load(name);
      modules.set(name, exports.create?.(core) ?? exports);
    }
    return modules.get(name);
  }

  /** @type {Core["send"]} */
  function send(ref, args) {
    // Made now, while the caller's line is on the stack.
    const error = new Error();
    return new Promise((resolve, reject) => {
      // JSON would drop it unseen.
      for (let at = 0; at < args.length; at++) {
        if (typeof args[at] !== "function") continue;
        const message = `${ref} takes no function, and would never run this one; await the call, then do the work`;
        throw Object.assign(error, { message, code: "invalid" });
      }
      const json = use("encode").encode(args, `${ref}: cannot send this argument`);
      const id = ++lastId;
      const refusal = native.call(id, ref.toWellFormed(), json);
      if (refusal) throw Object.assign(error, { message: `${ref}: ${refusal}`, code: "invalid" });
      calls.set(id, { ref, error, resolve, reject });
    });
  }

  /** @param {boolean} repeats @returns {(callback: Function, delay?: number, ...args: unknown[]) => number} */
  const timer =
    (repeats) =>
    (callback, delay, ...args) => {
      if (typeof callback !== "function") throw new TypeError("a timer needs a function as its first argument");
      const id = ++lastId;
      delay = Math.max(Number(delay) || 0, repeats ? 1 : 0);
      timers.set(id, { callback, args, delay, repeats });
      native.setTimer(id, delay);
      return id;
    };

  /** @param {number} id */
  function clearTimer(id) {
    if (timers.delete(id)) native.clearTimer(id);
  }

  /** @param {string} name @param {() => unknown} make */
  function lazy(name, make) {
    /** @param {unknown} value */
    const set = (value) => (Object.defineProperty(globalThis, name, { value, writable: true }), value);
    Object.defineProperty(globalThis, name, { get: () => set(make()), set, configurable: true });
  }

  /** @param {string} module @param {string[]} names */
  function from(module, ...names) {
    for (const name of names) lazy(name, () => use(module)[name]);
  }

  for (const name of native.namespaces) lazy(name, () => use("api").namespace(name));
  for (const name of ["agent", "phase", "parallel", "pipeline", "log", "budget"]) {
    lazy(name, () => use("api").namespace("workflow")[name]);
  }
  from("api", "π");
  from("inspect", "print", "console");
  from("clone", "structuredClone");
  from("text", "TextEncoder", "TextDecoder");
  from("url", "URL", "URLSearchParams");
  Object.assign(globalThis, {
    setTimeout: timer(false),
    setInterval: timer(true),
    clearTimeout: clearTimer,
    clearInterval: clearTimer,
  });
  Math.random = native.random;

  const { get: rawStack } = Object.getOwnPropertyDescriptor(Error.prototype, "stack");
  Object.defineProperty(Error.prototype, "stack", {
    get() {
      const stack = rawStack.call(this);
      return typeof stack === "string" ? native.translateStack(stack.toWellFormed()) : stack;
    },
  });

  return {
    /** @param {Record<string, string>} strings @param {number} tokenBudget @param {boolean} recordsClock */
    begin(strings, tokenBudget, recordsClock) {
      Object.assign(core, { strings, tokenBudget });
      if (!recordsClock) return;
      Date.now = native.now;
      globalThis.Date = Date.prototype.constructor = new Proxy(Date, {
        apply: (Real) => new Real(native.now()).toString(),
        construct: (Real, args, target) => Reflect.construct(Real, args.length ? args : [native.now()], target),
      });
    },
    /** @param {number} id @param {unknown} value */
    resolve(id, value) {
      const call = calls.get(id);
      if (call) core.succeeded.push(call.ref);
      call?.resolve(value);
      return calls.delete(id);
    },
    /** @param {number} id @param {string} message @param {string} code */
    reject(id, message, code) {
      const call = calls.get(id);
      call?.reject(Object.assign(call.error, { message, code }));
      return calls.delete(id);
    },
    /** @param {number} id */
    fire(id) {
      const { callback, args, delay, repeats } = timers.get(id);
      if (repeats) native.setTimer(id, delay);
      else timers.delete(id);
      callback(...args);
    },
    /** @param {Promise<unknown>} promise @param {unknown} reason @param {boolean} isHandled */
    track(promise, reason, isHandled) {
      if (isHandled) unhandled.delete(promise);
      else unhandled.set(promise, reason);
    },
    // Only at the end, since a program may start several calls and await them one by one.
    throwUnhandled() {
      for (const reason of unhandled.values()) throw reason;
    },
  };
}
