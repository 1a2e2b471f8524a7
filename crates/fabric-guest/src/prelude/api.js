// The namespaces, and what a call goes through before it leaves the guest.

const ENVELOPED = ["pi.bash", "pi.write", "pi.edit"];
const VERSIONED = ["mesh.put", "mesh.delete"];
const WORKFLOW_HELPERS = ["workflow.parallel", "workflow.pipeline", "council.run", "rlm.query"];

/** @param {string} message */
const invalid = (message) => Object.assign(new TypeError(message), { code: "invalid" });

/**
 * Answers for the keys that `target` lacks, except those that `await` and `JSON.stringify` probe.
 * @param {object} target
 * @param {(key: string) => unknown} missing
 */
const open = (target, missing) =>
  new Proxy(target, {
    get: (_, key) =>
      typeof key === "symbol" || key in target || key === "then" || key === "toJSON" ? target[key] : missing(key),
  });

/**
 * The prototype of an envelope, which catches its use as a string.
 * @param {string} ref
 */
const envelopeGuard = (ref) =>
  new Proxy(
    {},
    {
      get(target, key) {
        if (key === Symbol.toPrimitive || (key !== "constructor" && Object.hasOwn(String.prototype, key))) {
          throw invalid(`${ref} gives { ok, output, details }, not a string; use its .output`);
        }
        return target[key];
      },
    },
  );

/** @param {import("./core.js").Core} core */
export function create(core) {
  const namespaces = new Map();

  /**
   * What a ref needs is settled once, since a loop may make thousands of calls.
   * @param {string} ref
   * @returns {(...args: any[]) => Promise<unknown>}
   */
  function action(ref) {
    if (ref === "tools.call") return async (request) => await callByRef(request);
    if (ref === "workflow.agent") return (...args) => core.use("workflow")[ref](...args);
    if (WORKFLOW_HELPERS.includes(ref)) return (...args) => callHelper(ref, args);
    if (ref.startsWith("agents.")) {
      return async (...args) => await core.send(ref, args.map((arg) => settleFunctions(ref, arg)));
    }
    if (ENVELOPED.includes(ref)) {
      return async (...args) => {
        const result = await core.send(ref, args);
        return result && Object.setPrototypeOf(result, envelopeGuard(ref));
      };
    }
    if (!VERSIONED.includes(ref)) return (...args) => core.send(ref, args);
    // JSON would make NaN null, and the write unconditional.
    return (...args) =>
      Number.isNaN(args[0]?.ifVersion ?? args[0]?.if_version ?? args[0]?.version)
        ? Promise.reject(invalid(`${ref}: ifVersion is NaN; an unwritten key has version 0`))
        : core.send(ref, args);
  }

  /** @param {{ ref?: unknown, args?: unknown }} request */
  function callByRef(request) {
    const { ref, args, ...others } = Object(request);
    if (typeof ref !== "string") throw invalid('tools.call takes { ref: "provider.action", args? }');
    if (!/^[^.]+\../.test(ref)) {
      throw invalid(`tools.call: \`${ref}\` is not a ref; write provider.action, or find one with tools.search`);
    }
    const [stranger] = Object.keys(others);
    if (stranger) throw invalid(`tools.call: unknown option \`${stranger}\`; put the action's arguments in \`args\``);
    return action(ref)(...(args === undefined ? [] : [args]));
  }

  /** @param {string} ref @param {unknown[]} args */
  async function callHelper(ref, args) {
    const site = new Error();
    try {
      return await core.use("workflow")[ref](...args);
    } catch (error) {
      // An error made after an `await` has no line of the program on its stack.
      if (error instanceof Error && !error.stack) Reflect.set(error, "stack", site.stack);
      throw error;
    }
  }

  /**
   * Functions cannot leave the guest: `validWhile` goes as source, and `when` is decided here.
   * @param {string} ref
   * @param {any} options
   */
  function settleFunctions(ref, options) {
    const predicate = options?.validWhile ?? options?.valid_while;
    if (typeof predicate === "function") options = { ...options, validWhile: { version: 1, source: String(predicate) } };
    if (ref !== "agents.handoff" || options?.when === undefined) return options;
    const { when, ...request } = options;
    if (when !== null) core.use("predicate").requireWhen(when, core.succeeded);
    return request;
  }

  /** @param {string} name */
  function build(name) {
    const members = {};
    for (const member of core.native.members(name)) members[member] = action(`${name}.${member}`);
    if (name === "extensions") return open(members, (tool) => action(`extensions.${tool}`));
    if (name === "mcp") return open(members, (server) => open({}, (tool) => action(`mcp.${server}.${tool}`)));
    if (name === "workflow") {
      members.log = (/** @type {unknown[]} */ ...values) => core.use("inspect").print(...values);
      members.budget = core.use("workflow").budget;
    }
    return members;
  }

  return {
    invalid,
    /** @param {string} name */
    namespace(name) {
      if (!namespaces.has(name)) namespaces.set(name, build(name));
      return namespaces.get(name);
    },
    π: open(Object.freeze(core.strings), (key) => {
      const given = Object.keys(core.strings).join(", ") || "none";
      throw invalid(`π.${key} was not given (given: ${given}); pass it in \`strings\`, or with -s ${key}=VALUE`);
    }),
  };
}
