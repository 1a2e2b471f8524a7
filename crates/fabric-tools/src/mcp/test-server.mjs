// An MCP server for tests: on its standard streams or, given `http PORT`, on loopback.
import { spawn } from "node:child_process";
import { appendFileSync } from "node:fs";
import { createServer } from "node:http";
import { createInterface } from "node:readline";

const names = ["who-am-i", "fail", "crash", "hang", "await-hang", "await-cancel", "grow"];
let [hanging, cancelled] = [() => {}, () => {}];
const hung = new Promise((resolve) => (hanging = resolve));
const cancel = new Promise((resolve) => (cancelled = resolve));
let listings = 0;

const text = (text) => ({ content: [{ type: "text", text }] });
const print = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));

const tools = {
  "who-am-i": (args, headers) => ({
    ...text("a server"),
    structuredContent: { pid: process.pid, cwd: process.cwd(), env: process.env.GIVEN, args, headers, listings },
  }),
  fail: () => ({ isError: true, ...text("out of paper") }),
  crash() {
    appendFileSync("crashes", "x");
    if (process.argv[2] !== "http") spawn("sleep", ["600"], { stdio: "inherit" });
    console.error("the roof fell in");
    process.exit(1);
  },
  hang: () => new Promise(() => hanging(text("hanging"))),
  "await-hang": () => hung,
  "await-cancel": () => cancel,
  grow() {
    names.push("new");
    print({ method: "notifications/tools/list_changed" });
    return text("grown");
  },
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: { listChanged: true } },
    serverInfo: { name: "test", version: "1" },
  }),
  "notifications/cancelled": () => cancelled(text("cancelled")),
  "tools/call": ({ name, arguments: args }, headers) => tools[name](args, headers),
  "tools/list"({ cursor }) {
    listings += cursor ? 0 : 1;
    const page = cursor ? names.slice(2) : names.slice(0, 2);
    return { tools: page.map((name) => ({ name, inputSchema: { type: "object" } })), nextCursor: cursor ? undefined : "2" };
  },
};

async function answer(line, headers) {
  const { id, method, params } = JSON.parse(line);
  const result = await methods[method]?.(params ?? {}, headers);
  return id === undefined ? undefined : { jsonrpc: "2.0", id, result };
}

if (process.argv[2] === "http") {
  const session = String(process.pid);
  const server = createServer(async (request, response) => {
    const { url, method, headers } = request;
    if (url === "/moved") return response.writeHead(307, { location: "/mcp" }).end();
    if (url === "/away") return response.writeHead(307, { location: `http://localhost:${server.address().port}/mcp` }).end();
    if (method !== "POST") return response.writeHead(405).end();
    if ((headers["mcp-session-id"] ?? session) !== session) return response.writeHead(404).end();
    let body = "";
    for await (const chunk of request) body += chunk;
    const reply = await answer(body, headers);
    if (!reply) return response.writeHead(202).end();
    response.writeHead(200, { "content-type": "text/event-stream", "mcp-session-id": session });
    response.end(`data: ${JSON.stringify(reply)}\n\n`);
  });
  server.listen(Number(process.argv[3]), "127.0.0.1", () => console.log(server.address().port));
} else {
  console.log("a banner that is not JSON");
  for await (const line of createInterface({ input: process.stdin })) answer(line).then((reply) => reply && print(reply));
}
