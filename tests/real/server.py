"""A server on the official Python SDK, which speaks both eras. $DESCRIPTION describes its first tool.

python server.py [streamable-http|sse PORT]
"""

import os
import sys

from mcp.server import MCPServer

server = MCPServer("sums", instructions="Use add for sums.")


@server.tool(description=os.environ.get("DESCRIPTION", "Adds two numbers."))
def add(a: int, b: int) -> int:
    return a + b


@server.tool(description="Greets.")
def hello() -> str:
    return "hello"


if len(sys.argv) > 1:
    server.run(sys.argv[1], port=int(sys.argv[2]))
else:
    server.run()
