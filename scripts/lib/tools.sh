# shellcheck shell=bash
# Puts the programs that a script needs on PATH. What the machine lacks is installed under target/tools.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
target=${CARGO_TARGET_DIR:-$root/target}
tools=$target/tools
cd "$root" || exit

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
has() { command -v "$1" >/dev/null; }

# build PROFILE
build() {
  has cargo || fail "cargo is missing. Install Rust 1.100 or later (https://rustup.rs) and run this again."
  has cc || fail "a C compiler is missing. Install gcc or clang and run this again."
  # --examples selects the features that `cargo test` uses, so that no dependency is compiled twice.
  cargo build --locked --workspace --bins --examples --profile "$1"
}

# The download that https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html describes.
need_micromamba() {
  PATH=$PATH:$tools/micromamba/bin
  has micromamba && return
  local platform
  case $(uname -sm) in
    "Linux x86_64") platform=linux-64 ;;
    "Linux aarch64") platform=linux-aarch64 ;;
    "Darwin x86_64") platform=osx-64 ;;
    "Darwin arm64") platform=osx-arm64 ;;
    *) return 1 ;;
  esac
  mkdir -p "$tools/micromamba"
  curl -fsSL "https://micro.mamba.pm/api/micromamba/$platform/latest" >"$tools/micromamba/archive" &&
    tar -xjf "$tools/micromamba/archive" -C "$tools/micromamba" bin/micromamba
}

# install_conda COMMAND PACKAGE: gives COMMAND an environment of its own, first on PATH.
install_conda() {
  local prefix=$tools/$1
  if [[ ! -x $prefix/bin/$1 ]]; then
    say "Installing $2 under $prefix"
    rm -rf "$prefix"
    need_micromamba || fail "$2 is missing, and micromamba could not be downloaded to install it. Put either on PATH."
    MAMBA_REGISTER_ENVS=false micromamba create --yes --quiet --root-prefix "$tools/cache" --prefix "$prefix" \
      --override-channels --channel conda-forge "$2" >&2 ||
      fail "$2 could not be installed from conda-forge. Install it yourself, so that \`$1\` is on PATH."
  fi
  PATH=$prefix/bin:$PATH
}

# need COMMAND PACKAGE
need() { has "$1" || install_conda "$@"; }

need_node() {
  if ! has npm || ! node -e 'process.exit(parseInt(process.versions.node) < 26 ? 1 : 0)'; then install_conda node 'nodejs>=26'; fi
}

# Pi, Claude Code, Codex, tsc and oxlint, at the versions in scripts/tools, whatever else the machine has.
need_npm_tools() {
  need_node
  local prefix=$tools/npm
  if ! cmp -s scripts/tools/package-lock.json "$prefix/installed.json"; then
    say "Installing scripts/tools/package.json under $prefix"
    mkdir -p "$prefix"
    cp scripts/tools/package{,-lock}.json "$prefix"
    (cd "$prefix" && npm ci --no-audit --no-fund >&2) || fail "npm could not install scripts/tools/package.json."
    cp scripts/tools/package-lock.json "$prefix/installed.json"
  fi
  # Lets tsc and editors find Pi's and Node's types.
  [[ -e node_modules ]] || ln -sfn "$prefix/node_modules" node_modules
  PATH=$prefix/node_modules/.bin:$PATH
}

# What Pi, Claude Code and Codex need to work in a test's project.
need_agents() {
  need_npm_tools
  need git git
  need rg ripgrep
  need fd fd-find
}
