// Fan-out, and the helpers over `agents.run`. Prompts hold no ids or times, so a resume and a cache both match them.

/** @param {import("./core.js").Core} core */
export function create(core) {
  const { invalid } = core.use("api");
  let spent = 0;

  const budget = Object.freeze({
    total: core.tokenBudget,
    spent: () => spent,
    remaining: () => Math.max(0, core.tokenBudget - spent),
  });

  /** @param {object} request @param {(result: any) => unknown} [finish] */
  function run(request, finish) {
    if (spent >= budget.total) {
      const message = `the token budget is spent (${spent} of ${budget.total}), so no agent starts; raise tokenBudget`;
      throw Object.assign(new Error(message), { code: "budget" });
    }
    return core.send("agents.run", [request]).then((result) => {
      spent += (result.usage?.input ?? 0) + (result.usage?.output ?? 0);
      return finish ? finish(result) : result;
    });
  }

  /** @param {{ status: string, error?: string }} result */
  const ending = ({ status, error }) => status.replace("_", " ") + (error ? `: ${error}` : "");

  /** @param {{ value?: unknown, text: string }} result */
  const answer = (result) => (result.value === undefined ? result.text : result.value);

  /**
   * Awaits nothing, since each `await` or `then` takes a kilobyte for every waiting agent.
   * @param {string | object} prompt
   * @param {object} [options]
   */
  function agent(prompt, options) {
    // Made now, while the caller's line is on the stack.
    const error = new Error();
    try {
      if (prompt instanceof Promise) throw invalid("agent: the prompt is a promise; await it first");
      if (typeof (prompt?.task ?? prompt) !== "string") throw invalid("agent: the prompt must be a string");
      if (typeof options === "string") throw invalid("agent: the options must be an object, such as { model, label }");
      const { label, ...request } = { ...options, ...(typeof prompt === "string" ? { task: prompt } : prompt) };
      return run({ ...request, name: request.name ?? label }, (result) => {
        if (result.status === "completed") return answer(result);
        const code = { timed_out: "timeout", stopped: "cancelled" }[result.status] ?? "failed";
        throw Object.assign(error, { message: `agent "${label ?? result.name}" ${ending(result)}`, code });
      });
    } catch (refusal) {
      return Promise.reject(refusal);
    }
  }

  /** @param {string} helper @param {any} items @returns {any[]} */
  function listOf(helper, items) {
    if (typeof items === "object" && items?.[Symbol.iterator]) return [...items];
    throw invalid(`${helper}: the first argument must be an array`);
  }

  /** @param {Iterable<any>} items @param {any} [second] @param {any} [third] */
  async function parallel(items, second, third) {
    const list = listOf("parallel", items);
    const maps = typeof second === "function";
    if (!maps && !list.every((item) => typeof item === "function")) {
      throw invalid("parallel takes functions, such as () => agent(...), or items and then a function");
    }
    const work = maps ? second : (/** @type {Function} */ thunk) => thunk();
    const options = maps ? third : second;
    const [stranger] = typeof options === "object" && !("concurrency" in Object(options)) ? Object.keys(Object(options)) : [];
    if (stranger) throw invalid(`parallel: unknown option \`${stranger}\`; its one option is \`concurrency\``);
    const limit = (typeof options === "object" ? options?.concurrency : options) ?? Infinity;
    if (!(limit >= 1)) throw invalid(`parallel: concurrency must be 1 or more, not ${limit}`);

    const results = Array.from({ length: list.length });
    const { promise: finished, resolve, reject } = Promise.withResolvers();
    let [next, done] = [0, 0];
    async function worker() {
      try {
        while (next < list.length) {
          const index = next++;
          results[index] = await work(list[index], index);
          if (++done === list.length) resolve(results);
        }
      } catch (error) {
        next = list.length;
        reject(error);
      }
    }
    for (let free = limit; free >= 1 && next < list.length; free--) worker();
    return list.length ? await finished : results;
  }

  /** @param {Iterable<any>} items @param {Function[]} stages */
  async function pipeline(items, ...stages) {
    if (!stages.every((stage) => typeof stage === "function")) throw invalid("pipeline: each stage must be a function");
    let failed = false;
    return await parallel(listOf("pipeline", items), async (/** @type {any} */ item, /** @type {number} */ index) => {
      let value = item;
      try {
        for (const stage of stages) if (!failed) value = await stage(value, item, index);
      } catch (error) {
        failed = true;
        throw error;
      }
      return value;
    });
  }

  /** @param {{ task?: string, roles?: string[], synthesize?: boolean, name?: string, schema?: object }} [options] */
  async function council(options) {
    const { task, roles, synthesize, name, ...request } = Object(options);
    if (typeof task !== "string" || !task.trim()) throw invalid("council.run: `task` must be a non-empty string");
    if (!Array.isArray(roles) || !roles.length || !roles.every((role) => typeof role === "string")) {
      throw invalid("council.run: `roles` must be a non-empty array of strings");
    }
    const combines = synthesize ?? true;
    const named = (/** @type {string} */ part) => (name ? `${name}: ${part}` : part);
    // The schema is for what the caller gets. The task comes first, so that members share a cached prefix.
    const members = await parallel(roles, (/** @type {string} */ role) =>
      run({
        ...request,
        schema: combines ? undefined : request.schema,
        name: named(role),
        task: `${task}\n\nYou are one member of a council, and work alone. Answer from this role: ${role}`,
      }),
    );
    if (!combines) return members;
    if (!members.some((member) => member.status === "completed")) {
      const error = `no member of the council completed; "${roles[0]}" ${ending(members[0])}`;
      return { ...members[0], error };
    }
    const reports = members.map((member, index) => {
      const report =
        member.status === "completed" ? member.text : `(No report: this member ${member.status.replace("_", " ")}.)`;
      return `<report role=${JSON.stringify(roles[index])}>\n${report}\n</report>`;
    });
    const brief =
      "A council has reported on the task above. Combine the reports into one answer to it. " +
      "Weigh their evidence, and say where they disagree or one is missing.";
    return await run({ ...request, name: named("synthesis"), task: [task, brief, ...reports].join("\n\n") });
  }

  /** @param {{ cwd?: string, runner?: string }} request */
  async function query(request) {
    if (typeof request !== "object") throw invalid("rlm.query takes an object: { task }");
    if (typeof request?.cwd === "string")
      throw invalid("rlm.query does not take `cwd`; name the directory in the task");
    if (request?.runner === "claude" || request?.runner === "veda") {
      throw invalid(`rlm.query: the ${request.runner} runner cannot be recursive; use pi or native`);
    }
    return await run({ ...request, recursive: true });
  }

  return {
    budget,
    "workflow.agent": agent,
    "workflow.parallel": parallel,
    "workflow.pipeline": pipeline,
    "council.run": council,
    "rlm.query": query,
  };
}
