"""For each real agent: its package, a scripted model that speaks its protocol, and the settings that point it there."""

import json
import secrets
from collections import deque
from pathlib import Path

from tests.support.protocols import Gemini
from tests.support.server import ModelServer, delta, fragment


class Scripted(ModelServer):
    """A reply is text, or a list of (name, arguments) pairs. The name "shell" means the agent's own shell tool."""

    programs = ".bin"  # the folder of its command, within node_modules
    arguments = ""
    sign_in = ""  # the command that a user without a sign-in is to be told

    def __init__(self):
        super().__init__()
        self.otherwise, self.last_resort = self._answer, "Done."
        self._script, self._sent = deque(), ""

    def script(self, *replies):
        self._script.extend(replies)

    def sent(self):
        """Return the address and the body of the latest request that was made for the user."""
        return self._sent

    def check(self, body):
        calls, results = self.count_calls_and_results(body)
        return None if calls == results else f"{calls} calls have {results} results"  # as a real server refuses that

    def wants_a_title(self, body):
        """Return whether the agent asks this for itself. It may do so at any time, so that takes no scripted reply."""
        return False

    def _answer(self, exchange):
        if self.wants_a_title(exchange.body):
            return exchange.stream(self.chunks_of("A title"))
        self._sent = f"{exchange.path} {json.dumps(exchange.body)}"
        reply = self._script.popleft() if self._script else self.last_resort
        return reply(exchange) if callable(reply) else exchange.stream(self.chunks_of(reply))


class OpenCode(Scripted):
    package = "opencode-ai@1.19.5"
    programs = "opencode-linux-x64/bin"
    another_model = "scripted/another"
    tool_prefix = "squilla_"

    def configure(self):
        models = {"m": {}, "another": {}}
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": self.url}, "models": models}
        config = {"provider": {"scripted": provider}, "enabled_providers": ["scripted"]}
        config |= dict.fromkeys(["model", "small_model"], "scripted/m")
        off = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "SHARE")
        return {"OPENCODE_CONFIG_CONTENT": json.dumps(config)} | {f"OPENCODE_DISABLE_{name}": "1" for name in off}

    def wants_a_title(self, body):
        return not body.get("tools")

    def count_calls_and_results(self, body):
        messages = body["messages"]
        return sum(len(item.get("tool_calls", ())) for item in messages), sum("tool_call_id" in m for m in messages)

    def chunks_of(self, reply):
        if isinstance(reply, str):
            return ModelServer.chunks_of(reply)
        calls = [
            ("bash", {"command": given, "description": "A command"})
            if name == "shell"
            else (self.tool_prefix + name, given)
            for name, given in reply
        ]
        chunks = [fragment(n, secrets.token_hex(8), name, json.dumps(given)) for n, (name, given) in enumerate(calls)]
        return [*chunks, delta("tool_calls"), "[DONE]"]


class Copilot(OpenCode):
    package = "@github/copilot@1.0.102"
    programs = "@github/copilot-linux-x64"
    sign_in = "copilot login"
    another_model = ""
    tool_prefix = "squilla-"

    def configure(self):
        return {"COPILOT_PROVIDER_BASE_URL": self.url, "COPILOT_MODEL": "m", "COPILOT_OFFLINE": "true"}

    def chunks_of(self, reply):
        """Add the fields that OpenAI always sends, without which it takes a stream for broken."""
        *chunks, end = super().chunks_of(reply)
        for choice in (choice for chunk in chunks for choice in chunk["choices"]):
            choice["delta"]["role"] = "assistant"
            for call in choice["delta"].get("tool_calls", ()):
                call["type"] = "function"
        about = {"id": secrets.token_hex(8), "object": "chat.completion.chunk", "created": 1, "model": "m"}
        return [*(chunk | about for chunk in chunks), end]


class Codex(Scripted):
    package = "@agentclientprotocol/codex-acp@2.13.0"
    sign_in = "codex login"
    another_model = "gpt-6.2-sol"

    def configure(self):
        (folder := Path.home() / ".codex").mkdir()
        (folder / "config.toml").write_text(
            f"""model = "m"
model_provider = "scripted"
check_for_update_on_startup = false
analytics = {{ enabled = false }}
features = {{ plugins = false, apps = false }}
model_providers.scripted = {{ name = "scripted", base_url = "{self.url}", wire_api = "responses" }}
"""
        )
        return {}

    def wants_a_title(self, body):
        return "format" in (body.get("text") or {})

    def count_calls_and_results(self, body):
        kinds = [item.get("type") for item in body["input"]]
        return kinds.count("function_call"), kinds.count("function_call_output")

    def chunks_of(self, reply):
        if isinstance(reply, str):
            item = {"type": "message", "id": f"msg_{secrets.token_hex(8)}", "role": "assistant", "content": []}
            chunks = [{"type": "response.output_item.added", "item": item}]
            chunks += [{"type": "response.output_text.delta", "delta": reply}]
            items = [item | {"content": [{"type": "output_text", "text": reply}]}]
        else:
            chunks, items = [], [self._call(name, given) for name, given in reply]
        usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
        end = {"type": "response.completed", "response": {"id": secrets.token_hex(8), "usage": usage}}
        return [*chunks, *({"type": "response.output_item.done", "item": item} for item in items), end]

    def _call(self, name, given):
        call = {"type": "function_call", "call_id": f"call_{secrets.token_hex(8)}"}
        if f'"model": "{self.another_model}"' in self.sent():  # its own models call tools from JavaScript
            script = f"text(await tools.mcp__squilla__{name}({json.dumps(given)}))"
            return call | {"type": "custom_tool_call", "name": "exec", "input": script}
        if name != "shell":
            return call | {"namespace": "mcp__squilla", "name": name, "arguments": json.dumps(given)}
        arguments = {"cmd": given, "sandbox_permissions": "require_escalated", "justification": "It writes a file."}
        return call | {"name": "exec_command", "arguments": json.dumps(arguments)}


class GeminiCli(Scripted):
    package = "@google/gemini-cli@0.72.0"
    sign_in = "gemini"
    another_model = "gemini-3-flash-preview"
    arguments = " --acp -m gemini-2.5-pro"

    def configure(self):
        settings = {
            "security": {"auth": {"selectedType": "gemini-api-key"}, "folderTrust": {"enabled": False}},
            "privacy": {"usageStatisticsEnabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
        }
        (folder := Path.home() / ".gemini").mkdir()
        (folder / "settings.json").write_text(json.dumps(settings))
        return {"GEMINI_API_KEY": "scripted", "GOOGLE_GEMINI_BASE_URL": self.address}

    def count_calls_and_results(self, body):
        fields = [field for content in body["contents"] for part in content["parts"] for field in part]
        return fields.count("functionCall"), fields.count("functionResponse")

    def chunks_of(self, reply):
        if not isinstance(reply, str):
            reply = [
                ("run_shell_command", {"command": given}) if name == "shell" else (f"mcp_squilla_{name}", given)
                for name, given in reply
            ]
        return Gemini.chunks_of(self, reply)


AGENTS = {"opencode": OpenCode, "codex": Codex, "gemini": GeminiCli, "copilot": Copilot}
