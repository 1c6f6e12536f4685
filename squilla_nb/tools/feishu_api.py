"""Feishu (Lark): three reads and two writes, on one tenant token."""

import asyncio
import contextlib
import json
import os
import re
import threading
import time
import uuid
from typing import Any, Literal

from ..text import one_line
from ..types.errors import ToolError
from ..types.tool import Policy, Tool, always
from .services import check_folder_settings, request_json

VARIABLES = ("FEISHU_APP_ID", "FEISHU_APP_SECRET", "FEISHU_BASE_URL")
FIRST_BACKOFF = 0.5  # seconds
_ATTEMPTS = 4
_REFRESH_EARLY = 300  # seconds
_INVALID_TOKEN = (99991663, 99991664)
_RATE_LIMITED = (99991400, 230020, 11232)
_MISSING_SCOPE = 99991672
DocumentType = Literal["docx", "doc", "sheet", "bitable", "mindnote", "file", "wiki", "folder"]


class _Client:
    def __init__(self, app_id: str, secret: str, base_url: str) -> None:
        self._credentials = {"app_id": app_id, "app_secret": secret}
        self._base_url = base_url.rstrip("/")
        self._token, self._good_until = "", 0.0
        self._fetching = threading.Lock()  # not asyncio's, as agents on several loops may share these tools

    async def _valid_token(self, refused: str | None) -> str:
        while not self._fetching.acquire(blocking=False):
            await asyncio.sleep(0.005)
        try:
            if self._token == refused or time.monotonic() >= self._good_until:
                reply = await self._send("POST", "/auth/v3/tenant_access_token/internal", json=self._credentials)
                if reply["code"] or not reply.get("tenant_access_token"):
                    raise ToolError(f"{_said(reply)} The user should check FEISHU_APP_ID and FEISHU_APP_SECRET.")
                lifetime = reply.get("expire") or 0
                self._token = reply["tenant_access_token"]
                self._good_until = time.monotonic() + max(lifetime - _REFRESH_EARLY, lifetime / 2)
            return self._token
        finally:
            self._fetching.release()

    async def _send(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        """Send a request, retrying faults and rate limits. All are idempotent, since a send carries a uuid."""
        for attempt in range(_ATTEMPTS):
            wait = FIRST_BACKOFF * 2**attempt
            try:
                response, reply = await request_json(method, self._base_url + path, **options)
            except ConnectionError as error:
                problem = str(error)
            else:
                reply = reply if isinstance(reply, dict) and "code" in reply else None
                problem = _said(reply) if reply else f"Feishu answered {response.status_code}. Check FEISHU_BASE_URL."
                limited = response.status_code == 429 or (reply is not None and reply["code"] in _RATE_LIMITED)
                if not limited and response.status_code < 500:
                    if reply is None:
                        break
                    return reply
                with contextlib.suppress(KeyError, ValueError):
                    wait = min(60, float(response.headers["x-ogw-ratelimit-reset"]))
            if attempt < _ATTEMPTS - 1:
                await asyncio.sleep(wait)
        raise ToolError(problem)

    async def call(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        await check_folder_settings(VARIABLES)
        token = None
        for _ in range(2):
            token = await self._valid_token(refused=token)
            reply = await self._send(method, path, headers={"Authorization": f"Bearer {token}"}, **options)
            if reply["code"] not in _INVALID_TOKEN:
                break
        if reply["code"] == _MISSING_SCOPE:
            scopes = ", ".join(
                str(item.get("subject")) for item in (reply.get("error") or {}).get("permission_violations", ())
            )
            raise ToolError(f"The Feishu app lacks a permission ({scopes or _said(reply)}). The user must grant it.")
        if reply["code"]:
            raise ToolError(_said(reply))
        return dict(reply.get("data") or {})


def _said(reply: dict[str, Any]) -> str:
    return f"Feishu gave code {reply['code']}: {one_line(str(reply.get('msg', '')), 300).rstrip('.')}."


def _identifier(text: str) -> str:
    """Return a validated id, given one or a link that ends in one. It is checked because it goes into a URL path."""
    if re.match(r"https?://", text := text.strip()):
        text = re.split(r"[?#]", text)[0].rstrip("/").rpartition("/")[2]
    if not re.fullmatch(r"[\w-]+", text, re.ASCII):
        raise ToolError(f'"{one_line(text, 60)}" is not a Feishu id, which has only letters, digits, "_" and "-".')
    return text


def _text_message(text: str) -> dict[str, str]:
    return {"msg_type": "text", "content": json.dumps({"text": text}, ensure_ascii=False)}


def feishu_tools() -> list[Tool]:
    app_id, secret, base_url = (os.environ.get(name, "").strip() for name in VARIABLES)
    if not (app_id and secret):
        return []
    client = _Client(app_id, secret, base_url or "https://open.feishu.cn/open-apis")

    async def feishu_doc_read_raw(document_id: str) -> str:
        """Read a Feishu document's text. For a wiki page, get its obj_token first."""
        return str(
            (await client.call("GET", f"/docx/v1/documents/{_identifier(document_id)}/raw_content")).get("content", "")
        )

    async def feishu_drive_meta(token: str, doc_type: DocumentType = "docx") -> Any:
        """Get a Feishu file's title, owner, times and link."""
        body = {"request_docs": [{"doc_token": _identifier(token), "doc_type": doc_type}], "with_url": True}
        data = await client.call("POST", "/drive/v1/metas/batch_query", json=body)
        if not data.get("metas"):
            raise ToolError(
                f"Feishu found no such {doc_type} ({data.get('failed_list')}). Check the token and doc_type."
            )
        return data["metas"][0]

    async def feishu_wiki_get_node(token: str) -> Any:
        """Get a Feishu wiki node, with the obj_token and obj_type of its document."""
        return (await client.call("GET", "/wiki/v2/spaces/get_node", params={"token": _identifier(token)})).get("node")

    async def feishu_chat_send(chat_id: str, text: str) -> str:
        """Send text to a Feishu chat (oc_...) or person (ou_...)."""
        body = {"receive_id": _identifier(chat_id), "uuid": str(uuid.uuid4()), **_text_message(text)}
        kind = "open_id" if body["receive_id"].startswith("ou_") else "chat_id"
        data = await client.call("POST", "/im/v1/messages", params={"receive_id_type": kind}, json=body)
        return f"Sent, with message_id {data.get('message_id')}."

    async def feishu_chat_edit(message_id: str, text: str) -> str:
        """Replace the text of a Feishu message that this app sent."""
        await client.call("PUT", f"/im/v1/messages/{_identifier(message_id)}", json=_text_message(text))
        return "Edited."

    read = Policy("safe", "feishu", 4, timeout=300, run_in="loop", only_reads=True)
    write = Policy(timeout=300, run_in="loop", needs_approval=always, reveals_data=False)
    reads = [Tool(item, item.__name__, read) for item in (feishu_doc_read_raw, feishu_drive_meta, feishu_wiki_get_node)]
    return [*reads, *(Tool(item, item.__name__, write) for item in (feishu_chat_send, feishu_chat_edit))]
