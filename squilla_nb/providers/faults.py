"""Turns a server's error into a ModelError: what it says, what to do, and whether it can be retried."""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from ..text import one_line
from ..types.errors import ModelError

_SPENT = re.compile(r"insufficient_quota|credit_balance_exhausted|spend_limit|usage_limit_exceeded|PerDay")
_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|context window|maximum context length|prompt is too long"
    r"|exceeds the maximum number of tokens|reduce the length of the messages|exceed context limit"
    r"|(longer|greater) than the (model's )?context length|input is too long|maximum prompt length"
    r"|tokens?\b.{0,30}exceeds the limit of"
    r"|context (the )?overflow|context length of only|context (size|length|limit) (has been |is |was )?exceeded"
    r"|(exceed\w*|(longer|larger|greater) than) [\w' ]{0,30}(context (size|length|limit)|model length|max_model_len)"
    r"|(prompt|input|messages?|conversation) (is |are |was )?too long|prompt exceeds max|exceeded model token limit"
    r"|too many (input|prompt) tokens|range of input length|`inputs` (tokens \+|must have less than)"
    r"|n_keep.{0,20}>= ?n_ctx|input tokens? (count )?exceeds?",
    re.IGNORECASE,
)
# One request is over a whole minute's allowance of tokens, so waiting can't help. Without "tokens" it means bytes.
_OVER_THE_ALLOWANCE = re.compile(r"request too large.*(token|TPM)", re.IGNORECASE)
_RATE_LIMIT = re.compile(r"rate_limit|too_many_requests|RESOURCE_EXHAUSTED")
_POLICY = re.compile(r'content_filter|invalid_prompt|bio_policy|policy_violation|"reasons"|flagged_input')
_WAIT = re.compile(r"(?:try again in|retry after|retry in) ((?:[\d.]+ ?(?:ms|[hms])[a-z]* ?)+)", re.IGNORECASE)
_SECONDS_IN = {"ms": 0.001, "s": 1, "m": 60, "h": 3_600}
TOO_LONG = 'The conversation is too long for this model. Start afresh ("%squilla reset").'
USE_RESPONSES = re.compile(r"\buse\W+(/v1/responses|the responses api)", re.IGNORECASE)
_NAME_THE_PROTOCOL = 'Name the model as "openai:NAME", with the same base URL, so that the Responses API is used.'
_NAME_THE_WORKSPACE = (
    "Set ANTHROPIC_WORKSPACE_ID to the id of the key's workspace, from the Claude Console's settings, "
    'or run "%squilla model anthropic" to enter it.'
)
_LASTING = re.compile(r"invalid_request|authentication|permission|not_found|invalid_api_key|data_residency|image")


def error_in(body: Any) -> dict[str, Any]:
    """The error object of a parsed body, however the server wrapped it."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error") or body.get("detail") or body
    if not isinstance(body, dict):
        return {"message": str(body)}
    if isinstance(about := body.get("metadata"), dict) and (raw := about.get("raw")):  # OpenRouter passes one on
        inner = read_error(raw.encode("utf-8", "replace")) if isinstance(raw, str) else error_in(raw)
        return {"code": body.get("code"), "passed_on": inner | {"message": None}, "message": inner.get("message")}
    return body


def read_error(body: bytes) -> dict[str, Any]:
    text = body.decode("utf-8", "replace")
    with contextlib.suppress(ValueError, RecursionError):
        return error_in(json.loads(text))
    if re.match(r"\s*<", text):
        title = re.search(r"<(?:title|h1)[^>]*>([^<]+)", text, re.IGNORECASE)
        return {"message": f'an HTML page, titled "{title[1].strip()}"' if title else "an HTML page"}
    return {"message": text}


def retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with contextlib.suppress(KeyError, ValueError):
            if (seconds := float(headers[name]) * unit) >= 0:
                return seconds
    with contextlib.suppress(KeyError, ValueError, TypeError):
        return max(0, email.utils.parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time())
    return None


def _wait_in(message: str, fields: str) -> float | None:
    """Return the wait that an error's body asks for, as in "retryDelay": "36s", or "Try again in 1m30s"."""
    if not (found := re.search(r'"retryDelay": "([\d.]+s)"', fields) or _WAIT.search(message)):
        return None
    written = found[1].lower().replace("millis", "ms")
    return sum(float(count) * _SECONDS_IN[unit] for count, unit in re.findall(r"(\d+(?:\.\d+)?) ?(ms|[hms])", written))


def fault(
    who: str, status: int | None, error: dict[str, Any], headers: Mapping[str, str], key_advice: str
) -> ModelError:
    """Build the ModelError for a server's error, and decide if it is retryable. `status` is None in mid-stream."""
    whole = str(error.get("message") or "")
    said = one_line(whole.strip(), 300).rstrip(".")
    # Messages mention quotas and billing loosely, so _SPENT is matched against the other fields only.
    fields = json.dumps({name: value for name, value in error.items() if name != "message"})
    opening = f"{who} answered {status}" if status else f"{who} failed in mid-reply"
    if status is None and isinstance(code := error.get("code"), int) and 400 <= code < 600:
        status = code
    if status is None and _RATE_LIMIT.search(fields):
        status = 429
    if (wait := retry_after(headers)) is None:
        wait = _wait_in(whole, fields)
    overflow = bool(_OVER_THE_ALLOWANCE.search(whole) or (status != 429 and _OVERFLOW.search(f"{fields} {whole}")))
    retryable = not _LASTING.search(fields) if status is None else status in (408, 409, 429) or status >= 500
    retryable = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), retryable)
    if "tool_use_failed" in fields:  # the model wrote a bad call, and may well do better
        retryable = True

    lasting = False
    if status != 429 and _POLICY.search(fields):
        advice, retryable, lasting = "The provider's content rules refuse this request. Reword it.", False, True
    elif status in (401, 403) or re.search("API_KEY_INVALID|authentication_error", fields):
        advice, retryable = key_advice, False
    elif status == 400 and "anthropic-workspace-id" in whole:
        advice, retryable = _NAME_THE_WORKSPACE, False
    elif status == 400 and USE_RESPONSES.search(whole):
        advice, retryable = _NAME_THE_PROTOCOL, False
    elif status == 402 or _SPENT.search(fields) or (status == 400 and re.search("credit balance|usage limits", said)):
        advice, retryable = "The account's quota is spent. Add credit, or choose another model.", False
    elif overflow:
        advice, retryable, lasting = TOO_LONG, False, True
    elif status == 404 or (status and status < 400):
        advice = "Check the model's name, and that the base URL ends at the API version, such as /v1."
    elif retryable:
        advice = f"It asks for a wait of {wait:.0f} s." if wait and wait >= 1 else "Try again shortly."
    else:
        advice, lasting = "Check that this model and server support the request.", True
    message = f"{opening}: {said}. {advice}" if said else f"{opening}. {advice}"
    made = ModelError(message, status=status, retryable=retryable, retry_after=wait, overflow=overflow, lasting=lasting)
    made._server_message = whole
    return made
