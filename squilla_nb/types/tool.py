"""A tool: a function with the policy that it runs under."""

import functools
import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict, Unpack, overload

from . import portable_schema
from .config import check_count, check_seconds
from .errors import UsageError, suggest
from .messages import Image
from .schema import FunctionSignature, Signature

Concurrency = Literal["safe", "keyed", "mutex"]
Place = Literal["thread", "kernel", "process"]
Arguments = dict[str, Any]

_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


@dataclass(frozen=True)
class Preview:
    """All that a person must see to approve a call. `language` names a Pygments lexer."""

    text: str
    language: str = "text"
    images: tuple[Image, ...] = ()
    reason: str = ""  # why they are asked, where such a call may also need no approval


@dataclass(frozen=True)
class Policy:
    """How a tool's calls are ordered, approved and run."""

    concurrency: Concurrency = "mutex"
    group: str | None = None
    limit: int | None = None
    key: Callable[[Arguments], object] | None = None
    timeout: float | None = None
    run_in: Place | Literal["loop", "cluster"] | None = None  # "loop" keeps a built-in coroutine on the turn's own loop
    client: Any = None  # the Dask client, when run_in is "cluster"
    delegates: bool = False  # it starts or waits for other turns, so it must hold no lock or slot that they need
    needs_approval: Callable[[Arguments], bool] = lambda _: False
    preview: Callable[[Arguments], Preview] | None = None  # runs on a thread, and may raise ToolError
    guidance: str = ""  # joins the system prompt of each request that offers the tool, once for all tools that share it
    only_reads: bool = False
    sees_everything: bool = False  # though safe, it overlaps with no call that may write
    prepare: Callable[[], Awaitable[None]] | None = None  # just before approval; it may refuse or reroute the call
    code: Callable[[Arguments], str] | None = None  # the Python that a call runs in the user's namespace
    command: Callable[[Arguments], str] | None = None  # the line that a call gives to a shell
    prints_its_result: bool = False  # the model gets what it printed, as well as what it returned
    reveals_data: bool = True  # its result may hold the user's data
    secrets: tuple[str, ...] = field(default=(), repr=False)  # its own keys, to be masked
    on_approved: Callable[[Arguments], object] = lambda _: None
    on_given_text: Callable[[str], object] | None = None  # is told each text that no model wrote, such as a prompt
    replay: Literal["run", "recorded", "never"] = "recorded"  # "never" also shows nothing of the recorded result
    scratch: Callable[[Arguments], bool] = lambda _: False  # the call leaves nothing behind, and is never replayed
    workspace: Any = None  # a file tool's workspace; the call's "path" argument names the one file that it uses
    lists_files: bool = False
    finishes_anyway: bool = False  # a stop waits for it: it is short, and worse when left half done


def always(_: Arguments) -> bool:
    return True


@dataclass(frozen=True, eq=False)
class Tool:
    """A function that a model may call. It can still be called directly."""

    function: Callable[..., Any] = field(repr=False)
    name: str
    policy: Policy = field(default=Policy(), repr=False)
    described_as: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        vars(self).update(__wrapped__=self.function, __name__=self.name, __doc__=self.function.__doc__)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> "Tool":
        """Bind a decorated method to its object."""
        if instance is None or not inspect.isfunction(self.function):
            return self
        return Tool(self.function.__get__(instance, owner), self.name, self.policy, self.described_as)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tool, (self.function, self.name)  # in another process it is only ever called

    @property
    def concurrency(self) -> Concurrency:
        return self.policy.concurrency

    @property
    def description(self) -> str:
        return self.described_as or self.signature.description

    @property
    def schema(self) -> dict[str, Any]:
        return self.signature.schema

    @functools.cached_property
    def portable_schema(self) -> dict[str, Any]:
        """The schema as it is sent. Raises NotPortable."""
        return portable_schema.for_tool(self.schema)

    @property
    def plainest_schema(self) -> dict[str, Any]:
        """The schema as it is sent, or as it was declared if it has no such form."""
        try:
            return self.portable_schema
        except portable_schema.NotPortable:
            return self.schema

    @functools.cached_property
    def signature(self) -> Signature:
        return FunctionSignature(self.name, self.function)

    @functools.cached_property
    def is_async(self) -> bool:
        return is_async(self.function)

    def with_signature(self, signature: Signature) -> "Tool":
        vars(self)["signature"] = signature
        return self

    def key_of(self, arguments: Arguments) -> Hashable | None:
        """Return the call's concurrency key. If it has none or finding it fails, None makes a keyed call run alone."""
        try:
            key = self.policy.key(arguments) if self.policy.key else None
        except Exception:
            return None
        try:
            hash(key)
        except TypeError:
            return repr(sorted(key.items(), key=repr) if isinstance(key, dict) else key)
        return key


def is_async(function: Callable[..., Any]) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


class Options(TypedDict, total=False):
    name: str | None
    description: str | None
    concurrency: Concurrency | None
    group: str | None
    limit: int | None
    key: str | Callable[..., object] | None
    timeout: float | None
    approve: bool
    run_in: Any
    replay: Literal["run", "recorded"] | None


@overload
def tool(function: Callable[..., Any], /, **options: Unpack[Options]) -> Tool: ...
@overload
def tool(**options: Unpack[Options]) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None, /, **options: Unpack[Options]
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Declare a function as a tool. Its schema comes from its signature and docstring.

    Args:
        name: What the model calls it. By default, the function's name.
        description: What the model is told about it. By default, the docstring.
        concurrency: "safe" runs beside other calls. "mutex", the default, runs alone.
        group: Names the tools that share one `limit`.
        limit: How many of the group's calls may be in flight.
        key: An argument's name, or a function of the arguments. Calls with equal keys keep their order.
        timeout: Seconds after which a call is stopped.
        approve: Whether each call needs approval.
        run_in: "thread", "kernel", "process", or a Dask client.
        replay: Whether a replay runs it again ("run", the default) or not ("recorded", the default with approve).
    """
    for option in options.keys() - Options.__annotations__.keys():
        raise UsageError(f'tool() has no option "{option}".{suggest(option, Options.__annotations__)}')
    if function is None:
        return lambda function: tool(function, **options)
    if isinstance(function, Tool):
        if not options:
            return function
        raise UsageError(f"{function.name} is a tool already. Give the options where it is declared.")
    if not callable(function):
        raise UsageError(f"A tool must be a function, not {type(function).__name__}.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise UsageError(f"{function.__name__} is a generator. A tool must return its result; it may print progress.")

    name = options.get("name") or getattr(getattr(function, "func", function), "__name__", type(function).__name__)
    if not _PORTABLE_NAME.fullmatch(name):
        raise UsageError(
            f'Models can\'t call a tool named "{name}". Give it up to 64 ASCII letters, digits, "_" and "-", '
            'with tool(function, name="...").'
        )
    signature = FunctionSignature(name, function)
    return Tool(function, name, _policy(options, signature), options.get("description")).with_signature(signature)


def _policy(options: Options, signature: FunctionSignature) -> Policy:
    key, group, limit = options.get("key"), options.get("group"), options.get("limit")
    concurrency = options.get("concurrency") or ("mutex" if key is None else "keyed")
    if concurrency not in ("safe", "keyed", "mutex"):
        raise UsageError(f'concurrency must be "safe" or "mutex", not {concurrency!r}.')
    if key is not None and concurrency == "mutex":
        raise UsageError('A tool with a key runs beside others. Drop either key or concurrency="mutex".')
    if key is None and concurrency == "keyed":
        raise UsageError('A keyed tool needs a key, such as key="path".')
    if (group is None) != (limit is None):
        raise UsageError('group and limit go together, as in group="db", limit=4.')
    if limit is not None:
        check_count("limit", limit)
        if concurrency == "mutex":
            raise UsageError('A mutex tool runs alone, so a limit means nothing. Add concurrency="safe".')
    if (timeout := options.get("timeout")) is not None:
        check_seconds("timeout", timeout)
    run_in = options.get("run_in")
    client = run_in if isinstance(run_in, getattr(sys.modules.get("distributed"), "Client", ())) else None
    if client is None and run_in not in (None, "thread", "kernel", "process"):
        raise UsageError(f'run_in must be "thread", "kernel", "process" or a Dask Client, not {run_in!r:.80}.')
    if not isinstance(approve := options.get("approve", False), bool):
        raise UsageError(f"approve must be True or False, not {approve!r}. The Agent's approve= says who answers.")
    if (replay := options.get("replay") or ("recorded" if approve else "run")) not in ("run", "recorded"):
        raise UsageError(f'replay must be "run" or "recorded", not {replay!r}.')
    return Policy(
        replay=replay,
        concurrency=concurrency if key is None else "keyed",
        group=group,
        limit=limit,
        key=None if key is None else _key_reader(key, signature),
        timeout=timeout,
        run_in=run_in if client is None else "cluster",
        client=client,
        needs_approval=lambda _: approve,
        only_reads=concurrency == "safe" and key is None,
    )


def _key_reader(key: str | Callable[..., object], signature: FunctionSignature) -> Callable[[Arguments], object]:
    if isinstance(key, str):
        if key not in signature.names and not signature.open_ended:
            raise UsageError(f'key="{key}" is not an argument of {signature.usage()}.{suggest(key, signature.names)}')
        return lambda arguments: arguments.get(key)
    if not callable(key):
        raise UsageError(f"key must be an argument's name or a function, not {key!r}.")
    try:
        wanted = inspect.signature(key).parameters
    except (TypeError, ValueError):
        return key
    if any(item.kind is item.VAR_KEYWORD for item in wanted.values()) and "args" not in wanted:
        return lambda arguments: key(**arguments)
    if wanted.keys() <= set(signature.names):
        return lambda arguments: key(**{name: arguments[name] for name in wanted if name in arguments})
    return key
