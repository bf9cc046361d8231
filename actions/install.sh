#!/usr/bin/env bash
# Builds the rugstop that came with the action, unless the runner has one.
set -euo pipefail
command -v rugstop >/dev/null && exit
# Away from the checkout, whose toolchain and Cargo settings a pull request could choose.
cd "$(dirname "$0")/.."
cargo install --locked --root "$RUNNER_TEMP/rugstop" --path crates/rugstop
echo "$RUNNER_TEMP/rugstop/bin" >>"$GITHUB_PATH"
