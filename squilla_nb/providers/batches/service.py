"""What every batch service does, and the HTTP that they share."""

import abc
import contextlib
import json
import re
import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import IO, Any

import httpx

from ...types.errors import ModelError
from .. import faults, http, wire

MAX_DOWNLOAD = 2_000_000_000  # bytes of one job's results
_MAX_JSON = 300_000_000  # bytes of one answer that is read whole
_TIMEOUT = httpx.Timeout(300, connect=http.CONNECT_TIMEOUT)

Outcome = Sequence[dict[str, Any]] | ModelError  # a reply as the events of a stream, or why there is none


@dataclass(frozen=True)
class Status:
    """How far a job is. `failure` says why it has no result for some of its requests."""

    done: int
    is_over: bool
    failure: str = ""
    job: dict[str, Any] = field(default_factory=dict, repr=False)  # as the service describes it


class BatchService(abc.ABC):
    """One provider's batches. Each method raises ModelError."""

    max_requests: int  # in one job
    max_bytes: int

    def __init__(self, target: wire.Target) -> None:
        self._target = target

    @abc.abstractmethod
    def entry(self, id: str, body: dict[str, Any]) -> bytes:
        """Return one request as a job holds it."""

    @abc.abstractmethod
    async def submit(self, token: str, entries: Sequence[bytes]) -> str:
        """Start a job, and return its id. `token` names it, where the service takes a name."""

    @abc.abstractmethod
    async def find(self, token: str, count: int, submitted: float) -> str | None:
        """Return the id of a job whose submission was never confirmed, or None if the service didn't get it."""

    @abc.abstractmethod
    async def status(self, id: str) -> Status: ...

    @abc.abstractmethod
    def outcomes(self, status: Status) -> AsyncGenerator[tuple[str, Outcome], None]:
        """Yield each request's id and outcome, for a job that is over."""

    @abc.abstractmethod
    async def cancel(self, id: str) -> None: ...

    @abc.abstractmethod
    def _root(self, path: str) -> str:
        """Return the API's own path, such as /v1, from that of an ordinary request."""

    def _fault(self, status: int, error: Any) -> ModelError:
        return self._target.endpoint.fault(status, faults.error_in(error or {}), {})

    async def _json(self, method: str, path: str, **options: Any) -> dict[str, Any]:
        with tempfile.SpooledTemporaryFile(_MAX_JSON) as file:
            await self._request(method, path, file, _MAX_JSON, **options)
            try:
                answer = json.loads(file.read() or b"{}")
            except ValueError:
                answer = None
        if not isinstance(answer, dict):
            raise self._target.broken("it was not a JSON object")
        return answer

    async def _lines(self, path: str) -> AsyncIterator[dict[str, Any]]:
        """Yield the objects of a JSON Lines file. It is fetched whole first, as reading them may take minutes."""
        with tempfile.TemporaryFile() as file:
            await self._request("GET", path, file, MAX_DOWNLOAD)
            for line in filter(bytes.strip, file):
                try:
                    yield json.loads(line)
                except ValueError:
                    raise self._target.broken("a result was not JSON") from None

    async def _request(
        self, method: str, path: str, into: IO[bytes], limit: int, params: Any = None, **options: Any
    ) -> None:
        """Make one request, and leave its answer in a file, at the start."""
        target = self._target
        endpoint = await target.sign(b"") if target.sign else target.endpoint
        ordinary = endpoint.parsed_url.copy_remove_param("alt")
        url = ordinary.copy_with(path=self._root(ordinary.path) + path).copy_merge_params(params or {})
        headers = {**({"content-type": "application/json"} if "content" in options else {}), **endpoint.headers}
        with _as_model_error(endpoint):
            async with target.client.stream(method, url, headers=headers, timeout=_TIMEOUT, **options) as response:
                async for chunk in response.aiter_bytes():
                    into.write(chunk)
                    if into.tell() > limit:
                        raise ModelError(f"The batch service sent over {limit // 10**6:,} MB. Use smaller batches.")
        into.seek(0)
        if not response.is_success:
            raise endpoint.fault(response.status_code, faults.read_error(into.read(64_000)), response.headers)


def checked_id(id: object) -> str:
    """Return an id that is safe in an address. It may come from someone else's notebook."""
    if not (isinstance(id, str) and re.fullmatch(r"[\w-]{1,200}", id, re.ASCII)):
        raise ModelError(f"{id!r:.60} is not the id of a batch or its file.", status=404)
    return id


@contextlib.contextmanager
def _as_model_error(endpoint: http.Endpoint) -> Iterator[None]:
    try:
        yield
    except httpx.HTTPError as error:
        raise http.broken(endpoint, http.cause_of(error)) from None
    except OSError as error:
        raise ModelError(f"The batch's results can't be stored ({error.strerror}). Free some disk space.") from None
