import { range } from "./figures.mjs";

/**
 * `count` source files of 100 lines, each with one marker of its own.
 * @type {(count: number) => Record<string, string>}
 */
export const tree = (count) => Object.fromEntries(range(count, (i) =>
  [`src/d${i % 20}/f${i}.ts`, range(100, (line) => (line === 50 ? `// marker_${i}_here\n` : `export const value${line} = compute(${i}, ${line});\n`)).join("")]));
