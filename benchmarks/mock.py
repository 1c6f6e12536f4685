"""A scripted Chat Completions server in a process of its own, so that its CPU is not the client's.

The model's name is `SCENARIO[-ARGUMENT][@RUN]`. The n-th request under one name gets the n-th reply of its scenario,
and "done" after that. `GET /requests/MODEL` says what was received.
"""

import contextlib
import json
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

MIXED = [("read", "a", 300), ("write", "b", 100), ("read", "c", 300), ("write", "d", 100), ("read", "b", 100)]
USAGE = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
counts, latest = Counter(), {}


def script(model, step):
    """The text deltas and the calls of one reply."""
    scenario, _, argument = model.partition("@")[0].partition("-")
    match scenario, step:
        case "steps", _ if step < int(argument):
            return [], [("work", {"i": step})]
        case "batch", 0:
            return [], [("work", {"i": i}) for i in range(int(argument))]
        case "text", 0:
            return ["word "] * int(argument), []
        case "mixed", 0:
            return [], [(name, {"key": key, "ms": ms}) for name, key, ms in MIXED]
        case "interrupt", 0:
            return [], [("quick", {"tag": "earlier"})]
        case "interrupt", 1:
            return [], [("quick", {"tag": "sibling"}), *((name, {}) for name in argument.split("+"))]
        case "slow", _:
            time.sleep(int(argument) / 1000)
            return ['{"topic": ', '"ecology", ', '"year": 2001}'], []
    return ["done"], []


def deltas(step, texts, calls):
    yield {"role": "assistant"}
    yield from ({"content": text} for text in texts)
    for index, (name, arguments) in enumerate(calls):
        opening = {"id": f"call_{step}_{index}", "type": "function", "function": {"name": name, "arguments": ""}}
        yield {"tool_calls": [{"index": index, **opening}]}
        yield {"tool_calls": [{"index": index, "function": {"arguments": json.dumps(arguments)}}]}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        model = self.path.removeprefix("/requests/")
        data = json.dumps({"count": counts[model], "messages": latest.get(model)}).encode()
        self.send(data, "application/json", "Content-Length", len(data))

    def do_POST(self):
        """Sends an HTTP chunk per event, all at once, so that the client is the bottleneck."""
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        model, step = body["model"], counts[body["model"]]
        counts[model], latest[model] = step + 1, body["messages"]
        texts, calls = script(model, step)
        head = {"id": f"chatcmpl-{step}", "created": 1, "model": model, "object": "chat.completion.chunk"}
        choices = [{"index": 0, "finish_reason": None, "delta": delta} for delta in deltas(step, texts, calls)]
        choices.append({"index": 0, "finish_reason": "tool_calls" if calls else "stop", "delta": {}})
        events = [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": USAGE}]
        lines = [f"data: {text}\n\n" for text in [*map(json.dumps, events), "[DONE]"]]
        data = "".join(f"{len(line):x}\r\n{line}\r\n" for line in [*lines, ""]).encode()
        self.send(data, "text/event-stream", "Transfer-Encoding", "chunked")

    def send(self, data, kind, framing, value):
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header(framing, str(value))
        self.end_headers()
        self.wfile.write(data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):  # clients may hang up
            super().handle_error(request, client_address)


@contextlib.contextmanager
def serving():
    """Yields the base URL."""
    with subprocess.Popen([sys.executable, "-P", __file__], stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


def received(url, model):
    """The count of requests under a name, and the last one's messages."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url.removesuffix('/v1')}/requests/{model}", timeout=30) as response:
        return json.load(response)


if __name__ == "__main__":
    with Server(("127.0.0.1", 0), Handler) as server:
        print(f"http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()
