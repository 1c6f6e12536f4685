"""Intercepts an object's method, such as a stream's write(), during `with` blocks that may begin and end in any order.

All blocks share one wrapper. Other code wraps and restores the same methods, as IPython does around each cell,
so ours is put back on top whenever a block begins or ends. A wrapper that was replaced only passes calls on,
unless that code restores it to the top.
"""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any

Listener = tuple[Callable[..., object], Callable[[], object]]

_live: dict[tuple[int, str], "_Wrapper"] = {}
_lock = threading.RLock()  # reentrant, as the garbage collector may end a block while this is held


class _Wrapper:
    def __init__(self, owner: object, method: str) -> None:
        original = getattr(owner, method)
        self.shadowed = vars(owner).get(method)
        self.listeners: dict[Listener, int] = {}  # each one's number of open blocks; replaced, never mutated

        def stand_in() -> dict[Listener, int]:
            """Return the listeners of the newest wrapper, if this one has been put back in its place."""
            newest = _live.get((id(owner), method))
            return newest.listeners if newest and vars(owner).get(method) is self.function else {}

        def call(*args: Any, **kwargs: Any) -> Any:
            for take, find_output in self.listeners or stand_in():
                if (output := find_output()) is not None and take(output, *args, **kwargs):
                    return None
            return original(*args, **kwargs)

        def write(string: str) -> Any:  # a plain signature is much quicker, and a loop may print a million times
            for take, find_output in self.listeners or stand_in():
                if (output := find_output()) is not None and take(output, string):
                    return len(string)
            return original(string)

        self.function: Any = write if method == "write" else call
        functools.update_wrapper(self.function, original, updated=())
        vars(self.function)["squilla_wrapper"] = self


def _wrapper_in(attribute: object) -> _Wrapper | None:
    found = getattr(attribute, "squilla_wrapper", None)
    return found if isinstance(found, _Wrapper) and found.function is attribute else None


def _count(owner: object, method: str, listener: Listener, change: int) -> None:
    key, attributes = (id(owner), method), vars(owner)
    with _lock:
        earlier = _live.get(key)
        counts = dict(earlier.listeners if earlier else {})
        counts = counts if listener in counts else {listener: 0, **counts}  # the newest hears first
        counts[listener] += change
        listeners = {item: count for item, count in counts.items() if count > 0}
        if listeners and earlier is not None and attributes.get(method) is earlier.function:
            earlier.listeners = listeners
            return
        while top := _wrapper_in(attributes.get(method)):
            if top.shadowed is None:
                del attributes[method]
            else:
                attributes[method] = top.shadowed
        if earlier:
            earlier.listeners = {}
            _live.pop(key, None)
        if listeners:
            _live[key] = wrapper = _Wrapper(owner, method)
            wrapper.listeners, attributes[method] = listeners, wrapper.function


@contextlib.contextmanager
def intercepted(
    owner: object, method: str, take: Callable[..., object], find_output: Callable[[], object]
) -> Iterator[None]:
    """Pass the method's calls to `take` whenever `find_output` returns an output. Identical blocks may overlap."""
    if not hasattr(owner, "__dict__") or not hasattr(owner, method):
        yield
        return
    _count(owner, method, (take, find_output), 1)
    try:
        yield
    finally:
        _count(owner, method, (take, find_output), -1)
