#!/usr/bin/env bash
# Runs rugstop with these arguments and the action's own, keeps its review, and ends as it did.
set -euo pipefail
flags=(--format markdown)
[ "${START_CHANGED:-}" != true ] || flags+=(--start-changed)
if [ -n "${BASE:-}" ]; then
  git cat-file -e "$BASE^{commit}" 2>/dev/null || git fetch --quiet --no-tags --depth=1 origin "$BASE"
  flags+=(--base "$BASE")
fi
# Split into words as a shell would, with quotes, but nothing is expanded. The bash of macOS has no `mapfile`.
xargs -r printf '%s\0' <<<"${ARGUMENTS:-}" >"$RUNNER_TEMP/rugstop-arguments"
while IFS= read -r -d '' word; do flags+=("$word"); done <"$RUNNER_TEMP/rugstop-arguments"

review=$RUNNER_TEMP/rugstop.md
status=0
rugstop "$@" "${flags[@]}" >"$review" || status=$?
[ -s "$review" ] || printf '## rugstop: nothing was checked\n\nThe log of the job says why.\n' >"$review"
# Not to the log, where a server's line could be taken for a workflow command.
cat "$review" >>"$GITHUB_STEP_SUMMARY"
echo "rugstop ended with $status; its review is in the summary of this job."
exit "$status"
