// `TextEncoder` and `TextDecoder`, for UTF-8.

/**
 * How many bytes at the end begin a character that is not complete.
 * @param {Uint8Array} bytes
 */
function unfinished(bytes) {
  for (let back = 1; back <= Math.min(3, bytes.length); back++) {
    const leadingOnes = Math.clz32(~(bytes.at(-back) << 24));
    if (leadingOnes !== 1) return leadingOnes > back ? back : 0;
  }
  return 0;
}

/** @param {import("./core.js").Core} core */
export function create({ native }) {
  const { encodeUtf8, decodeUtf8 } = native.web();

  class TextEncoder {
    encoding = "utf-8";

    encode(text = "") {
      return encodeUtf8(String(text).toWellFormed());
    }
  }

  class TextDecoder {
    encoding = "utf-8";
    #held = new Uint8Array();
    #atStart = true;

    constructor(label = "utf-8", { fatal = false, ignoreBOM = false } = {}) {
      if (!/^\s*utf-?8\s*$/i.test(label)) throw new RangeError(`TextDecoder reads only utf-8, not ${label}`);
      this.fatal = Boolean(fatal);
      this.ignoreBOM = Boolean(ignoreBOM);
    }

    /** @param {ArrayBuffer | ArrayBufferView} input */
    decode(input = new ArrayBuffer(0), { stream = false } = {}) {
      if (input instanceof ArrayBuffer) input = new Uint8Array(input);
      if (!ArrayBuffer.isView(input)) throw new TypeError("TextDecoder.decode takes an ArrayBuffer or a typed array");
      const bytes = new Uint8Array(this.#held.length + input.byteLength);
      bytes.set(this.#held);
      bytes.set(new Uint8Array(input.buffer, input.byteOffset, input.byteLength), this.#held.length);
      const end = bytes.length - (stream ? unfinished(bytes) : 0);
      this.#held = bytes.slice(end);
      const text = decodeUtf8(bytes.subarray(0, end), this.fatal);
      if (text === undefined) throw new TypeError("the bytes are not valid UTF-8");
      const dropsMark = this.#atStart && !this.ignoreBOM && text.startsWith("\uFEFF");
      this.#atStart = !stream || (this.#atStart && !text);
      return dropsMark ? text.slice(1) : text;
    }
  }

  return { TextEncoder, TextDecoder };
}
