name: rugstop canary
description: Replays a reviewed corpus of calls against a candidate, and fails if it breaks them.
inputs:
  name:
    description: The server's name in the lock.
    required: true
  corpus:
    description: A file from `rugstop canary export`.
    required: true
  arguments:
    description: More arguments for `rugstop canary replay`, ending in the candidate, as `-- COMMAND…` or `--url URL`.
    required: true
  working-directory:
    description: The folder with the lock.
    default: "."
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/../install.sh"'
    - shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ""
        NAME: ${{ inputs.name }}
        CORPUS: ${{ inputs.corpus }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/../check.sh" canary replay --name "$NAME" --corpus "$CORPUS"'
