name: rugstop gate
description: Fails when an MCP server is not as the lock approves it, and shows what a pull request approves.
inputs:
  start-changed:
    description: Start servers whose launch differs from the base branch's. That runs the pull request's command.
    default: "false"
  comment:
    description: Put the review on the pull request. The job needs `pull-requests` to be writable.
    default: "true"
  arguments:
    description: More arguments for `rugstop diff`.
    default: ""
  working-directory:
    description: The folder with the lock.
    default: "."
  token:
    description: For the comment alone. It is not among the servers' variables, but they run in the same job.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - shell: bash
      run: '"$GITHUB_ACTION_PATH/../install.sh"'
    - id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        BASE: ${{ github.event.pull_request.base.sha }}
        START_CHANGED: ${{ inputs.start-changed }}
        ARGUMENTS: ${{ inputs.arguments }}
      run: '"$GITHUB_ACTION_PATH/../check.sh" diff'
    - if: ${{ !cancelled() && steps.check.outcome != 'skipped' && inputs.comment == 'true' && github.event.pull_request.number }}
      shell: bash
      env:
        GATE: ${{ github.workflow }} ${{ strategy.job-index }} ${{ inputs.working-directory }} ${{ inputs.arguments }}
        GH_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$GITHUB_ACTION_PATH/../comment.sh"'
