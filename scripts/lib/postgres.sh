# shellcheck shell=bash
# A throwaway PostgreSQL on loopback. Needs tools.sh, and node on PATH.

# PostgreSQL refuses to run as root.
as_postgres_user() {
  if ((EUID == 0)); then
    (cd / && setpriv --reuid "$(id -u nobody)" --regid "$(id -g nobody)" --clear-groups "$@")
  else
    "$@"
  fi
}

# Sets postgres_bin to a directory of server programs that the server's user can run.
find_postgres() {
  postgres_bin=$(pg_config --bindir 2>/dev/null) || true
  if [[ ! -x $postgres_bin/initdb ]]; then
    need initdb postgresql
    postgres_bin=$(dirname "$(command -v initdb)")
  fi
  # A checkout in root's home is closed to other users.
  if [[ $postgres_bin == "${tools:?}"/* ]] && ! as_postgres_user test -x "$postgres_bin/initdb"; then
    cp -a "$postgres_bin/.." "$postgres_dir/programs"
    postgres_bin=$postgres_dir/programs/bin
  fi
}

# Exports FABRIC_TEST_POSTGRES_URL. $1 holds further flags of the server, if any. The caller runs stop_postgres when it exits.
start_postgres() {
  postgres_dir=$(mktemp -d /tmp/fabric-postgres.XXXXXX)
  find_postgres
  local port password
  port=$(node -e 'const s = net.createServer().listen(0, "127.0.0.1", () => (console.log(String(s.address().port)), s.close()))')
  password=$(node -p 'crypto.randomUUID()')
  echo "$password" >"$postgres_dir/password"
  if ((EUID == 0)); then chown nobody "$postgres_dir" "$postgres_dir/password"; fi
  as_postgres_user "$postgres_bin/initdb" --pgdata "$postgres_dir/data" --username fabric --pwfile "$postgres_dir/password" \
    --auth scram-sha-256 --encoding UTF8 --no-locale --no-sync >/dev/null
  as_postgres_user "$postgres_bin/pg_ctl" start --silent --wait --pgdata "$postgres_dir/data" --log "$postgres_dir/log" \
    -o "-h 127.0.0.1 -p $port -k '' -c fsync=off -c max_connections=300 ${1:-}" ||
    fail "PostgreSQL did not start: $(cat "$postgres_dir/log")"
  export FABRIC_TEST_POSTGRES_URL=postgres://fabric:$password@127.0.0.1:$port/postgres
}

stop_postgres() {
  [[ ${postgres_dir:-} ]] || return 0
  if [[ -e $postgres_dir/data/postmaster.pid ]]; then
    as_postgres_user "$postgres_bin/pg_ctl" stop --silent --mode immediate --pgdata "$postgres_dir/data"
  fi
  rm -rf "$postgres_dir"
}
