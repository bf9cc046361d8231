mcpServers:
  - name: a
    command: npx
    args:
      - -y # A comment
      - "a@1"
    env: { A: '${{ secrets.B }}' }
  - { name: b, command: b }
extensions:
  c: &c
    cmd: c
    args: [d, e]
    enabled: true
