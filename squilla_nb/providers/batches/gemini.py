"""Google's batchGenerateContent, with the requests inline."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ...text import one_line
from .. import wire
from .service import BatchService, Outcome, Status, checked_id

_ENDS = {"SUCCEEDED": "", "FAILED": "failed", "CANCELLED": "was cancelled", "EXPIRED": "expired"}
_STATUSES = {3: 400, 7: 403, 8: 429, 9: 400, 16: 401}  # by gRPC's code


class GeminiBatches(BatchService):
    max_requests = 20_000  # their replies come in one JSON object
    max_bytes = 18_000_000

    def _root(self, path: str) -> str:
        return path.rpartition("/models/")[0]

    @property
    def _model(self) -> str:
        return f"models/{self._target.model.removeprefix('models/')}"

    def entry(self, id: str, body: dict[str, Any]) -> bytes:
        return wire.dumps({"request": body, "metadata": {"key": id}})

    async def submit(self, token: str, entries: Sequence[bytes]) -> str:
        form = b'{"batch":{"displayName":%s,"inputConfig":{"requests":{"requests":[%s]}}}}'
        content = form % (wire.dumps(_name(token)), b",".join(entries))
        return _id_of(await self._json("POST", f"/{self._model}:batchGenerateContent", content=content))

    async def find(self, token: str, count: int, submitted: float) -> str | None:
        page = {"pageSize": "100"}
        while True:
            listed = await self._json("GET", "/batches", params=page)
            for job in listed.get("operations") or ():
                if (job.get("metadata") or {}).get("displayName") == _name(token):
                    return _id_of(job)
            if not listed.get("nextPageToken"):
                return None
            page["pageToken"] = listed["nextPageToken"]

    async def status(self, id: str) -> Status:
        job = await self._json("GET", f"/batches/{checked_id(id)}")
        about = job.get("metadata") or {}
        counts = about.get("batchStats") or {}
        done = int(counts.get("successfulRequestCount", 0)) + int(counts.get("failedRequestCount", 0))
        ending = _ENDS.get(str(about.get("state")).rpartition("_")[2])
        message = (job.get("error") or {}).get("message")
        cause = f": {one_line(message, 300).rstrip('.')}" if message else ""
        return Status(done, ending is not None, f"The batch {ending}{cause}." if ending else "", job)

    async def outcomes(self, status: Status) -> AsyncGenerator[tuple[str, Outcome], None]:
        output = status.job["metadata"].get("output") or status.job.get("response") or {}
        for result in (output.get("inlinedResponses") or {}).get("inlinedResponses") or ():
            if error := result.get("error"):
                yield result["metadata"]["key"], self._fault(_STATUSES.get(error.get("code"), 500), error)
            else:
                yield result["metadata"]["key"], [result["response"]]

    async def cancel(self, id: str) -> None:
        await self._json("POST", f"/batches/{checked_id(id)}:cancel")


def _name(token: str) -> str:
    return f"squilla-{token}"


def _id_of(job: dict[str, Any]) -> str:
    return checked_id(str(job.get("name") or "").removeprefix("batches/"))
