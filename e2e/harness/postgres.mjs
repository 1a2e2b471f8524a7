// A link to the test's PostgreSQL that can be cut and counts round trips, and a server of one's own.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { checkout } from "./world.mjs";

/** @type {() => string} */
export function postgresUrl() {
  assert.ok(process.env.FABRIC_TEST_POSTGRES_URL, "FABRIC_TEST_POSTGRES_URL must name a throwaway PostgreSQL; scripts/test starts one");
  return process.env.FABRIC_TEST_POSTGRES_URL;
}

/**
 * A round trip is counted whenever a client speaks after the server has.
 * @param {string} target
 */
export async function startLink(target) {
  const [server, url, sockets] = [new URL(target), new URL(target), new Set()];
  const link = {
    url: "", roundTrips: 0, isUp: true,
    cut() { link.isUp = false; for (const socket of sockets) socket.destroy(); },
    mend() { link.isUp = true; },
    close() { link.cut(); listener.close(); },
  };
  const listener = createServer({ noDelay: true }, (client) => {
    if (!link.isUp) return client.destroy();
    const upstream = connect({ host: server.hostname, port: Number(server.port || 5432), noDelay: true });
    let answered = true;
    client.on("data", () => { link.roundTrips += Number(answered); answered = false; });
    upstream.on("data", () => (answered = true));
    for (const [from, to] of [[client, upstream], [upstream, client]]) {
      sockets.add(from);
      from.on("error", () => {}).on("close", () => (sockets.delete(from), to.destroy())).pipe(to);
    }
  });
  await once(listener.listen(0, "127.0.0.1"), "listening");
  Object.assign(url, { hostname: "127.0.0.1", port: listener.address().port });
  return Object.assign(link, { url: url.href });
}

/**
 * Starts a server as scripts/test does. `options` are further flags of `postgres`.
 * @param {string} [options]
 */
export function startPostgres(options = "") {
  let variables = "";
  /** @type {(code: string, ...args: string[]) => string} */
  const shell = (code, ...args) => execFileSync("bash", ["-ec", `source scripts/lib/tools.sh; source scripts/lib/postgres.sh\n${variables}\n${code}`, join(checkout, "scripts/test"), ...args], { cwd: checkout, encoding: "utf8" });
  variables = shell('start_postgres "$1" >&2; declare -p postgres_dir postgres_bin FABRIC_TEST_POSTGRES_URL', options);
  return {
    url: shell('echo "$FABRIC_TEST_POSTGRES_URL"').trim(),
    /** The process of which all the server's others are children. */
    pid: () => Number(shell('head -1 "$postgres_dir/data/postmaster.pid"')),
    /** With no checkpoint and no goodbye, as after a crash. */
    restart: () => shell('as_postgres_user "$postgres_bin/pg_ctl" restart --silent --wait --mode immediate --pgdata "$postgres_dir/data" --log "$postgres_dir/log" >&2'),
    /** @param {string} query */
    sql: (query) => shell('"$postgres_bin/psql" -XAt -c "$1" "$FABRIC_TEST_POSTGRES_URL"', query).trim(),
    stop: () => shell("stop_postgres"),
  };
}
