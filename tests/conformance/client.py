"""rugstop as the client of the official conformance suite: python client.py URL

The suite names its scenario in the environment. This script stands in for the user's editor and browser, so all that
the suite sees on the wire comes from `rugstop login` and `rugstop run --url`.
"""

import itertools
import json
import os
import subprocess
import sys
import tempfile
import urllib.request

URL, BINARY = sys.argv[-1], os.environ["RUGSTOP_BIN"]
SCENARIO = os.environ["MCP_CONFORMANCE_SCENARIO"]
CONTEXT = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
REVISION = os.environ.get("MCP_CONFORMANCE_PROTOCOL_VERSION", "2025-11-25")
IS_STATELESS = REVISION >= "2026-07-28"
ME = {"name": "editor", "version": "1"}
CAPABILITIES = {"elicitation": {}, "sampling": {}, "roots": {}}
LOGINS = iter(range(3))


def login():
    """Visits the address as a browser would, whose user has consented."""
    if next(LOGINS, None) is None:
        sys.exit("signing in does not help")
    flags = ["--client-metadata-url", "https://conformance-test.local/client-metadata.json"]
    flags += ["--client-id", CONTEXT["client_id"]] if "client_id" in CONTEXT else []
    env = os.environ | {"RUGSTOP_CLIENT_SECRET": CONTEXT.get("client_secret", "")}
    command = [BINARY, "login", "s", "--url", URL, "--no-browser", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        if address := process.stdout.readline():
            urllib.request.urlopen(address).read()
        process.stdout.read()
    if process.returncode:
        sys.exit("not signed in")


def answer(request):
    if request["method"] != "elicitation/create":
        return {"roots": []}
    fields = request["params"]["requestedSchema"]["properties"]
    return {"action": "accept", "content": {name: field.get("default", True) for name, field in fields.items()}}


class Editor:
    def __init__(self):
        command = [BINARY, "run", "--name", "s", "--mode", "observe", "--url", URL]
        self.guard = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ids = itertools.count(1)

    def send(self, **message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=self.guard.stdin, flush=True)

    def ask(self, method, **params):
        if IS_STATELESS:
            meta = {"protocolVersion": REVISION, "clientInfo": ME, "clientCapabilities": CAPABILITIES}
            params["_meta"] = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
        self.send(id=next(self.ids), method=method, params=params)
        for reply in map(json.loads, self.guard.stdout):
            if "method" not in reply:
                break
            if "id" in reply:
                self.send(id=reply["id"], result=answer(reply))
        error, result = reply.get("error", {}), reply.get("result", {})
        if "sign-in needed" in error.get("message", ""):
            login()
            return self.ask(method, **params)
        if error.get("code") == -32022:
            return self.ask(method, **params)
        if result.get("resultType") == "input_required":
            again = {"inputResponses": {key: answer(one) for key, one in result.get("inputRequests", {}).items()}}
            again |= {key: result[key] for key in ["requestState"] if key in result}
            return self.ask(method, **params | again)
        return result


def main():
    editor = Editor()
    if IS_STATELESS:
        editor.ask("server/discover")
    else:
        editor.ask("initialize", protocolVersion=REVISION, capabilities=CAPABILITIES, clientInfo=ME)
        editor.send(method="notifications/initialized")
    tools = editor.ask("tools/list").get("tools", [])
    arguments = {"a": 2, "b": 3} if SCENARIO == "tools_call" else {}
    for call in CONTEXT.get("toolCalls", [{"name": tool["name"], "arguments": arguments} for tool in tools]):
        editor.ask("tools/call", **call)
    if SCENARIO == "json-schema-2020-12-preservation":
        editor.ask("tools/call", name="json_schema_echo", arguments={"schema": tools[0]["inputSchema"]})
    if SCENARIO == "http-standard-headers":
        for resource in editor.ask("resources/list")["resources"]:
            editor.ask("resources/read", uri=resource["uri"])
        for prompt in editor.ask("prompts/list")["prompts"]:
            editor.ask("prompts/get", name=prompt["name"])
    editor.guard.communicate()


with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ |= {"HOME": scratch, "RUGSTOP_HOME": f"{scratch}/state"}
    main()
