"""The loop: request, run the calls, commit, repeat."""

import asyncio
import dataclasses

from ..types.errors import SquillaError
from ..types.model import Connection, Reply, Request
from ..types.window import smallest
from .interfaces import EndOfTurn, Round
from .open_batch import OpenBatch
from .request import RequestRun
from .scheduler import Batch
from .setup import Setup
from .turn_messages import TurnMessages


async def converse(turn: TurnMessages, setup: Setup) -> None:
    """Connect to the model, run the loop, and conclude."""
    context = turn.context
    async with context.connected(setup.model, setup.connection) as connection:
        turn.label = connection.label
        if not setup.model.is_outside_agent:  # which looks after its own window
            context.window = smallest(context.config.context_window or connection.window, setup.model.window)
        for opener in setup.openers:
            opener(turn)
        await _run_rounds(turn, setup, connection)
    turn.value = turn.text
    for conclude in setup.conclusions:
        await conclude(turn)


async def _run_rounds(turn: TurnMessages, setup: Setup, connection: Connection) -> None:
    context, earlier = turn.context, [message for seen in turn.seen for message in seen.messages]
    while not turn.ended and turn.messages[-1].role != "assistant":
        messages = [*earlier, *turn.messages]
        request = Request(
            setup.system, messages, setup.tools(), turn.may_call, setup.answer_schema, effort=setup.effort
        )
        try:
            reply = await RequestRun(context, setup.model, connection).send(request, setup.request_wrappers)
        except EndOfTurn as end:
            if not turn.rounds:
                raise SquillaError(str(end)) from None
            turn.cut_short = str(end)
            return
        reply = context.tree.with_unique_ids(reply)
        await asyncio.sleep(0)  # whoever iterates the events may stop or steer on seeing the reply
        if connection.calls and reply.calls:
            batch = OpenBatch(context, setup, request.tools, connection.calls)
            calls = await batch.run(_refusal(request, reply))
            reply = dataclasses.replace(reply, calls=batch.requests)
        else:
            calls = await Batch(context, setup, reply.calls, request.tools).run(_refusal(request, reply))
        turn.commit(reply, calls)
        await asyncio.sleep(0)
        context.scope.check()
        for step in setup.steps:
            if not turn.ended:
                step(turn, Round(reply, calls, request.tools))


def _refusal(request: Request, reply: Reply) -> str | None:
    """Return why none of the reply's calls may run, if that is so."""
    if reply.truncated:
        return f"Not run: your reply was cut off ({reply.stop_reason}). Send it again in smaller parts."
    return None if request.may_call else "Not run: no tool was allowed in this reply."
