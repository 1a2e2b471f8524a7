// The floor of `steer`, as a Pi extension: a tool that hands text to another session over an open socket.
// It runs no program and stores nothing.
import { once } from "node:events";
import { connect, createServer } from "node:net";

/** @param {import("@earendil-works/pi-coding-agent").ExtensionAPI} pi */
export default function relay(pi) {
  /** @type {(socket: import("node:net").Socket) => void} */
  const listen = (socket) => void socket.on("data", (text) => {
    socket.write("acknowledged");
    pi.sendMessage({ customType: "relay", content: String(text), display: true }, { deliverAs: "steer", triggerTurn: true });
  });
  pi.on("session_start", () => void createServer(listen).listen(`${process.pid}.sock`).unref());

  /** @type {import("node:net").Socket} */
  let peer;
  pi.registerTool({
    name: "relay",
    label: "Relay",
    description: "Steers the session with this process id",
    parameters: { type: "object", properties: { pid: { type: "number" }, message: { type: "string" } } },
    async execute(_, /** @type {any} */ { pid, message }) {
      (peer ??= connect(`${pid}.sock`)).write(message);
      return { content: [{ type: "text", text: String(await once(peer, "data")) }], details: {} };
    },
  });
}
