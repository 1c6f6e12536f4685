"""A scripted agent that speaks the Agent Client Protocol, with the standard library alone so that it starts quickly.

Its argument is a folder. Each prompt plays the next list of steps in `script.json` there, and all that it is sent is
logged in `log.jsonl`. A step is text to say, or a list of a `Prompt` method's name and its arguments.
"""

import contextlib
import http.client
import itertools
import json
import os
import queue
import subprocess
import sys
import threading
import time
import urllib.parse
from pathlib import Path

OPTIONS = [
    {"optionId": "always", "name": "Always", "kind": "allow_always"},
    {"optionId": "once", "name": "Once", "kind": "allow_once"},
    {"optionId": "no", "name": "No", "kind": "reject_once"},
]
ids = itertools.count(1)


class Mcp:
    """A client of the MCP server that a session names."""

    def __init__(self, server):
        self.url = urllib.parse.urlsplit(server["url"])
        self.headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
        self.headers |= {header["name"]: header["value"] for header in server["headers"]}
        self._idle = []
        about = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
        self.request("initialize", about)
        self.post({"method": "notifications/initialized"})

    def post(self, message, patience=None):
        """Return the last message of the response. Raises TimeoutError after `patience` seconds with no message."""
        connection = self._idle.pop() if self._idle else http.client.HTTPConnection(self.url.netloc)
        connection.request("POST", self.url.path, json.dumps({"jsonrpc": "2.0", **message}).encode(), self.headers)
        connection.sock.settimeout(patience)
        response = connection.getresponse()
        if id := response.getheader("mcp-session-id"):
            self.headers["mcp-session-id"] = id
        found = [json.loads(line[5:]) for line in response if line.startswith(b"data: {")]
        response.read()
        self._idle.append(connection)
        return found[-1] if found else {"error": response.status}

    def request(self, method, params, patience=None):
        id = next(ids)
        try:
            answer = self.post({"id": id, "method": method, "params": params}, patience)
        except TimeoutError:
            self.post({"method": "notifications/cancelled", "params": {"requestId": id}})
            return {"error": "timed out"}
        return answer.get("result", answer)


class Ended(Exception):
    """Ends a prompt with this response."""


class Prompt:
    def __init__(self, agent, session):
        self.agent, self.session, self.cancelled = agent, session, threading.Event()

    def play(self, steps):
        for step in steps:
            if self.cancelled.is_set():
                raise Ended({"result": {"stopReason": "cancelled"}})
            name, *arguments = ["say", step] if isinstance(step, str) else step
            getattr(self, name)(*arguments)

    def update(self, kind, fields):
        params = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        self.agent.send({"method": "session/update", "params": params})

    def say(self, text):
        self.update("agent_message_chunk", {"content": {"type": "text", "text": text}})

    def think(self, text):
        self.update("agent_thought_chunk", {"content": {"type": "text", "text": text}})

    def is_allowed(self, report):
        params = {"sessionId": self.session, "toolCall": report, "options": OPTIONS}
        outcome = self.agent.ask("session/request_permission", params)["result"]["outcome"]
        self.agent.log("permission", outcome.get("optionId", "cancelled"))
        return outcome.get("optionId") in ("once", "always")

    def call(self, name, arguments, patience=None):
        """Call one of the client's tools. Like real agents, it also reports the call, and asks for permission."""
        id = {"toolCallId": f"t{next(ids)}"}
        self.update("tool_call", {**id, "title": f"squilla_{name}", "kind": "other", "status": "in_progress"})
        if self.is_allowed(id):
            self.quiet_call(name, arguments, patience)
        self.update("tool_call_update", {**id, "status": "completed"})

    def quiet_call(self, name, arguments, patience=None):
        params, began = {"name": name, "arguments": arguments, "_meta": {"progressToken": next(ids)}}, time.monotonic()
        result = self.agent.mcp.request("tools/call", params, patience)
        self.agent.log("result", result | {"seconds": time.monotonic() - began})

    def own(self, report, output="done", asks=True, steps=()):
        """Use a tool of its own, which plays these steps."""
        report = {"toolCallId": f"t{next(ids)}", **report}
        self.update("tool_call", report | {"status": "pending"})
        if asks and not self.is_allowed(report):
            return self.update("tool_call_update", report | {"status": "failed"})
        self.update("tool_call_update", report | {"status": "in_progress"})
        self.play(steps)
        content = [{"type": "content", "content": {"type": "text", "text": output}}]
        self.update("tool_call_update", report | {"status": "completed", "content": content})

    def together(self, *steps):
        threads = [self.beside(step) for step in steps]
        for thread in threads:
            thread.join()

    def beside(self, *steps):
        def play():
            with contextlib.suppress(Ended):
                self.play(steps)

        (thread := threading.Thread(target=play, daemon=True)).start()
        return thread

    def mark(self, name):
        (self.agent.folder / name).touch()

    def until(self, name):
        while not (self.agent.folder / name).exists():
            time.sleep(0.005)

    def wait(self):
        self.cancelled.wait()
        raise Ended({"result": {"stopReason": "cancelled"}})

    def spawn(self):
        child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"], start_new_session=True)
        self.agent.log("child", child.pid)

    def respond(self, response):
        raise Ended(response)

    def write(self, line):
        self.agent.write(line)

    def complain(self, text):
        print(text, file=sys.stderr, flush=True)

    def crash(self):
        os._exit(3)

    def tell_token(self):
        self.say(self.agent.mcp.headers["Authorization"])


class Agent:
    def __init__(self, folder):
        self.folder, self.mcp, self.prompt = folder, None, None
        self._lock, self._waiting = threading.Lock(), {}
        self.script = json.loads((folder / "script.json").read_text(encoding="utf-8"))
        self.log("started", os.getpid())

    def log(self, kind, value):
        with self._lock, (self.folder / "log.jsonl").open("a") as log:
            log.write(json.dumps([kind, value]) + "\n")

    def write(self, line):
        with self._lock:
            print(line, flush=True)

    def send(self, message):
        self.write(json.dumps({"jsonrpc": "2.0", **message}))

    def ask(self, method, params):
        self._waiting[id := next(ids)] = answer = queue.SimpleQueue()
        self.send({"id": id, "method": method, "params": params})
        return answer.get()

    def serve(self):
        for message in map(json.loads, sys.stdin):
            if (method := message.get("method")) is None:
                self._waiting.pop(message["id"]).put(message)
                continue
            self.log(method, message["params"])
            if method == "session/cancel":
                self.prompt.cancelled.set()
            else:
                self.prompt = Prompt(self, message["params"].get("sessionId"))
                threading.Thread(target=self.answer, args=[message, self.prompt], daemon=True).start()

    def answer(self, message, prompt):
        try:
            prompt.play(self.script.get(message["method"], ()))
            response = {"result": self.result(message["method"], message["params"], prompt)}
        except Ended as ended:
            (response,) = ended.args
        self.send({"id": message["id"], **response})

    def result(self, method, params, prompt):
        levels = [{"value": level, "name": level} for level in ("low", "high")]
        options = [
            {"id": "model", "category": "model", "currentValue": "scripted"},
            {"id": "thinking", "category": "thought_level", "currentValue": "low", "options": levels},
        ]
        if method == "initialize":
            can = {"mcpCapabilities": {"http": True}, "promptCapabilities": {"image": True}}
            sign_in = [{"id": "a", "name": "Sign in", "type": "terminal", "args": ["--login"]}]
            return {"protocolVersion": 1, "agentCapabilities": can, "authMethods": sign_in}
        if method == "session/new":
            for server in params["mcpServers"]:
                self.mcp = Mcp(server)
                self.log("tools", self.mcp.request("tools/list", {})["tools"])
            return {"sessionId": f"s{next(ids)}", "configOptions": options}
        if method == "session/prompt":
            prompt.play(self.next_steps())
            usage = {"inputTokens": 6, "cachedReadTokens": 4, "outputTokens": 2, "totalTokens": 12}
            return {"stopReason": "cancelled" if prompt.cancelled.is_set() else "end_turn", "usage": usage}
        return {}

    def next_steps(self):
        """Take the next prompt's steps. Its number is claimed with a file, since several of us may share a script."""
        prompts = json.loads((self.folder / "script.json").read_text(encoding="utf-8"))["prompts"]
        for number, steps in enumerate(prompts):
            with contextlib.suppress(FileExistsError), (self.folder / f"played-{number}").open("x"):
                return steps
        return ["done"]


class ScriptedAgent:
    """The test's side: it writes the script and reads the log."""

    def __init__(self, folder):
        self.folder, self._script = folder, {"prompts": []}
        self.spec = f'acp:"{sys.executable}" -S "{__file__}" "{folder}"'
        self.script()

    def script(self, *prompts):
        self.on("prompts", *self._script["prompts"], *prompts)

    def on(self, method, *steps):
        """Have the programs that start from now on play these steps before they answer this method."""
        self._script[method] = steps
        (self.folder / "script.json").write_text(json.dumps(self._script), encoding="utf-8")

    def got(self, kind):
        lines = (self.folder / "log.jsonl").read_text("utf-8").split("\n")[:-1] if self.has("log.jsonl") else []
        return [value for logged, value in map(json.loads, lines) if logged == kind]

    @property
    def prompts(self):
        return [params["prompt"][0]["text"] for params in self.got("session/prompt")]

    @property
    def results(self):
        return [
            result["content"][0]["text"] if "content" in result else result["error"] for result in self.got("result")
        ]

    def has(self, name):
        return (self.folder / name).exists()

    def mark(self, name):
        (self.folder / name).touch()


if __name__ == "__main__":
    sys.stdin.reconfigure(encoding="utf-8")
    Agent(Path(sys.argv[1])).serve()
