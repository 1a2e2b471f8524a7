// `URL` and `URLSearchParams`. The parsing is native.

const PARTS = ["origin", "protocol", "username", "password", "host", "hostname", "port", "pathname", "search", "hash"];

/** @param {unknown} value */
const text = (value) => String(value).toWellFormed();

/** @param {import("./core.js").Core} core */
export function create({ native }) {
  const { parseUrl, urlPart, withUrlPart, parseQuery, formatQuery } = native.web();
  /** @type {(params: URLSearchParams, query: string, onChange: () => void) => void} */
  let bind;

  class URLSearchParams {
    /** @type {string[][]} */
    #pairs;
    /** @type {(() => void) | undefined} */
    #onChange;

    static {
      bind = (params, query, onChange) => {
        params.#pairs = parseQuery(query.slice(1));
        params.#onChange = onChange;
      };
    }

    /** @param {any} init */
    constructor(init = "") {
      if (typeof init !== "object") this.#pairs = parseQuery(text(init).replace(/^\?/, ""));
      else
        this.#pairs = Array.from(init?.[Symbol.iterator] ? init : Object.entries(init ?? {}), ([key, value]) => [
          text(key),
          text(value),
        ]);
    }

    /** @param {string[][]} pairs */
    #update(pairs) {
      this.#pairs = pairs;
      this.#onChange?.();
    }

    /** @param {string} key @param {string} [value] @returns {(pair: string[]) => boolean} */
    #matches(key, value) {
      return (pair) => pair[0] === text(key) && (value === undefined || pair[1] === text(value));
    }

    /** @param {string} key @param {string} value */
    append(key, value) {
      this.#pairs.push([text(key), text(value)]);
      this.#update(this.#pairs);
    }

    /** @param {string} key @param {string} value */
    set(key, value) {
      const matches = this.#matches(key);
      const first = this.#pairs.find(matches);
      if (!first) return this.append(key, value);
      first[1] = text(value);
      this.#update(this.#pairs.filter((pair) => pair === first || !matches(pair)));
    }

    /** @param {string} key @param {string} [value] */
    delete(key, value) {
      const matches = this.#matches(key, value);
      this.#update(this.#pairs.filter((pair) => !matches(pair)));
    }

    sort() {
      this.#update(this.#pairs.sort(([a], [b]) => Number(a > b) - Number(a < b)));
    }

    /** @param {string} key */
    get(key) {
      return this.getAll(key)[0] ?? null;
    }

    /** @param {string} key */
    getAll(key) {
      return this.#pairs.filter(this.#matches(key)).map(([, value]) => value);
    }

    /** @param {string} key @param {string} [value] */
    has(key, value) {
      return this.#pairs.some(this.#matches(key, value));
    }

    /** @param {Function} visit @param {unknown} [receiver] */
    forEach(visit, receiver) {
      for (const [key, value] of this) visit.call(receiver, value, key, this);
    }

    entries() {
      return this.#pairs.values().map((pair) => [...pair]);
    }

    keys() {
      return this.entries().map(([key]) => key);
    }

    values() {
      return this.entries().map(([, value]) => value);
    }

    [Symbol.iterator]() {
      return this.entries();
    }

    get size() {
      return this.#pairs.length;
    }

    toString() {
      return formatQuery(this.#pairs);
    }
  }

  class URL {
    #text = "";
    /** Whether `#params` has changed since. Writing out each change would take quadratic time. */
    #isStale = false;
    /** @type {URLSearchParams | undefined} */
    #params;

    static {
      for (const part of PARTS) {
        Object.defineProperty(this.prototype, part, {
          get() {
            return urlPart(this.href, part);
          },
          set(value) {
            this.href = withUrlPart(this.href, part, text(value));
          },
        });
      }
    }

    /** @param {unknown} input @param {unknown} [base] */
    constructor(input, base) {
      const href = parseUrl(text(input), base === undefined ? undefined : text(base));
      if (href === undefined) throw new TypeError(`Invalid URL: ${input}`);
      this.#text = href;
    }

    /** @param {unknown} input @param {unknown} [base] */
    static parse(input, base) {
      try {
        return new URL(input, base);
      } catch {
        return null;
      }
    }

    /** @param {unknown} input @param {unknown} [base] */
    static canParse(input, base) {
      return URL.parse(input, base) !== null;
    }

    #bindParams() {
      bind(this.#params, urlPart(this.#text, "search"), () => (this.#isStale = true));
    }

    get href() {
      if (this.#isStale) this.#text = withUrlPart(this.#text, "search", String(this.#params));
      this.#isStale = false;
      return this.#text;
    }

    set href(value) {
      [this.#text, this.#isStale] = [new URL(value).#text, false];
      if (this.#params) this.#bindParams();
    }

    get searchParams() {
      if (!this.#params) {
        this.#params = new URLSearchParams();
        this.#bindParams();
      }
      return this.#params;
    }

    toString() {
      return this.href;
    }

    toJSON() {
      return this.href;
    }
  }

  for (const type of [URL, URLSearchParams])
    Object.defineProperty(type.prototype, Symbol.toStringTag, { value: type.name });
  return { URL, URLSearchParams };
}
