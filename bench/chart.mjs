#!/usr/bin/env node
// Draws the ratios to one entrant as SVG: chart.mjs LABEL < the output of bench.mjs --json
import { json } from "node:stream/consumers";

const [label] = process.argv.slice(2);
const [LEFT, DECADE, TOP, ROW] = [110, 170, 50, 20];

/** @type {Record<string, { figures: { label: string, value: number | null }[] }>} */
const results = await json(process.stdin);
const bars = Object.entries(results)
  .map(([name, { figures }]) => ({ name, ratio: figures.find((figure) => figure.label === label)?.value / figures[0].value }))
  .filter(({ ratio }) => ratio > 0 && ratio < Infinity)
  .sort((a, b) => b.ratio - a.ratio);
if (!bars.length) throw new Error(`no row has an entrant labelled ${label}; usage: chart.mjs LABEL < results.json`);

/** @type {(ratio: number) => number} */
const x = (ratio) => Math.round(LEFT + DECADE * Math.max(0, Math.log10(ratio)));
/** @type {(x: number, y: number, words: string, anchor?: string) => string} */
const text = (x, y, words, anchor = "start") => `<text x="${x}" y="${y}" text-anchor="${anchor}">${words.replace(/[<&]/g, (sign) => `&#${sign.charCodeAt(0)};`)}</text>`;
const [width, height] = [Math.max(x(bars[0].ratio) + 60, 520), TOP + ROW * bars.length + 10];
const ticks = [1, 10, 100, 1000].filter((tick) => tick <= bars[0].ratio);

console.log([
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" font-family="sans-serif" font-size="12">`,
  '<rect width="100%" height="100%" fill="white"/>',
  text(LEFT, 18, `${label}'s figure over Fabric's, on a logarithmic scale`),
  ...ticks.map((tick) => `<path d="M${x(tick)} ${TOP - 6}V${height - 10}" stroke="#ddd"/>${text(x(tick), TOP - 10, `${tick}×`, "middle")}`),
  ...bars.map(({ name, ratio }, i) => {
    const y = TOP + ROW * i;
    const bar = `<rect x="${LEFT}" y="${y + 2}" width="${x(ratio) - LEFT}" height="${ROW - 5}" fill="#3b6ea5"/>`;
    return text(LEFT - 8, y + 14, name, "end") + bar + text(x(ratio) + 5, y + 14, `${Number(ratio.toPrecision(3))}×`);
  }),
  "</svg>",
].join("\n"));
