"""Reads the variables that a vendor's own client reads, beyond the key."""

import os
import re
from urllib.parse import urlsplit

from ..types.errors import UsageError
from . import http, keys

WORKSPACE = "ANTHROPIC_WORKSPACE_ID"
_CUSTOM_HEADERS = "ANTHROPIC_CUSTOM_HEADERS"
_OPENAI_HEADERS = {"OPENAI_ORG_ID": "openai-organization", "OPENAI_PROJECT_ID": "openai-project"}
_NOT_A_CREDENTIAL = re.compile(r"(anthropic|openai)-.*|x-goog-user-project|http-referer|x-title|user-agent")


def may_sign_in(header: str) -> bool:
    """Return whether a header of this name may stand in for a key, as a gateway's does."""
    return not _NOT_A_CREDENTIAL.fullmatch(header)


def anthropic_headers(key: keys.Key | None) -> dict[str, str]:
    """Return the custom headers, and the workspace's id. A project's id counts only for that project's key."""
    lines = (line.partition(":") for line in os.environ.get(_CUSTOM_HEADERS, "").split("\n"))
    headers = _checked({name.strip(): value for name, colon, value in lines if colon}, _CUSTOM_HEADERS)
    beside_the_key = keys.values_in(key.file).get(WORKSPACE) if key and key.file else None
    own = keys.find([WORKSPACE], [])
    workspace = beside_the_key if beside_the_key and WORKSPACE not in keys.typed else own and own.value
    return (_checked({"anthropic-workspace-id": workspace}, WORKSPACE) if workspace else {}) | headers


def openai_headers() -> dict[str, str]:
    """Return the headers that say which organisation and project are billed."""
    headers: dict[str, str] = {}
    for variable, name in _OPENAI_HEADERS.items():
        if value := os.environ.get(variable, "").strip():
            headers |= _checked({name: value}, variable)
    return headers


def _checked(headers: dict[str, str], variable: str) -> dict[str, str]:
    try:
        return http.checked_headers(headers)
    except UsageError as error:
        raise UsageError(f"{error} Correct {variable}.") from None


def ollama_address(host: str) -> str:
    """Return the URL that OLLAMA_HOST means. It may lack the scheme, the host or the port."""
    if "://" in host:
        return host
    try:
        parts = urlsplit(f"//{host}")
        port = parts.port or 11434
    except ValueError:
        raise UsageError("OLLAMA_HOST does not hold an address, such as lab-gpu:11434. Correct it.") from None
    name = parts.hostname
    if name in (None, "0.0.0.0", "::"):  # the server listens on every address
        name = "127.0.0.1"
    return f"http://[{name}]:{port}{parts.path}" if ":" in str(name) else f"http://{name}:{port}{parts.path}"
