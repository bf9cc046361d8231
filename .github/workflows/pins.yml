# Holds `rugstop mcp` to this repository's own lock, with the actions that it offers to others.
name: Pins
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  pins:
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./actions/gate
      - uses: ./actions/canary
        with:
          name: rugstop
          corpus: tests/real/corpus.jsonl
          arguments: -- rugstop mcp
