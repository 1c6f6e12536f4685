"""web_fetch and http_request. What they need is imported on first use, since most turns use neither."""

import contextlib
import functools
import io
import json
import mimetypes
import re
import secrets
import tempfile
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any
from urllib.parse import unquote

from ...runtime.activity import repeating
from ...runtime.context import own_call
from ...runtime.executors.job import Job
from ...runtime.executors.process import run_in_process
from ...runtime.executors.thread import off_loop
from ...runtime.scopes import Scope, Stop
from ...text import clip, paragraphs
from ...types import images
from ...types.errors import ToolError
from ...types.messages import CallStatus, FileWrite, Result
from ...types.tool import Arguments, Policy, Preview, Tool, always
from ..files.workspace import Workspace, fingerprint
from ..files.writing import write_atomically
from .given import Given

if TYPE_CHECKING:
    from .downloads import Download, Downloader

FETCH_LIMIT, FETCH_SECONDS = 20_000_000, 60  # bytes, after decompression
REQUEST_LIMIT, REQUEST_SECONDS = 200_000_000, 300
MAX_INLINE = 20_000  # bytes of a reply that the model gets instead of a file
_SHOWN_HEADERS = re.compile(
    r"content-(type|length|range)|etag|last-modified|link|location|retry-after|(x-)?ratelimit.*"
)


def page_tools(workspace: Workspace) -> list[Tool]:
    given = Given()
    approved = Given()  # the addresses that the model made up, and that the user has seen

    @functools.cache
    def downloader() -> "Downloader":
        from .downloads import Downloader

        return Downloader()

    def host(arguments: Arguments) -> str:
        from .downloads import host_of

        return host_of(arguments["url"])

    def needs_approval(arguments: Arguments) -> bool:
        url = arguments["url"]
        is_known = given.has_address(url) or approved.has_address(url)
        return host(arguments) not in downloader().approved or not is_known

    def on_approved(arguments: Arguments) -> None:
        downloader().approved.add(host(arguments))
        approved.add_address(arguments["url"])

    def preview(arguments: Arguments) -> Preview:
        url = arguments["url"]
        if given.has_address(url):
            return Preview(f"Read from {host(arguments)}, now and later:\n{url}")
        decoded = f"Decoded: {unquote(url)}" if unquote(url) != url else ""
        return Preview(
            paragraphs(f"The model wrote this address, and all of it goes to {host(arguments)}:", url, decoded)
        )

    async def web_fetch(url: str) -> Result:
        """Read a web page or PDF."""
        sink = io.BytesIO()
        is_given = given.has_address(url)
        got = await downloader().download(url, sink, limit=FETCH_LIMIT, seconds=FETCH_SECONDS, is_given=is_given)
        moved = "" if str(got.url) == url else f"[from {got.url}]"
        content = await _readable(got, sink.getvalue())
        if got.status >= 400:
            return Result(paragraphs(f"HTTP {got.status}.", moved, clip(content.text, 2_000)), "error")
        given.add_links_in(content.text)
        return Result(paragraphs(moved, content.text), images=content.images)

    async def http_request(
        url: str,
        method: str = "GET",
        headers: dict[str, str] | None = None,
        body: str | dict[str, Any] | list[Any] | None = None,
    ) -> Result:
        """Call an HTTP API. A large or binary reply is saved to a file."""
        if not re.fullmatch(r"[A-Za-z]{3,12}", method):
            raise ToolError("method must be a word such as GET or POST.")
        if isinstance(body, dict | list):
            body, headers = json.dumps(body), {"content-type": "application/json", **(headers or {})}
        folder = workspace.root / ".fetch"
        if folder.is_symlink():
            raise ToolError(".fetch is a link, so a reply would be saved somewhere else. Ask the user to remove it.")
        with tempfile.SpooledTemporaryFile(MAX_INLINE) as sink:
            got = await downloader().download(
                url,
                sink,
                limit=REQUEST_LIMIT,
                seconds=REQUEST_SECONDS,
                method=method.upper(),
                headers=headers,
                body=None if body is None else body.encode("utf-8", "replace"),
            )
            return await off_loop(lambda: _answer(workspace, folder, got, sink), own_call().scope)

    fetches = Policy(
        "safe",
        run_in="loop",
        only_reads=True,
        needs_approval=needs_approval,
        on_approved=on_approved,
        on_given_text=given.add_text,
        preview=preview,
    )
    requests = Policy(run_in="loop", needs_approval=always, preview=_whole_request)
    return [Tool(web_fetch, "web_fetch", fetches), Tool(http_request, "http_request", requests)]


def _whole_request(arguments: Arguments) -> Preview:
    from .downloads import parsed

    body = arguments.get("body")
    headers = [f"{name}: {value}" for name, value in (arguments.get("headers") or {}).items()]
    text = (
        [] if body is None else ["", body if isinstance(body, str) else json.dumps(body, ensure_ascii=False, indent=2)]
    )
    url = parsed(arguments["url"])
    return Preview(
        "\n".join([f"{arguments.get('method', 'GET').upper()} {url}", f"Host: {url.netloc.decode()}", *headers, *text])
    )


async def _readable(got: "Download", data: bytes) -> Result:
    from . import readable

    scope = own_call().scope
    if data.startswith(b"%PDF-"):
        job = Job(functools.partial(readable.pdf_text, data), Scope(scope))  # parsing a PDF may never end
        too_slow = Stop(f"The PDF took over {FETCH_SECONDS} s to read.")
        with repeating(FETCH_SECONDS, lambda: job.scope.stop(too_slow)), contextlib.closing(job.scope):
            await run_in_process(job)
        if job.stop is too_slow:
            raise ToolError(too_slow.message)
        return Result(job.result())

    def read() -> Result:
        if got.media_type.startswith("image/") and (image := images.for_model(data, got.media_type, str(got.url))):
            return Result(f"[An image of {got.size:,} bytes]", images=(image,))
        if (text := readable.decoded(data, got.charset)) is None:
            raise ToolError(
                f"That is {got.media_type or 'binary'} ({got.size:,} bytes), not text. Save it with http_request."
            )
        is_page = "html" in got.media_type or (
            not got.media_type and re.match(r"\s*<(!doctype )?html", text, re.IGNORECASE)
        )
        return Result(readable.page_text(text, str(got.url)) if is_page else text)

    return await off_loop(read, scope)


def _answer(workspace: Workspace, folder: Path, got: "Download", body: IO[bytes]) -> Result:
    from .readable import decoded

    head = [
        f"HTTP {got.status}",
        *(f"{name}: {value}" for name, value in got.headers.items() if _SHOWN_HEADERS.fullmatch(name)),
    ]
    status: CallStatus = "ok" if got.status < 400 else "error"
    body.seek(0)
    text = decoded(body.read(MAX_INLINE), got.charset)
    if text is not None and got.size <= MAX_INLINE:
        return Result("\n".join([*head, "", text]), status)

    name = Path(re.sub(r"[^\w.-]", "_", got.url.path.rpartition("/")[2], flags=re.ASCII)[-60:].strip(".") or "reply")
    suffix = name.suffix or mimetypes.guess_extension(got.media_type) or ""
    path = folder / f"{name.stem}-{secrets.token_hex(4)}{suffix}"
    body.seek(0)
    with workspace.plain_errors(path):
        folder.mkdir(exist_ok=True)
        write_atomically(path, body)
    saved = f"Saved to {workspace.name(path)} ({got.size:,} bytes)." + (f" It starts:\n{text[:1_000]}" if text else "")
    return Result("\n".join([*head, "", saved]), status, writes=(FileWrite(path, fingerprint(path)),))
