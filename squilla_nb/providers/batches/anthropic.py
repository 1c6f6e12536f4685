"""Anthropic's Message Batches."""

import datetime
from collections.abc import AsyncGenerator, Sequence
from typing import Any

from ...types.errors import ModelError
from .. import wire
from .service import BatchService, Outcome, Status, checked_id

_PATH = "/messages/batches"
_STATUSES = {"invalid_request_error": 400, "request_too_large": 413, "billing_error": 402, "rate_limit_error": 429}
_EARLIEST, _LATEST = -120, 1_800  # seconds from our submission to a job's creation, allowing for clocks and uploads


class AnthropicBatches(BatchService):
    max_requests = 100_000
    max_bytes = 100_000_000

    def _root(self, path: str) -> str:
        return path.removesuffix("/messages")

    def entry(self, id: str, body: dict[str, Any]) -> bytes:
        body.pop("cache_control", None)  # no later request of this conversation would read it
        return wire.dumps({"custom_id": id, "params": body})

    async def submit(self, token: str, entries: Sequence[bytes]) -> str:
        job = await self._json("POST", _PATH, content=b'{"requests":[%s]}' % b",".join(entries))
        return checked_id(job.get("id"))

    async def find(self, token: str, count: int, submitted: float) -> str | None:
        """Its jobs have no names, so this goes by their size and time. Results are still matched by our own ids."""
        listed = await self._json("GET", _PATH, params={"limit": 1_000})
        delays = {
            job["id"]: datetime.datetime.fromisoformat(job["created_at"]).timestamp() - submitted
            for job in listed.get("data") or ()
            if sum(job["request_counts"].values()) == count
        }
        fitting = [id for id, delay in delays.items() if _EARLIEST <= delay <= _LATEST]
        return min(fitting, key=lambda id: abs(delays[id]), default=None)

    async def status(self, id: str) -> Status:
        job = await self._json("GET", f"{_PATH}/{checked_id(id)}")
        done = sum(count for state, count in (job.get("request_counts") or {}).items() if state != "processing")
        if job.get("archived_at"):
            return Status(done, True, "The batch's results are no longer kept.")
        return Status(done, job.get("processing_status") == "ended", job=job)

    async def outcomes(self, status: Status) -> AsyncGenerator[tuple[str, Outcome], None]:
        if status.job:
            # Its results_url is not followed, so that the key goes to no other address.
            async for line in self._lines(f"{_PATH}/{checked_id(status.job.get('id'))}/results"):
                yield line["custom_id"], self._outcome(line["result"])

    def _outcome(self, result: dict[str, Any]) -> Outcome:
        if result["type"] == "errored":
            error = result["error"].get("error") or result["error"]
            return self._fault(_STATUSES.get(error.get("type"), 500), error)
        if result["type"] != "succeeded":
            return ModelError(
                f"The batch {'expired' if result['type'] == 'expired' else 'was cancelled'} before this item."
            )
        message = result["message"]
        blocks = enumerate(message["content"])
        return [
            {"type": "message_start", "message": message},
            *({"type": "content_block_start", "index": index, "content_block": block} for index, block in blocks),
            {"type": "message_delta", "delta": message},
            {"type": "message_stop"},
        ]

    async def cancel(self, id: str) -> None:
        await self._json("POST", f"{_PATH}/{checked_id(id)}/cancel")
