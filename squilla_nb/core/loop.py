"""The loop: request, run the calls, commit, repeat."""

import asyncio
from typing import TYPE_CHECKING

from .model import Link, Reply, Request
from .request import RequestRun
from .scheduler import Batch
from .steps import Round

if TYPE_CHECKING:
    from .turn import TurnRun


async def run_rounds(turn: "TurnRun", link: Link) -> None:
    while not turn.ended and turn.messages[-1].role != "assistant":
        messages = [*turn.earlier, *turn.messages]
        request = Request(turn.setup.system, messages, turn.tools, turn.may_call, turn.setup.answer_schema)
        reply = turn.with_unique_ids(await RequestRun(turn, link).send(request))
        await asyncio.sleep(0)  # whoever iterates the events may stop or steer on seeing the reply
        calls = await Batch(turn, reply.calls, request.tools).run(_refusal(request, reply))
        turn.commit(reply, calls)
        await asyncio.sleep(0)
        turn.scope.check()
        for step in turn.setup.steps:
            if not turn.ended:
                step(turn, Round(reply, calls))


def _refusal(request: Request, reply: Reply) -> str | None:
    if reply.truncated:
        return f"Not run: your reply was cut off ({reply.stop_reason}). Send it again in smaller parts."
    return None if request.may_call else "Not run: no tool was allowed in this reply."
