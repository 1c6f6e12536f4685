"""Downloads files from Hugging Face, with a size notice, progress, resuming and a checksum."""

import asyncio
import contextlib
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
from .. import http

_TIMEOUT = httpx.Timeout(120, connect=http.CONNECT_TIMEOUT)


class Unavailable(ModelError):
    def __init__(self, file: "File", cause: str) -> None:
        super().__init__(f"{file.repo}/{file.name} was not downloaded: {cause}. Try again, or choose another model.")
        self.cause = cause


def cache_folder() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(os.environ.get("SQUILLA_CACHE_DIR") or Path(base, "squilla_nb")).expanduser()


@dataclass(frozen=True)
class File:
    repo: str
    name: str

    @property
    def url(self) -> str:
        hub = os.environ.get("HF_ENDPOINT") or "https://huggingface.co"
        return f"{hub.rstrip('/')}/{quote(self.repo)}/resolve/main/{quote(self.name)}"

    @property
    def path(self) -> Path:
        return cache_folder() / "models" / self.repo / self.name


def size_in_words(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{max(1, round(size / 1e6))} MB"


async def ask_first(name: str, offer: str, notifier: Notifier) -> None:
    """Ask whether to download, or state the offer if nobody can be asked.

    Declining raises an error that is not Unavailable, so no other model is fetched instead.
    """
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


async def fetch(file: File, notifier: Notifier, *, announce: bool = True) -> Path:
    """Return the file's path in the cache, downloading it first if it is not there.

    With `announce`, the user is told its size and asked first.
    """
    if file.path.exists():
        return file.path
    if os.environ.get("HF_HUB_OFFLINE", "").lower() in ("1", "true", "yes", "on"):
        raise Unavailable(file, "HF_HUB_OFFLINE is set")
    async with making(file.path, notifier):
        if not file.path.exists():
            try:
                async with http.client_for(file.url, timeout=_TIMEOUT, follow_redirects=True) as client:
                    await _download(client, file, notifier, announce)
            except httpx.HTTPStatusError as error:
                raise Unavailable(file, f"{http.host_of(file.url)} answered {error.response.status_code}") from None
            except httpx.HTTPError as error:
                raise Unavailable(file, f"{http.host_of(file.url)} gave a {type(error).__name__}") from None
            except OSError as error:
                raise Unavailable(file, f"{error.strerror} in {cache_folder()}") from None
    return file.path


async def _download(client: httpx.AsyncClient, file: File, notifier: Notifier, announce: bool) -> None:
    plain = {"Accept-Encoding": "identity"}
    head = (await client.head(file.url, headers=plain)).raise_for_status()
    size = int(head.headers.get("content-length", 0))
    # A large file's SHA-256 is on the hub's own redirect; the ETag of the store behind it is something else.
    first = (head.history or [head])[0].headers
    tag = re.sub(r"^W/|\W", "", first.get("x-linked-etag") or first.get("etag", ""))
    partial = file.path.with_name(f"{file.path.name}.{tag[:16]}.part")
    have = partial.stat().st_size if tag and partial.exists() and partial.stat().st_size < size else 0

    if shutil.disk_usage(partial.parent).free < size - have:
        raise Unavailable(file, f"it needs {size_in_words(size)}, and {cache_folder()} has less room")
    offer = f"{file.repo}/{file.name} is a download of {size_in_words(size)}, kept in {cache_folder()}."
    if announce:
        await ask_first(file.name, offer, notifier)

    digest, next_report = hashlib.sha256(), 0.0
    async with client.stream(
        "GET", file.url, headers=plain | ({"Range": f"bytes={have}-"} if have else {})
    ) as response:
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
