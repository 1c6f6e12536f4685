"""OpenAI's Batch API, for Responses."""

from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ...text import one_line
from ...types.errors import ModelError
from .. import wire
from .service import BatchService, Outcome, Status, checked_id

_ENDPOINT = "/v1/responses"
_NAME = "squilla_job"
_ENDS = {"completed": "", "failed": "failed", "expired": "expired", "cancelled": "was cancelled"}


class OpenAIBatches(BatchService):
    max_requests = 50_000
    max_bytes = 100_000_000

    def _root(self, path: str) -> str:
        return path.removesuffix("/responses")

    def entry(self, id: str, body: dict[str, Any]) -> bytes:
        return wire.dumps({"custom_id": id, "method": "POST", "url": _ENDPOINT, "body": body})

    async def submit(self, token: str, entries: Sequence[bytes]) -> str:
        upload = {"file": (f"{token}.jsonl", b"\n".join([*entries, b""]), "application/jsonl")}
        file = await self._json("POST", "/files", data={"purpose": "batch"}, files=upload)
        fields = {
            "input_file_id": file.get("id"),
            "endpoint": _ENDPOINT,
            "completion_window": "24h",
            "metadata": {_NAME: token},
        }
        return checked_id((await self._json("POST", "/batches", json=fields)).get("id"))

    async def find(self, token: str, count: int, submitted: float) -> str | None:
        page = {"limit": "100"}
        while True:
            listed = await self._json("GET", "/batches", params=page)
            jobs = listed.get("data") or []
            for job in jobs:
                if (job.get("metadata") or {}).get(_NAME) == token:
                    return checked_id(job.get("id"))
            if not (jobs and listed.get("has_more")) or jobs[-1]["created_at"] < submitted - 86_400:
                return None
            page["after"] = jobs[-1]["id"]

    async def status(self, id: str) -> Status:
        job = await self._json("GET", f"/batches/{checked_id(id)}")
        counts = job.get("request_counts") or {}
        done = counts.get("completed", 0) + counts.get("failed", 0)
        causes = [error.get("message") or "" for error in (job.get("errors") or {}).get("data") or ()]
        cause = f": {one_line(causes[0], 300).rstrip('.')}" if causes else ""
        ending = _ENDS.get(str(job.get("status")))
        return Status(done, ending is not None, f"The batch {ending}{cause}." if ending else "", job)

    async def outcomes(self, status: Status) -> AsyncGenerator[tuple[str, Outcome], None]:
        for file in filter(None, [status.job.get("output_file_id"), status.job.get("error_file_id")]):
            async for line in self._lines(f"/files/{checked_id(file)}/content"):
                yield line["custom_id"], self._outcome(line)

    def _outcome(self, line: dict[str, Any]) -> Outcome:
        response = line.get("response")
        if not response:
            cause = one_line(str((line.get("error") or {}).get("message")), 300).rstrip(".")
            return ModelError(f"The batch gave no reply to this item: {cause}.")
        body = response.get("body") or {}
        if response.get("status_code") != 200:
            return self._fault(response.get("status_code") or 500, body)
        if body.get("status") not in ("completed", "incomplete"):
            return self._fault(500, body.get("error"))
        return [{"type": f"response.{body['status']}", "response": body}]

    async def cancel(self, id: str) -> None:
        await self._json("POST", f"/batches/{checked_id(id)}/cancel")
