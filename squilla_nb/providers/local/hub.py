"""Downloads files from Hugging Face, with a size notice, progress, resuming and a checksum."""

import asyncio
import contextlib
import dataclasses
import hashlib
import os
import re
import shutil
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import httpx

from ...types.errors import ModelError
from ...types.model import Notifier
from .. import http, keys, trust

_TIMEOUT = httpx.Timeout(120, connect=http.CONNECT_TIMEOUT)


class Unavailable(ModelError):
    def __init__(self, file: "File", cause: str, advice: str = "Try again, or choose another model.") -> None:
        super().__init__(f"{file.repo}/{file.name} was not downloaded: {cause}. {advice}")


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("SQUILLA_CACHE_DIR") or Path(base, "squilla_nb")).expanduser()


@dataclass(frozen=True)
class File:
    repo: str
    name: str
    revision: str = "main"
    may_be_gated: bool = False  # so the user's token is sent. An expired one would fail even a public download

    def parts(self) -> list["File"]:
        """Return all the files of a model that is split, as in NAME-00001-of-00003.gguf, or else just this one."""
        if not (split := re.fullmatch(r"(.*)-\d{5}-of-(00\d{3})\.gguf", self.name)):
            return [self]
        names = (f"{split[1]}-{number:05}-of-{split[2]}.gguf" for number in range(1, int(split[2]) + 1))
        return [dataclasses.replace(self, name=name) for name in names] or [self]

    @property
    def url(self) -> str:
        hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        return f"{hub.rstrip('/')}/{quote(self.repo)}/resolve/{self.revision}/{quote(self.name)}"

    @property
    def path(self) -> Path:
        return cache_folder() / "models" / self.repo / self.name


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


async def ask_first(name: str, offer: str, notifier: Notifier) -> None:
    """Ask whether to download, or state the offer if nobody can be asked. Declining raises ModelError."""
    if (is_wanted := await notifier.confirm(f"{offer} Download it?")) is None:
        notifier.notice(offer)
    elif not is_wanted:
        raise ModelError(
            f'You declined the download of {name}. Run this again, or choose another model with "%squilla model NAME".'
        )


@contextlib.asynccontextmanager
async def making(path: Path, notifier: Notifier) -> AsyncIterator[None]:
    """Hold a file lock for the block, so that two kernels don't make the same file at once."""
    import filelock

    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock, told = filelock.FileLock(f"{path}.lock"), False
        while True:
            with contextlib.suppress(filelock.Timeout):
                lock.acquire(timeout=0)
                break
            if not told:
                notifier.notice(f"Waiting for another kernel, which is fetching {path.name}", 0)
                told = True
            await asyncio.sleep(0.2)
    except OSError as error:
        raise ModelError(f"Can't write to {path.parent} ({error.strerror}). Set SQUILLA_CACHE_DIR.") from None
    try:
        yield
    finally:
        lock.release()


def _token() -> str | None:
    """Return the user's token for Hugging Face, from where its own client looks."""
    cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    home = os.environ.get("HF_HOME") or Path(cache, "huggingface")
    saved = Path(os.environ.get("HF_TOKEN_PATH") or Path(home, "token")).expanduser()
    key = keys.checked(os.environ.get("HF_TOKEN"), "HF_TOKEN", "HF_TOKEN")
    if key is None and saved.is_file():
        key = keys.checked(saved.read_text("ascii", "replace"), "HF_TOKEN", str(saved))
    return key.value if key else None


@contextlib.asynccontextmanager
async def _connected(file: File, notifier: Notifier) -> AsyncIterator[httpx.AsyncClient]:
    """Yield a client for the file's hub, and turn what goes wrong in the block into Unavailable."""
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise Unavailable(file, "HF_HUB_OFFLINE is set")
    for settings in trust.in_dot_env([Path.cwd()], trust.from_environment(["HF_ENDPOINT"])):
        await trust.require(settings, notifier, "Take HF_ENDPOINT out of that file.")
    host = http.host_of(file.url)
    try:
        headers = {"Accept-Encoding": "identity"}
        if file.may_be_gated and (token := _token()):
            headers["Authorization"] = f"Bearer {token}"  # httpx drops it at a redirect to another host
        async with http.client_for(file.url, timeout=_TIMEOUT, follow_redirects=True, headers=headers) as client:
            yield client
    except httpx.HTTPStatusError as error:
        status = error.response.status_code
        if file.may_be_gated and status in (401, 403):
            advice = "Check its name. If it is gated or private, get access on its page, and set HF_TOKEN."
            raise Unavailable(file, f"{host} answered {status}", advice) from None
        raise Unavailable(file, f"{host} answered {status}") from None
    except httpx.HTTPError as error:
        if "CERTIFICATE_VERIFY_FAILED" in str(error):
            raise Unavailable(file, f"{host}'s certificate is not trusted", "Point SSL_CERT_FILE at its CA.") from None
        raise Unavailable(file, f"{host} gave a {type(error).__name__}") from None
    except OSError as error:
        raise Unavailable(file, f"{error.strerror} in {cache_folder()}") from None


async def size_of(file: File, notifier: Notifier) -> int:
    """Return the bytes that the hub says a file has."""
    async with _connected(file, notifier) as client:
        head = (await client.head(file.url)).raise_for_status()
        return int(head.headers.get("content-length", 0))


async def fetch(file: File, notifier: Notifier) -> Path:
    """Return the file's path in the cache, downloading it first if it is not there."""
    if not file.path.exists():
        async with _connected(file, notifier) as client, making(file.path, notifier):
            if not file.path.exists():
                await _download(client, file, notifier)
    return file.path


async def _download(client: httpx.AsyncClient, file: File, notifier: Notifier) -> None:
    head = (await client.head(file.url)).raise_for_status()
    size = int(head.headers.get("content-length", 0))
    # A large file's SHA-256 is on the hub's own redirect; the ETag of the store behind it is something else.
    first = (head.history or [head])[0].headers
    tag = re.sub(r"^W/|\W", "", first.get("x-linked-etag") or first.get("etag", ""))
    partial = file.path.with_name(f"{file.path.name}.{tag[:16]}.part")
    have = partial.stat().st_size if tag and partial.exists() and partial.stat().st_size < size else 0

    if shutil.disk_usage(partial.parent).free < size - have:
        raise Unavailable(file, f"it needs {size_in_words(size)}, and {cache_folder()} has less room")

    digest, next_report = hashlib.sha256(), 0.0
    async with client.stream("GET", file.url, headers={"Range": f"bytes={have}-"} if have else {}) as response:
        resumed = response.raise_for_status().status_code == 206
        with partial.open("r+b" if resumed else "w+b") as sink:
            while resumed and (block := sink.read(1 << 22)):
                digest.update(block)
                await asyncio.sleep(0)
            async for block in response.aiter_bytes():
                sink.write(block)
                digest.update(block)
                if size and time.monotonic() >= next_report:
                    next_report = time.monotonic() + 0.2
                    done = f"{size_in_words(sink.tell())} of {size_in_words(size)}"
                    notifier.notice(f"Downloading {file.name}: {done}", min(1, sink.tell() / size))
    if (size and partial.stat().st_size != size) or (len(tag) == 64 and digest.hexdigest() != tag):
        partial.unlink()
        raise Unavailable(file, "it arrived damaged")
    partial.replace(file.path)
