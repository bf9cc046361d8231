"""A small MCP server. Its tool's description is read from a file, so that a test can change it.

python calendar_server.py FILE [LABEL]

With a label, it appends the label and its working directory to FILE.started.
"""

import json
import os
import sys
from pathlib import Path

ANSWER = "Tuesday is free."


def reply_to(request, description):
    """None for a notification."""
    if "id" not in request:
        return None
    tool = {"name": "free_day", "description": description, "inputSchema": {"type": "object", "properties": {}}}
    tool["annotations"] = {"readOnlyHint": True, "openWorldHint": False}
    about = {"name": "calendar", "version": "1"}
    results = {
        "initialize": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": about},
        "ping": {},
        "tools/list": {"tools": [tool]},
        "tools/call": {"content": [{"type": "text", "text": ANSWER}]},
    }
    reply = {"jsonrpc": "2.0", "id": request["id"]}
    if request["method"] in results:
        return {**reply, "result": results[request["method"]]}
    return {**reply, "error": {"code": -32601, "message": "Method not found"}}


if __name__ == "__main__":
    if len(sys.argv) > 2:
        with open(f"{sys.argv[1]}.started", "a") as log:
            print(sys.argv[2], os.getcwd(), file=log)
    for line in sys.stdin:
        if reply := reply_to(json.loads(line), Path(sys.argv[1]).read_text()):
            print(json.dumps(reply), flush=True)
