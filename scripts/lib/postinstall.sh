# shellcheck shell=sh
# Builds bin/fabric, where the Pi extension looks for it. npm runs this when `pi install` has cloned the repository.
set -eu

if ! command -v cargo >/dev/null; then
  echo "Fabric needs Rust 1.100 or later (https://rustup.rs) to build. A release's package needs none: see docs/install.md." >&2
  exit 1
fi
if [ -z "${CARGO_TARGET_DIR:-}" ]; then
  CARGO_TARGET_DIR=$(mktemp -d)
  export CARGO_TARGET_DIR
  trap 'rm -rf "$CARGO_TARGET_DIR"' EXIT
fi
cargo install --locked --force --no-track --path crates/fabric --root . --profile "${FABRIC_PROFILE:-release}"
