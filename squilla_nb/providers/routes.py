"""Where each cloud serves a model, and over which protocol."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from ..types.errors import ModelError, UsageError
from . import faults, http


@dataclass(frozen=True)
class Route:
    """One way to reach a model."""

    protocol: str  # a module beside this one
    base_url: str
    key_header: str = "Authorization"
    path: str = ""  # below the base URL, where it is not the protocol's own
    headers: Mapping[str, str] = field(default_factory=dict)  # an empty one takes the protocol's own out
    body: Mapping[str, Any] = field(default_factory=dict)  # merged like extra_body


_CLOUD_VERSION = "2026-10-21"  # what Anthropic's SDK sends to each cloud
_VERSION_HEADER = {"anthropic-version": _CLOUD_VERSION}
_CHAT_ONLY_FIELDS = {
    *("max_tokens", "max_completion_tokens", "reasoning_effort", "response_format", "verbosity", "stream_options"),
    *("seed", "stop", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs", "prediction"),
    *("data_sources", "user_security_context", "web_search_options", "modalities", "audio", "functions"),
}
_AZURE_API = re.compile(r"/(?:openai|anthropic|models|api/projects)(?:/|$)")
_GPT = re.compile(r"gpt(?!.?oss)", re.IGNORECASE)
_AT_OPENAI_PATH = re.compile(rf"{_GPT.pattern}|gemma-4|grok", re.IGNORECASE)
_ROUTE_REFUSED = re.compile(
    r"operation (is unsupported|does not work|(is )?not supported)|(model|deployment) (is )?not supported"
    r"|(not support\w*|unsupported).{0,40}responses|responses api|api.version"
    r"|supported on this route|not support the '/",
    re.IGNORECASE,
)


def is_refused(error: ModelError) -> bool:
    """Return whether an error says that the model is not served over this route."""
    said = error._server_message
    if error.status == 400:
        return bool(_ROUTE_REFUSED.search(said) or faults.USE_RESPONSES.search(said))
    if error.status == 401:  # Bedrock's answer for some models at the wrong path
        return "not enabled for this account" in said
    return error.status in (404, 405, 501)


def _setting(what: str, *variables: str, pattern: str = r"\S+") -> str:
    for name in variables:
        if value := os.environ.get(name, "").strip():
            if not re.fullmatch(pattern, value):
                raise UsageError(f"{name} does not hold {what}. Correct it.")
            return value
    raise UsageError(f"No {' or '.join(variables)} is set. Set it to {what}.")


def _with_path(url: str, path: str) -> str:
    """Return a base URL as it is, or with the cloud's usual path if it has none."""
    return url if urlsplit(url).path.strip("/") else http.join(url, path)


def azure_deployment_in(url: str) -> str:
    """Return the deployment that a target URL from Azure's portal names, or ""."""
    found = re.search(r"/openai/deployments/([^/?]+)", url)
    return unquote(found[1]) if found else ""


def azure(name: str, base_url: str | None, body: Mapping[str, Any]) -> list[Route]:
    """Return Responses, or Messages for Claude, and then Chat Completions. The endpoint may be a full target URL."""
    given = http.checked_url(base_url or _setting("your resource's endpoint", "AZURE_OPENAI_ENDPOINT"))
    parts = urlsplit(given)
    query = urlencode([pair for pair in parse_qsl(parts.query) if pair[0] != "api-version"])
    resource = parts._replace(path=_AZURE_API.split(parts.path)[0], query=query).geturl()
    is_gateway = base_url and parts.path.strip("/") and not _AZURE_API.search(parts.path)
    openai = given if is_gateway else http.join(resource, "/openai/v1")
    is_for_chat = azure_deployment_in(given) or parts.path.rstrip("/").endswith("/chat/completions")
    chat = Route("openai_chat", given if is_for_chat else openai, "api-key")
    if name.lower().startswith("claude") or "/anthropic" in parts.path:
        foundry = http.join(resource.replace(".openai.azure.com", ".services.ai.azure.com", 1), "/anthropic/v1")
        return [Route("anthropic", given if is_gateway else foundry, "x-api-key", headers=_VERSION_HEADER), chat]
    if body.keys() & _CHAT_ONLY_FIELDS or (is_gateway and is_for_chat):
        return [chat]
    return [Route("openai_responses", openai, "api-key"), chat]


def aws_region() -> str:
    return _setting("a region, such as us-east-1", "AWS_REGION", "AWS_DEFAULT_REGION", pattern=r"[a-z0-9-]+")


def bedrock(name: str, base_url: str | None, _: Mapping[str, Any]) -> list[Route]:
    url = base_url or f"https://bedrock-mantle.{aws_region()}.api.aws"
    if "claude" in name.lower():
        return [Route("anthropic", _with_path(url, "/anthropic/v1"), headers=_VERSION_HEADER)]
    # Each model is served at one of two paths, and no API says which.
    paths = ("/openai/v1", "/v1") if _AT_OPENAI_PATH.search(name) else ("/v1", "/openai/v1")
    urls = dict.fromkeys(_with_path(url, path) for path in paths)
    return [Route(protocol, url) for url in urls for protocol in ("openai_responses", "openai_chat")]


def vertex(name: str, base_url: str | None, _: Mapping[str, Any]) -> list[Route]:
    project = _setting("your project's id", "GOOGLE_CLOUD_PROJECT", "ANTHROPIC_VERTEX_PROJECT_ID", pattern=r"[\w.:-]+")
    location = _setting(
        "a location, such as global, eu or us-east5", "GOOGLE_CLOUD_LOCATION", "CLOUD_ML_REGION", pattern=r"[a-z0-9-]+"
    )
    hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
    url = _with_path(base_url or f"https://{hosts.get(location, f'{location}-aiplatform')}.googleapis.com", "/v1")
    publishers = f"/projects/{project}/locations/{location}/publishers"
    if not name.lower().startswith("claude"):
        return [Route("gemini", http.join(url, f"{publishers}/google"))]
    path = f"{publishers}/anthropic/models/{quote(name, safe='@')}:streamRawPredict"
    body = {"model": None, "anthropic_version": _CLOUD_VERSION}
    return [Route("anthropic", url, path=path, headers={"anthropic-version": ""}, body=body)]


def databricks(name: str, base_url: str | None, body: Mapping[str, Any]) -> list[Route]:
    """Return Chat Completions, after Claude's own protocol, which marks a cache, or GPT's, which takes its tools."""
    host = base_url or _setting("your workspace's address", "DATABRICKS_HOST").partition("?")[0]
    url = _with_path(http.checked_url(host if "://" in host else f"https://{host}"), "/serving-endpoints")
    chat = Route("openai_chat", url)
    responses = Route("openai_responses", url)
    if "claude" in name.lower():
        return [Route("anthropic", http.join(url, "/anthropic/v1")), chat]
    if _GPT.search(name) and not body.keys() & _CHAT_ONLY_FIELDS:
        return [responses, chat]
    return [chat, responses]  # an endpoint of any name may serve a GPT model
