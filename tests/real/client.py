"""The official Python client, used as client.js is: python client.py ERA CALLS COMMAND…"""

import asyncio
import json
import os
import sys

from mcp import Client, StdioServerParameters


async def main():
    era, calls, command, *args = sys.argv[1:]
    server = StdioServerParameters(command=command, args=args, env=dict(os.environ))
    async with Client(server, mode="legacy" if era == "legacy" else "auto") as client:
        tools = (await client.list_tools()).model_dump(mode="json", by_alias=True, exclude_none=True)["tools"]
        results = []
        for name, values in json.loads(calls):
            result = (await client.call_tool(name, values)).model_dump(mode="json", by_alias=True, exclude_none=True)
            results.append("refused" if result["isError"] else result["content"])
        shown = {"revision": client.protocol_version, "instructions": client.instructions, "tools": tools}
        print(json.dumps(shown | {"results": results}))


asyncio.run(main())
