"""How to configure each real client and run it for one prompt, with its agent free to use every tool."""

import json
import os
import subprocess
from pathlib import Path

from loopback import ScriptedModel, serving

PROMPT = "Find a free day."


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content, indent=2) + "\n")


class Driver:
    section = "mcpServers"

    def __init__(self, machine):
        self.machine = machine
        self.config = machine.project / self.config_name

    def stdio(self, words):
        return {"command": words[0], "args": words[1:]}

    def http(self, url, headers):
        return {"type": "http", "url": url, "headers": headers}

    def configure(self, servers, folder=None):
        save((folder or self.machine.project) / self.config_name, self.config_text(servers))

    def config_text(self, servers):
        return {self.section: servers}

    def converse(self, *calls, folder=None):
        """Runs the client until the model has made these calls, and returns the model."""
        model = ScriptedModel(calls)
        with serving(model.respond) as address:
            words, variables = self.invocation(address)
            program = Path(os.environ["CLIENTS"]).resolve() / "node_modules/.bin" / words[0]
            finished = subprocess.run(
                [program, *words[1:]],
                cwd=folder or self.machine.project,
                env={**self.machine.variables, **variables},
                input="",
                capture_output=True,
                text=True,
                timeout=300,
            )
        assert model.offered and not model.calls_left, (model.calls_left, model.offered, finished)
        return model


class ClaudeCode(Driver):
    config_name = ".mcp.json"

    def invocation(self, address):
        allowed = "Bash,Write,mcp__calendar,mcp__in_url,mcp__in_header,mcp__with_oauth,mcp__odd_header"
        return ["claude", "--permission-mode", "default", "--allowedTools", allowed, "--print", PROMPT], {
            "ANTHROPIC_API_KEY": "none",
            "ANTHROPIC_BASE_URL": address,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "ENABLE_TOOL_SEARCH": "false",
        }

    def runs(self, command):
        return [("Bash", {"command": command})]

    def writes(self, path, text):
        return [("Read", {"file_path": str(path)}), ("Write", {"file_path": str(path), "content": text})]


def inline_toml(value):
    if not isinstance(value, dict):
        return json.dumps(value)
    return "{{ {} }}".format(", ".join(f"{json.dumps(key)} = {inline_toml(inner)}" for key, inner in value.items()))


class Codex(Driver):
    config_name = ".codex/config.toml"

    def http(self, url, headers):
        return {"url": url, "http_headers": headers}

    def config_text(self, servers):
        lines = []
        for name, entry in servers.items():
            lines += [f"[mcp_servers.{name}]", *(f"{key} = {inline_toml(value)}" for key, value in entry.items()), ""]
        return "\n".join(lines)

    def invocation(self, address):
        settings = {
            "model": "script",
            "model_provider": "script",
            "model_providers": {"script": {"name": "script", "base_url": address}},
            "projects": {str(self.machine.project): {"trust_level": "trusted"}},
        }
        text = "".join(f"{key} = {inline_toml(value)}\n" for key, value in settings.items())
        save(self.machine.home / self.config_name, text)
        return ["codex", "exec", PROMPT], {}

    def runs(self, command):
        return [("exec_command", {"cmd": command, "login": False})]


class GeminiCli(Driver):
    config_name = ".gemini/settings.json"

    def invocation(self, address):
        own = self.machine.home / ".gemini"
        save(own / "trustedFolders.json", {str(self.machine.project): "TRUST_FOLDER"})
        sign_in, privacy = {"auth": {"selectedType": "gemini-api-key"}}, {"usageStatisticsEnabled": False}
        save(own / "settings.json", {"security": sign_in, "privacy": privacy})
        words = ["gemini", "--approval-mode", "yolo", "--model", "gemini-2.5-pro", "--prompt", PROMPT]
        return words, {"GEMINI_API_KEY": "none", "GOOGLE_GEMINI_BASE_URL": address}

    def runs(self, command):
        return [("run_shell_command", {"command": command})]

    def writes(self, path, text):
        return [("write_file", {"file_path": str(path), "content": text})]


class OpenCode(Driver):
    config_name = "opencode.json"

    def stdio(self, words):
        return {"type": "local", "command": words}

    def http(self, url, headers):
        return {"type": "remote", "url": url, "headers": headers}

    def config_text(self, servers):
        # OpenCode rewrites a config that names no schema.
        return {"$schema": "https://opencode.ai/config.json", "mcp": servers}

    def invocation(self, address):
        provider = {"models": {"script": {}}, "options": {"apiKey": "none", "baseURL": f"{address}/v1"}}
        return ["opencode", "run", "--model", "anthropic/script", PROMPT], {
            "OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"anthropic": provider}}),
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
        }

    def runs(self, command):
        return [("bash", {"command": command, "description": command})]

    def writes(self, path, text):
        return [("read", {"filePath": str(path)}), ("write", {"filePath": str(path), "content": text})]


DRIVERS = {"claude": ClaudeCode, "codex": Codex, "gemini": GeminiCli, "opencode": OpenCode}
