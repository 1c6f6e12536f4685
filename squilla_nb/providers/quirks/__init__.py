"""Repairs small models' mistakes, and works around servers that support only part of their protocol."""

import abc
import contextlib
import dataclasses
import functools
from collections.abc import AsyncIterator

from ...types.model import Ask, Connection, Model, Notifier
from .profile import Profile


class ServedModel(Model):
    """A model behind a server. Its requests are adapted to that server, and its replies are repaired."""

    profile: Profile

    @property
    def writes_code_blocks(self) -> bool:
        return self.profile.has_calls_as_text

    @abc.abstractmethod
    def connect_unmended(self, notifier: Notifier) -> contextlib.AbstractAsyncContextManager[Connection]:
        """Connect without adapting requests or repairing replies."""

    @contextlib.asynccontextmanager
    async def connect(self, notifier: Notifier) -> AsyncIterator[Connection]:
        from . import code_blocks, effort, replies, requests, tools  # imported late, as they bring httpx into %load_ext

        async with self.connect_unmended(notifier) as connection:
            ask: Ask = connection.reply
            for wrapper in (effort.map_effort, tools.expressible, requests.fit_request):  # from the inside out
                ask = functools.partial(wrapper, self.profile, notifier, ask)
            for reader in (replies.repair_replies, code_blocks.with_block_as_call):
                ask = functools.partial(reader, self.profile, ask)
            yield dataclasses.replace(connection, reply=ask)
