// Timing and statistics.

/** @type {<T = number>(n: number, f?: (i: number) => T) => T[]} */
export const range = (n, f = (i) => i) => Array.from({ length: n }, (_, i) => f(i));
/** @type {(values: number[]) => number} */
export const sum = (values) => values.reduce((a, b) => a + b, 0);
/** @type {(values: number[]) => number} */
export const median = (values) => {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
};
/** @type {(work: () => unknown) => Promise<number>} */
export const elapsed = async (work, start = performance.now()) => (await work(), performance.now() - start);
/** @type {(value: number) => string} */
export const show = (value) => (Math.abs(value) >= 100 ? value.toFixed(0) : value.toPrecision(3));

/**
 * The median of `sample(1..n)`; `sample(0)` only warms up.
 * @type {(n: number, sample: (i: number) => Promise<number>) => Promise<number>}
 */
export async function warmMedian(n, sample) {
  const values = [];
  for (let i = 0; i <= n; i++) values.push(await sample(i));
  return median(values.slice(1));
}
