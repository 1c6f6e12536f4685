"""What takes a function's place, in its module and among the user's variables, while a call is observed."""

import functools
import sys
from collections.abc import Callable
from typing import Any


class StandIn:
    """Calls `before` and then the original. A module that keeps it can't tell it from that."""

    def __init__(self, original: Any, before: Callable[..., None]) -> None:
        functools.update_wrapper(self, original)
        self.original, self._before = original, before

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        self._before(*args, **kwargs)
        return self.original(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        is_method = instance is not None and hasattr(self.original, "__get__")
        return functools.partial(self, instance) if is_method else self

    def __eq__(self, other: object) -> bool:
        return bool(self.original == getattr(other, "original", other))

    def __hash__(self) -> int:
        return hash(self.original)

    def __reduce__(self) -> tuple[Any, ...]:
        return getattr, (sys.modules[self.original.__module__], self.original.__name__)
