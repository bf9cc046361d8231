#!/usr/bin/env bash
# Builds the rugstop that came with the action, unless the runner has one.
set -euo pipefail
command -v rugstop >/dev/null && exit
cargo install --locked --root "$RUNNER_TEMP/rugstop" --path "$(dirname "$0")/../crates/rugstop"
echo "$RUNNER_TEMP/rugstop/bin" >>"$GITHUB_PATH"
