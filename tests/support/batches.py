"""Each vendor's batch service on loopback. Requests are checked against the types of that vendor's own SDK."""

import datetime
import email
import json
import re
import time
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from .protocols import Anthropic, Gemini, Responses, _fits

REFUSED, BROKEN, EXPIRED = object(), object(), object()  # outcomes that `answer` may give in place of a text


@dataclass
class Job:
    id: str
    name: str
    prompts: dict  # by the request's id
    created: float = field(default_factory=time.time)
    is_cancelled: bool = False


class _Pages(dict):
    """Gives every address but that of an ordinary request to the service."""

    def __init__(self, service):
        self._service = service

    def __contains__(self, path):
        return path != self._service.path

    def get(self, path):
        return self._service.serve


class Batches:
    """A job ends once `is_over` is set, and gives its results in reverse order. A cancelled one has done its first.

    Every reply uses 10 tokens in and 2 out. `mishaps` are served first: each takes the exchange and the usual answer.
    """

    def __init__(self):
        super().__init__()
        self.pages = _Pages(self)
        self.otherwise = lambda exchange: exchange.stream(self.chunks_of(self.ordinary(self.prompt_of(exchange.body))))
        self.answer = self.ordinary = str.upper
        self.jobs, self.calls, self.mishaps = {}, [], {}
        self.is_over = self.checks = True

    def serve(self, exchange):
        path = urlsplit(exchange.path).path.removeprefix("/v1")
        self.calls.append(call := f"{exchange.command} {re.sub(r'(job|file)[0-9a-z_]*[0-9]', 'ID', path)}")
        assert any(name.lower() in ("x-api-key", "authorization", "x-goog-api-key") for name in exchange.headers)
        found = re.search(r"job\d+", path)
        if found and found[0] not in self.jobs:
            return exchange.respond(404, {"error": {"message": "No such batch."}})

        def usual():
            try:
                return self.route(call, exchange, self.jobs[found[0]] if found else None)
            except Exception as error:
                self.faults.append(repr(error)[:2000])
                raise

        if mishaps := self.mishaps.get(call):
            return mishaps.pop(0)(exchange, usual)
        return exchange.respond(200, usual())

    def prompt_of(self, body):
        return self.text_in(body).partition("\n\n[Your")[0]

    def add(self, name, bodies):
        assert len(dict(bodies)) == len(bodies) and all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", id) for id, _ in bodies)
        job = Job(f"job{len(self.jobs)}", name, {id: self.prompt_of(body) for id, body in bodies})
        self.jobs[job.id] = job
        return job

    def has_ended(self, job):
        return self.is_over or job.is_cancelled

    def outcomes(self, job):
        numbered = enumerate(job.prompts.items())
        return [(id, EXPIRED if job.is_cancelled and n else self.answer(prompt)) for n, (id, prompt) in numbered][::-1]

    def cancel(self, job):
        job.is_cancelled = True
        return self.described(job)

    @property
    def submitted(self):
        return sorted(prompt for job in self.jobs.values() for prompt in job.prompts.values())


def _lines(objects):
    return "".join(json.dumps(item) + "\n" for item in objects).encode()


def _text(content):
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


class AnthropicBatches(Batches, Anthropic):
    spec, submit, poll = "anthropic:m", "POST /messages/batches", "GET /messages/batches/ID"

    def text_in(self, body):
        return _text(body["messages"][0]["content"])

    def route(self, call, exchange, job):
        assert exchange.headers["anthropic-version"]
        if call == self.submit:
            if self.checks:
                _fits(exchange.body, "anthropic.types.messages.batch_create_params", "BatchCreateParams")
            return self.described(
                self.add("", [(one["custom_id"], one["params"]) for one in exchange.body["requests"]])
            )
        return {
            "GET /messages/batches": lambda: {"data": list(map(self.described, self.jobs.values())), "has_more": False},
            self.poll: lambda: self.described(job),
            "POST /messages/batches/ID/cancel": lambda: self.cancel(job),
            "GET /messages/batches/ID/results": lambda: _lines(self.result(*pair) for pair in self.outcomes(job)),
        }[call]()

    def described(self, job):
        counts = dict.fromkeys(["processing", "succeeded", "errored", "canceled", "expired"], 0)
        when = datetime.datetime.fromtimestamp(job.created, datetime.UTC).isoformat().replace("+00:00", "Z")
        return {
            "id": job.id,
            "type": "message_batch",
            "created_at": when,
            "expires_at": when,
            "processing_status": "ended" if self.has_ended(job) else "in_progress",
            "request_counts": counts | {"succeeded" if self.has_ended(job) else "processing": len(job.prompts)},
            "results_url": f"{self.url}/messages/batches/{job.id}/results",
        }

    def result(self, id, outcome):
        if outcome is EXPIRED:
            return {"custom_id": id, "result": {"type": "expired"}}
        if outcome in (REFUSED, BROKEN):
            error = {"type": "invalid_request_error" if outcome is REFUSED else "api_error", "message": "No."}
            return {"custom_id": id, "result": {"type": "errored", "error": {"type": "error", "error": error}}}
        message = {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": "m-2026",
            "stop_reason": "end_turn",
            "content": [
                {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
                {"type": "text", "text": outcome},
            ],
            "usage": {"input_tokens": 10, "output_tokens": 2},
        }
        return {"custom_id": id, "result": {"type": "succeeded", "message": message}}


class OpenAIBatches(Batches, Responses):
    spec, submit, poll = "openai:m", "POST /batches", "GET /batches/ID"

    def text_in(self, body):
        return _text(body["input"][0]["content"])

    def route(self, call, exchange, job):
        if call == "POST /files":
            form = email.message_from_bytes(
                f"Content-Type: {exchange.headers['Content-Type']}\n\n".encode() + exchange.body
            )
            parts = {part.get_param("name", header="content-disposition"): part for part in form.get_payload()}
            assert parts["purpose"].get_payload() == "batch" and parts["file"].get_filename().endswith(".jsonl")
            self.uploaded = list(map(json.loads, parts["file"].get_payload(decode=True).splitlines()))
            return {"id": "file0", "object": "file"}
        if call == self.submit:
            _fits(exchange.body, "openai.types.batch_create_params", "BatchCreateParams")
            for line in self.uploaded if self.checks else ():
                assert (line["method"], line["url"]) == ("POST", exchange.body["endpoint"])
                _fits(line["body"], "openai.types.responses.response_create_params", "ResponseCreateParamsNonStreaming")
            bodies = [(line["custom_id"], line["body"]) for line in self.uploaded]
            return self.described(self.add(exchange.body.get("metadata"), bodies))
        if call == "GET /files/ID/content":
            pairs = [pair for pair in self.outcomes(job) if isinstance(pair[1], str) == ("good" in exchange.path)]
            return _lines(self.result(*pair) for pair in pairs)
        return {
            "GET /batches": lambda: {"data": list(map(self.described, self.jobs.values())), "has_more": False},
            self.poll: lambda: self.described(job),
            "POST /batches/ID/cancel": lambda: self.cancel(job),
        }[call]()

    def described(self, job):
        files = {"output_file_id": f"file_good_{job.id}", "error_file_id": f"file_bad_{job.id}"}
        return {
            "id": job.id,
            "object": "batch",
            "completion_window": "24h",
            "endpoint": "/v1/responses",
            "created_at": int(job.created),
            "input_file_id": "file0",
            "metadata": job.name,
            "status": "cancelled" if job.is_cancelled else "completed" if self.is_over else "in_progress",
            "request_counts": {"total": len(job.prompts), "completed": 0, "failed": 0},
            **(files if self.has_ended(job) else {}),
        }

    def result(self, id, outcome):
        if outcome is EXPIRED:
            return {"custom_id": id, "response": None, "error": {"code": "batch_expired", "message": "It expired."}}
        if outcome in (REFUSED, BROKEN):
            response = {"status_code": 400 if outcome is REFUSED else 500, "body": {"error": {"message": "No."}}}
            return {"custom_id": id, "response": response, "error": None}
        content = [{"type": "output_text", "text": outcome, "annotations": []}]
        output = [{"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}]
        usage = {"input_tokens": 10, "output_tokens": 2}
        body = {"status": "completed", "model": "m-2026", "output": output, "usage": usage}
        return {"custom_id": id, "response": {"status_code": 200, "body": body}, "error": None}


class GeminiBatches(Batches, Gemini):
    spec, submit, poll = "gemini:m", "POST /models/m:batchGenerateContent", "GET /batches/ID"

    def text_in(self, body):
        return _text(body["contents"][0]["parts"])

    def route(self, call, exchange, job):
        if call == self.submit:
            self.last_submission = batch = exchange.body["batch"]
            entries = batch["inputConfig"]["requests"]["requests"]
            for entry in entries if self.checks else ():
                assert not self.fault_in({key: part for key, part in entry["request"].items() if key != "model"})
            bodies = [(entry["metadata"]["key"], entry["request"]) for entry in entries]
            return self.described(self.add(batch["displayName"], bodies), with_output=False)
        return {
            "GET /batches": lambda: {"operations": list(map(self.described, self.jobs.values()))},
            self.poll: lambda: self.described(job),
            "POST /batches/ID:cancel": lambda: self.cancel(job) and {},
        }[call]()

    def described(self, job, with_output=True):
        state = "CANCELLED" if job.is_cancelled else "SUCCEEDED" if self.is_over else "RUNNING"
        about = {
            "displayName": job.name,
            "state": f"BATCH_STATE_{state}",
            "batchStats": {"successfulRequestCount": "0"},
        }
        if self.has_ended(job) and with_output:
            results = [self.result(*pair) for pair in self.outcomes(job) if pair[1] is not EXPIRED]
            about["output"] = {"inlinedResponses": {"inlinedResponses": results}}
        return {"name": f"batches/{job.id}", "metadata": about}

    def result(self, id, outcome):
        if outcome in (REFUSED, BROKEN):
            return {"metadata": {"key": id}, "error": {"code": 3 if outcome is REFUSED else 13, "message": "No."}}
        candidate = {"content": {"role": "model", "parts": [{"text": outcome}]}, "finishReason": "STOP"}
        usage = {"promptTokenCount": 10, "candidatesTokenCount": 2}
        response = {"candidates": [candidate], "usageMetadata": usage, "modelVersion": "m-2026"}
        return {"metadata": {"key": id}, "response": response}


SERVICES = [AnthropicBatches, OpenAIBatches, GeminiBatches]
