"""The part of the evaluation that runs in the kernel: it clears the table, and reports what was said."""

import asyncio
import contextlib
import json
import re

from IPython import get_ipython

from squilla_nb.features.typed_answers import TypedAnswer

from .bare import BareLoop


def _session():
    return get_ipython().magics_manager.registry["AgentMagics"].session


def start_afresh(max_rounds):
    """Forget every variable, cell and turn. The embedded model's server stays, and with it its cache."""
    shell = get_ipython()
    shell.extension_manager.unload_extension("squilla_nb")
    shell.magics_manager.registry.pop("AgentMagics", None)
    shell.reset(new_session=True)
    shell.config.Squilla.max_iterations = max_rounds


def _report(messages, usage, answer, value):
    said = [
        {"role": message.role, "text": message.text}
        | ({"calls": [{"name": c.name, "arguments": c.arguments} for c in message.calls]} if message.calls else {})
        for message in messages
    ]
    tokens = {"input": usage.input_tokens, "cached": usage.cache_read_tokens, "output": usage.output_tokens}
    print(json.dumps({"answer": answer, "value": value, "tokens": tokens, "messages": said}))


def report_agent(entry):
    """Print the conversation. Its last answer counts only if all the prompts were answered."""
    conversation = _session().dialogue.conversation
    last = conversation.turns[-1] if len(conversation.turns) == entry else None
    answered = last is not None and last.status in ("ok", "cut_short")
    _report(
        conversation.messages(), conversation.usage, last.text if answered else "", last.value if answered else None
    )


async def run_bare(prompts, answer_type, max_rounds, deadline):
    """Ask through the bare loop, and print the conversation."""
    loop = BareLoop(_session().models.get(), get_ipython().user_ns, max_rounds)
    instruction = f"\n\n{TypedAnswer(eval(answer_type)).instruction}" if answer_type else ""
    for prompt in prompts:
        try:
            answer = await asyncio.wait_for(loop.ask(prompt + instruction), deadline)
        except TimeoutError:
            answer = ""
    value = None
    with contextlib.suppress(ValueError):
        value = json.loads(re.sub(r"```\w*", "", answer))
    _report(loop.messages, loop.usage, answer, value)
