"""A server on the official Python SDK, which speaks both eras. $DESCRIPTION describes its first tool."""

import os

from mcp.server import MCPServer

server = MCPServer("sums", instructions="Use add for sums.")


@server.tool(description=os.environ.get("DESCRIPTION", "Adds two numbers."))
def add(a: int, b: int) -> int:
    return a + b


@server.tool(description="Greets.")
def hello() -> str:
    return "hello"


server.run()
