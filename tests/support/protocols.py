"""A scripted server for each wire protocol. Each checks its requests against the vendor's own SDK types."""

import functools
import inspect
import json
from collections.abc import Iterator

import pydantic

from .server import ModelServer, delta, fragment, history_fault

SIGNATURE = "c2lnbmVk"
REFUSES_UNKNOWN_FIELDS = "extra" in inspect.signature(pydantic.TypeAdapter.validate_python).parameters


@functools.cache
def _adapter(module, name):
    return pydantic.TypeAdapter(getattr(__import__(module, fromlist=[name]), name))


def _exhaust(value):
    """Pydantic checks an Iterable's items only as they are read."""
    if isinstance(value, dict | list | Iterator):
        for item in value.values() if isinstance(value, dict) else value:
            _exhaust(item)


def _fits(body, module, name):
    adapter = _adapter(module, name)
    _exhaust(adapter.validate_python(body, **{"extra": "forbid"} if REFUSES_UNKNOWN_FIELDS else {}))


class Protocol(ModelServer):
    """A reply is text, or a list of calls. Each has signed reasoning, and uses 10 tokens, 4 of them cached, and 2."""

    def check(self, body):
        try:
            return self.fault_in(body)
        except pydantic.ValidationError as error:
            return str(error)[:2000]


class Chat(Protocol):
    path = "/v1/chat/completions"
    extra = ("reasoning_details", "reasoning")

    def chunks_of(self, reply):
        detail = {"type": "reasoning.encrypted", "data": SIGNATURE, "index": 0}
        chunks = [delta(reasoning="Hm.", reasoning_details=[detail]) | {"model": "m-2026"}]
        if isinstance(reply, str):
            chunks += [delta(content=piece) for piece in (reply[:2], reply[2:])]
        else:
            chunks += [
                fragment(n, f"fn.x:{n}", name, json.dumps(arguments)) for n, (name, arguments) in enumerate(reply)
            ]
        usage = {"prompt_tokens": 10, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}
        return [*chunks, delta("stop") | {"usage": usage}, "[DONE]"]

    refusal = (delta(refusal="I can't."), delta("stop"), "[DONE]")
    error = ({"error": {"message": "Busy", "code": 503}},)
    overflow = {"error": {"message": "Too long", "code": "context_length_exceeded"}}  # noqa: RUF012

    def fault_in(self, body):
        # OpenAI's types lack the fields that its imitators want back.
        plain = [{key: value for key, value in item.items() if key not in self.extra} for item in body["messages"]]
        _fits(
            body | {"messages": plain}, "openai.types.chat.completion_create_params", "CompletionCreateParamsStreaming"
        )
        return history_fault(body["messages"])


class DeepSeek(Chat):
    extra = (*Chat.extra, "reasoning_content")


class Responses(Protocol):
    path = "/v1/responses"

    def chunks_of(self, reply):
        output = [{"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": SIGNATURE}]
        chunks = [{"type": "response.reasoning_summary_text.delta", "delta": "Hm."}]
        if isinstance(reply, str):
            chunks += [{"type": "response.output_text.delta", "delta": piece} for piece in (reply[:2], reply[2:])]
            content = [{"type": "output_text", "text": reply, "annotations": []}]
            message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
            output.append(message | {"phase": "final_answer"})
        else:
            for n, (name, arguments) in enumerate(reply):
                call = {"type": "function_call", "id": f"fc_{n}", "call_id": f"call_r{n}", "name": name}
                output.append(call | {"arguments": (text := json.dumps(arguments))})
                chunks.append({"type": "response.output_item.added", "output_index": n + 1, "item": call})
                more = {"type": "response.function_call_arguments.delta", "output_index": n + 1}
                chunks += [more | {"delta": piece} for piece in (text[:1], text[1:])]
        usage = {"input_tokens": 10, "output_tokens": 2, "input_tokens_details": {"cached_tokens": 4}}
        end = {"type": "response.completed", "response": {"status": "completed", "model": "m-2026", "usage": usage}}
        return [*chunks, *({"type": "response.output_item.done", "item": item} for item in output), end]

    refusal = (
        {
            "type": "response.output_item.done",
            "item": {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]},
        },
        {"type": "response.completed", "response": {"status": "completed"}},
    )
    error = ({"type": "response.failed", "response": {"error": {"code": "server_error", "message": "Busy"}}},)
    overflow = Chat.overflow

    def fault_in(self, body):
        _fits(body, "openai.types.responses.response_create_params", "ResponseCreateParamsStreaming")
        items = body["input"]
        calls, results = (
            [i["call_id"] for i in items if i.get("type") == kind] for kind in ("function_call", "function_call_output")
        )
        if calls != results or len(set(calls)) < len(calls):
            return f"calls {calls} have results {results}"
        for before, item in zip([{}, *items], [*items, {}], strict=True):
            if before.get("type") == "reasoning" and "id" not in item:
                return "reasoning without its successor"
            if "id" in item and item["type"] != "reasoning" and "id" not in before:
                return "an item without its reasoning"
        return None


class Anthropic(Protocol):
    path = "/v1/messages"

    def chunks_of(self, reply):
        def block(index, start, *deltas):
            middle = [{"type": "content_block_delta", "index": index, "delta": item} for item in deltas]
            return [{"type": "content_block_start", "index": index, "content_block": start}, *middle]

        usage = {"input_tokens": 6, "cache_read_input_tokens": 4, "output_tokens": 1}
        chunks = [{"type": "message_start", "message": {"model": "m-2026", "usage": usage}}, {"type": "ping"}]
        thought = [{"type": "thinking_delta", "thinking": "Hm."}, {"type": "signature_delta", "signature": SIGNATURE}]
        chunks += block(0, {"type": "thinking", "thinking": ""}, *thought)
        pieces = (reply[:2], reply[2:]) if isinstance(reply, str) else ("",)
        chunks += block(1, {"type": "text", "text": ""}, *({"type": "text_delta", "text": piece} for piece in pieces))
        for n, (name, arguments) in enumerate([] if isinstance(reply, str) else reply):
            start = {"type": "tool_use", "id": f"toolu_{n}", "name": name, "input": {}}
            chunks += block(n + 2, start, {"type": "input_json_delta", "partial_json": json.dumps(arguments)})
        end = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}}
        return [*chunks, end, {"type": "message_stop"}]

    refusal = ({"type": "message_delta", "delta": {"stop_reason": "refusal"}}, {"type": "message_stop"})
    error = ({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}},)
    overflow = {"type": "error", "error": {"type": "invalid_request_error", "message": "prompt is too long"}}  # noqa: RUF012

    def fault_in(self, body):
        _fits(body, "anthropic.types.message_create_params", "MessageCreateParamsStreaming")
        waiting, seen = [], []
        for message in body["messages"]:
            blocks = message["content"]
            if [block.get("tool_use_id") for block in blocks[: len(waiting)]] != waiting:
                return f"no results for {waiting} at the start of the next message"
            if sum(block["type"] == "tool_result" for block in blocks) != len(waiting):
                return "a stray result"
            if not blocks or any(not block.get("text", ".").strip() for block in blocks):
                return "an empty block"
            if any(part["type"] != "text" for block in blocks if block.get("is_error") for part in block["content"]):
                return "all content must be type `text` if `is_error` is true"
            seen += (waiting := [block["id"] for block in blocks if block["type"] == "tool_use"])
        if len(set(seen)) < len(seen) or not all(id.replace("_", "").replace("-", "").isalnum() for id in seen):
            return f"bad ids: {seen}"
        return None if body["messages"][0]["role"] == body["messages"][-1]["role"] == "user" else "not the user's turn"


class VertexClaude(Anthropic):
    path = "/v1/projects/lab-1/locations/us-east5/publishers/anthropic/models/claude-m:streamRawPredict"

    def fault_in(self, body):
        if "model" in body or "anthropic_version" not in body:
            return "the model belongs in the path, and the version in the body"
        return super().fault_in(
            {key: value for key, value in body.items() if key != "anthropic_version"} | {"model": "m"}
        )


class DatabricksClaude(Anthropic):
    path = "/v1/anthropic/v1/messages"


class Gemini(Protocol):
    path = "/v1/models/m:streamGenerateContent?alt=sse"

    def chunks_of(self, reply):
        if isinstance(reply, str):
            parts = [{"text": reply[:2]}, {"text": reply[2:]}]
        else:
            parts = [{"functionCall": {"name": name, "args": arguments}} for name, arguments in reply]
        parts[0]["thoughtSignature"] = SIGNATURE
        chunks = [
            {"candidates": [{"content": {"parts": [part]}}]} for part in [{"text": "Hm.", "thought": True}, *parts]
        ]
        usage = {
            "promptTokenCount": 10,
            "candidatesTokenCount": 1,
            "thoughtsTokenCount": 1,
            "cachedContentTokenCount": 4,
        }
        return [*chunks, {"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage, "modelVersion": "m-2026"}]

    refusal = ({"candidates": [{"finishReason": "SAFETY"}]},)
    error = ({"error": {"code": 503, "message": "Busy", "status": "UNAVAILABLE"}},)
    overflow = [{"error": {"message": "The input token count (9) exceeds the maximum number of tokens allowed (8)."}}]  # noqa: RUF012

    def fault_in(self, body):
        from google.genai import types

        named = {"systemInstruction", "tools", "toolConfig", "continuationToken", "serviceTier"}
        types.GenerateContentConfig.model_validate_json(json.dumps({key: body[key] for key in named & body.keys()}))
        types.GenerationConfig.model_validate(body.get("generationConfig", {}))
        waiting = []
        for content in body["contents"]:
            parts = types.Content.model_validate_json(json.dumps(content)).parts
            results = [
                (part.function_response.id, part.function_response.name) for part in parts if part.function_response
            ]
            if results != waiting or (results and len(results) < len(parts)):
                return f"calls {waiting} have results {results}"
            calls = [part for part in parts if part.function_call]
            if calls and not calls[0].thought_signature:
                return "a call without a signature"
            waiting = [(part.function_call.id, part.function_call.name) for part in calls]
        return f"unknown fields in {list(body)}" if body.keys() - named - {"contents", "generationConfig"} else None


class VertexGemini(Gemini):
    path = "/v1/projects/lab-1/locations/us-east5/publishers/google/models/m:streamGenerateContent?alt=sse"


SERVERS = {
    **dict.fromkeys(["openai", "azure", "bedrock"], Responses),
    **dict.fromkeys(["anthropic", "azure:claude-m", "bedrock:claude-m"], Anthropic),
    **dict.fromkeys(["openai-chat", "ollama", "lmstudio", "vllm", "openrouter", "groq", "databricks"], Chat),
    "gemini": Gemini,
    "deepseek": DeepSeek,
    "vertex": VertexGemini,
    "vertex:claude-m": VertexClaude,
    "databricks:claude-m": DatabricksClaude,
}
