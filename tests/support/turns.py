"""Short ways to run scripted turns through the public API."""

import asyncio

from squilla_nb import Agent, AgentConfig
from squilla_nb.testing import ScriptedModel

from . import until


def scripted(replies, tools=(), *, hooks=(), approve="all", **config):
    return Agent(ScriptedModel(replies), tools=tools, approve=approve, hooks=hooks, config=AgentConfig(**config))


def served(server, tools=(), *, hooks=(), approve="all", **config):
    options = {"tools": tools, "approve": approve, "hooks": hooks, "config": AgentConfig(**config)}
    return Agent("openai-chat:m", base_url=server.url, **options)


def calls_of(calls, tools, **options):
    """The ended calls of one reply."""
    return scripted([list(calls), "done"], tools, **options).run_sync("go").calls


def statuses(turn):
    return [call.status for call in turn.calls]


def of(kind, events):
    return [event for event in events if isinstance(event, kind)]


class Gates:
    """Holds each call until the test lets it go."""

    def __init__(self):
        self.running, self.started, self.opened = set(), [], set()

    async def hold(self, name):
        self.started.append(name)
        self.running.add(name)
        try:
            await until(lambda: name in self.opened or "*" in self.opened)
        finally:
            self.running.remove(name)
        return name

    async def expect(self, *names):
        """Exactly these are running, and nothing else starts though it has every chance."""
        await until(lambda: self.running == set(names))
        for _ in range(50):
            await asyncio.sleep(0)
        assert self.running == set(names)

    def open(self, *names):
        self.opened.update(names)
