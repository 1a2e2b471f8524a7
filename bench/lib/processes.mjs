// The CPU and memory of a world's processes, from /proc.
import { ok } from "node:assert";
import { readFileSync, readdirSync } from "node:fs";
import { sum } from "./figures.mjs";

/** @import { World } from "../bench.mjs" */

/** @type {(pid: number, file: string) => string} */
const proc = (pid, file) => { try { return readFileSync(`/proc/${pid}/${file}`, "utf8"); } catch { return ""; } };
/** @type {(pid: number) => string[]} */
const threads = (pid) => { try { return readdirSync(`/proc/${pid}/task`); } catch { return []; } };
/**
 * The world's processes with their children, since a sandbox's process has no environment to know it by.
 * @type {(world: World) => number[]}
 */
export function processesOf(world) {
  const known = world.processes();
  const children = known.flatMap((pid) => proc(pid, `task/${pid}/children`).match(/\d+/g) ?? []);
  return [...new Set([...known, ...children.map(Number)])];
}
/** @type {(pid: number, main: { pid: number }) => boolean} */
export const isPiChild = (pid, main) => pid !== main.pid && proc(pid, "comm") === "pi\n";
/** @type {(pid: number, field?: string) => number} */
export const megabytes = (pid, field = "Pss") => Number(proc(pid, "smaps_rollup").match(new RegExp(`^${field}: +(\\d+)`, "m"))?.[1] ?? 0) / 1024;
/** @type {(pids: number[]) => number} */
export const pss = (pids) => sum(pids.map((pid) => megabytes(pid)));

/**
 * CPU seconds that the world's processes use during `work`, less those that `skip` ever matches. Polls, to count those that end.
 * @type {(world: World, work: () => Promise<unknown>, skip?: (pid: number) => boolean, onSample?: (pids: number[]) => void) => Promise<number>}
 */
export async function cpuDuring(world, work, skip = () => false, onSample = () => {}) {
  const [seen, skipped] = [new Map(), new Set()];
  const sample = (first) => {
    const pids = processesOf(world);
    onSample(pids);
    for (const pid of pids) {
      if (skip(pid)) skipped.add(pid);
      for (const thread of threads(pid)) {
        const ns = parseInt(proc(pid, `task/${thread}/schedstat`));
        if (ns) seen.set(thread, { pid, from: first ? ns : seen.get(thread)?.from ?? 0, to: ns });
      }
    }
  };
  sample(true);
  const timer = setInterval(sample, 20).unref();
  await work().finally(() => clearInterval(timer));
  sample();
  ok(seen.size, "this kernel has no /proc/PID/schedstat");
  return sum([...seen.values()].filter(({ pid }) => !skipped.has(pid)).map(({ from, to }) => to - from)) / 1e9;
}

/**
 * CPU seconds during `work`, and the peak of the processes' PSS in megabytes.
 * @type {(world: World, work: () => Promise<unknown>) => Promise<number[]>}
 */
export async function cpuAndPeak(world, work) {
  let peak = 0;
  const cpu = await cpuDuring(world, work, undefined, (pids) => (peak = Math.max(peak, pss(pids))));
  return [cpu, peak];
}
