// What the wire dialects of the scripted model have in common.

/**
 * @typedef {{ role: string, text: string, images?: number }} Turn A role is system, user, assistant or tool.
 * @typedef {{ input: number, output: number, cacheRead?: number, cacheWrite?: number }} Usage Input leaves out the cache.
 * @typedef {{ say?: string, think?: string, chunks?: number, truncated?: boolean, usage: Usage,
 *   calls: { tool: string, args?: object | string }[] }} Step
 * @typedef {object} Dialect
 * @property {(body: any) => Turn[]} turns
 * @property {(body: any) => string[]} tools The names of the tools on offer.
 * @property {(body: any, step: Step, id: number) => object | string[]} reply A JSON body, or the events of a stream.
 * @property {string} overloaded The event that fails a stream midway.
 * @property {string} overflow How the provider says that a request is too long.
 */

/** @type {(content?: string | { text?: string }[]) => string} */
export const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("\n");

/** @type {(content?: string | { type: string }[]) => number} */
export const imagesIn = (content) => (Array.isArray(content) ? content.filter((block) => block.type.includes("image")).length : 0);

/** @type {(step: Step) => string[]} */
export const piecesOf = ({ say = "", chunks = 1 }) => {
  const size = Math.max(1, Math.ceil(say.length / chunks));
  const letters = [...say];
  return Array.from({ length: Math.ceil(letters.length / size) }, (_, i) => letters.slice(i * size, (i + 1) * size).join(""));
};

/** Arguments given as a string go out as they are, so a script can send broken JSON. @type {(args?: object | string) => string} */
export const argumentText = (args = {}) => (typeof args === "string" ? args : JSON.stringify(args));

/** @type {(usage: Usage) => number} */
export const wholeInput = ({ input, cacheRead = 0, cacheWrite = 0 }) => input + cacheRead + cacheWrite;

/** @type {(value: object) => string} */
export const data = (value) => `data: ${JSON.stringify(value)}\n\n`;

/** @type {(type: string, rest?: object) => string} */
export const event = (type, rest) => `event: ${type}\n${data({ type, ...rest })}`;

/** What signs the thinking of reply `id`. Gemini's must be base64. @type {(id: number) => string} */
export const signatureOf = (id) => btoa(`signed ${id}`);
