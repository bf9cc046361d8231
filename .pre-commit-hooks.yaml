- id: rugstop
  name: rugstop diff
  description: Fails if an MCP server is not as rugstop.lock approves it. Needs rugstop on the PATH.
  entry: rugstop diff
  language: system
  pass_filenames: false
  always_run: true
