// What a workload is, and how it is timed. `createKit` and `measure` also run inside programs, so they use nothing around them.

/**
 * @typedef {object} Workload
 * @property {(kit: any, n: number) => Promise<unknown>} work Passes one call to `kit.time`, and gives something truthy if its result was right.
 * @property {number} [usual]
 * @property {string} [unit]
 * @property {boolean} [onlyPi]
 */

/** A call whose job is the same however much the project holds. @type {(work: Workload["work"]) => Workload} */
export const flat = (work) => ({ work });
/** A call whose job grows with `n`. @type {(usual: number, unit: string, work: Workload["work"]) => Workload} */
export const per = (usual, unit, work) => ({ usual, unit, work });
/** @type {(workload: Workload) => Workload} */
export const onlyPi = (workload) => ({ ...workload, onlyPi: true });

/** @param {(...steps: object[]) => string} script */
export function createKit(script) {
  let names = 0;
  return {
    /** What `STOCK` has made. */
    stock: {},
    /** Lines of code, all different, of about 50 bytes. */
    source: (lines) => Array.from({ length: lines }, (_, i) => `  const v${i} = compute("größe", ${(i * 7919) % 100_003}, true);\n`).join(""),
    /** An unused name. */
    fresh: () => `fresh-${++names}`,
    /** A task that the model answers at once, or without `say` never. */
    task: (say) => script(say ? { say } : { sleep: 3_600_000 }),
    async each(count, make) {
      const made = [];
      for (let i = 0; i < count; i++) made.push(await make(i));
      return made;
    },
  };
}

/**
 * The fastest of five calls, or of the two or more that fit in a second, in milliseconds. A failure gives its reason.
 * @type {(work: Workload["work"], kit: object, n: number) => Promise<number | string>}
 */
export async function measure(work, kit, n) {
  const [samples, began] = [[], performance.now()];
  const time = async (call) => {
    const start = performance.now();
    const result = await call();
    samples.push(performance.now() - start);
    return result;
  };
  try {
    for (let round = 0; round < 2 || (round < 5 && performance.now() - began < 1000); round++) {
      if (!(await work({ ...kit, time }, n))) return "a wrong result";
    }
    return Math.min(...samples);
  } catch (error) {
    return String(error.message).slice(0, 300);
  }
}
