"""Keeps what the kernel has sent to a cell, so that one output can be replaced without a display update.

VS Code and jupyter-server-nbmodel drop such updates. Every front end clears a cell and takes new outputs.
"""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

from ... import _private
from ...runtime.context import current_call
from ...runtime.interception import intercepted
from ..document.cells import is_only_ours
from ..document.request import ExecuteRequest

LIVE = "squilla_live"  # in the metadata of a running turn's output; the value is the view's id
MOST_OUTPUTS = 100  # of a cell that is sent again
MOST_CHARACTERS = 2_000_000


class _Message(NamedTuple):
    kind: str
    content: Mapping[str, Any]

    @property
    def view(self) -> str | None:
        """The id of the live view that this output shows, if it shows one."""
        return (self.content.get("metadata") or {}).get(LIVE)

    @property
    def can_be_repeated(self) -> bool:
        """Whether sending it again is harmless. A script would run twice, and VS Code would forget a display's id."""
        has_id = bool((self.content.get("transient") or {}).get("display_id"))
        is_script = "application/javascript" in self.content.get("data", ())
        return bool(self.view) or not (has_id or is_script)


class Transcript:
    """The outputs of one run of a cell. While `is_whole`, clearing the cell and sending them again loses nothing."""

    def __init__(self, shell: Any, *, is_whole: bool) -> None:
        self.request = ExecuteRequest.running_in(shell)
        self.is_whole = is_whole
        self.has_ended = False
        self.was_run_again = False
        self._kernel = shell.kernel
        self._parent = shell.parent_header.get("header", {})
        self._outputs: list[_Message] = []
        self._replacing = threading.Lock()

    def note(self, kind: str, content: Mapping[str, Any]) -> None:
        """Take in a message that the kernel sends in answer to this cell."""
        if kind == "execute_reply":
            self.has_ended = True
        elif not self.is_whole or kind == "clear_output":
            self._outputs = []
        elif kind == "stream":
            self._add_text(content)
        elif kind in ("display_data", "execute_result", "error"):
            self._add(_Message(kind, content))
        elif kind == "comm_msg" and _starts_capturing(content):
            self.is_whole = False

    def _add(self, output: _Message) -> None:
        self._outputs.append(output)
        if len(self._outputs) > MOST_OUTPUTS or not output.can_be_repeated:
            self.is_whole = False

    def _add_text(self, content: Mapping[str, Any]) -> None:
        outputs = self._outputs
        if not outputs or outputs[-1].content.get("name") != content["name"]:
            self._add(_Message("stream", content))
            return
        text = outputs[-1].content["text"] + content["text"]
        outputs[-1] = _Message("stream", {**content, "text": text})
        if len(text) > MOST_CHARACTERS:
            self.is_whole = False

    def replace(self, view: str, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        """Put a display in the place of a live view's output, and keep the cell's other outputs. No data removes it."""
        new = [_Message("display_data", {"data": data, "metadata": metadata, "transient": {}})] if data else []
        sys.stdout.flush()
        sys.stderr.flush()
        with self._replacing:
            if self._must_be_updated:
                self._update(view, data, metadata)
                return
            if self._can_be_sent_again():
                messages = self._cleared_and_changed(view, new)
            else:
                self._update(view, {}, {})
                messages = new
            for message in messages:
                self._send(message)

    @property
    def _must_be_updated(self) -> bool:
        """Whether a new output could land in the wrong place. VS Code gives a late one to whichever cell is running."""
        return self.was_run_again or (self.has_ended and self.request.is_from_vscode)

    def _can_be_sent_again(self) -> bool:
        size = sum(len(str(output.content)) for output in list(self._outputs))
        return self.is_whole and size <= MOST_CHARACTERS

    def _cleared_and_changed(self, view: str, new: list[_Message]) -> list[_Message]:
        """Clear the cell, and return what it held, with `new` in the view's place."""
        held = self._outputs  # it is read after the clearing, so that it has what other threads print until then
        self._send(_Message("clear_output", {"wait": bool(new)}))
        place = next((index for index, output in enumerate(held) if output.view == view), len(held))
        return [*held[:place], *new, *(output for output in held[place:] if output.view != view)]

    def _update(self, view: str, data: Mapping[str, Any], metadata: Mapping[str, Any]) -> None:
        content = {"data": data, "metadata": metadata, "transient": {"display_id": view}}
        self._send(_Message("update_display_data", content))

    def _send(self, message: _Message) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, message.kind, dict(message.content), parent=self._parent)


def _starts_capturing(content: Mapping[str, Any]) -> bool:
    """Whether this comm message has an Output widget take the cell's outputs for itself."""
    state = content["data"].get("state") if isinstance(content.get("data"), dict) else None
    return isinstance(state, dict) and bool(state.get("msg_id"))


class _Recorder:
    """Passes each message that a kernel sends to the transcript of its cell."""

    def __init__(self) -> None:
        self._transcripts: weakref.WeakValueDictionary[str, Transcript] = weakref.WeakValueDictionary()
        self._latest: Transcript | None = None  # earlier ones last while a view holds them
        self._listening = contextlib.ExitStack()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(before=self._before_fork)

    def attach(self, shell: Any) -> None:
        """Start to record, if this shell is a kernel's. Other code in the running cell may have shown something."""
        if session := getattr(getattr(shell, "kernel", None), "session", None):
            self._listening.enter_context(intercepted(session, "send", self._on_send, lambda: shell))
            self._begin(shell, is_whole=is_only_ours(_private.running_source(shell, without_history=True)))

    def detach(self) -> None:
        self._listening.close()
        for transcript in list(self._transcripts.values()):
            transcript.is_whole = False

    def running(self, shell: Any) -> Transcript:
        """Return the transcript of the cell that is running."""
        return self._transcripts.get(_id_of(shell.parent_header)) or Transcript(shell, is_whole=False)

    def _begin(self, shell: Any, *, is_whole: bool) -> None:
        self._latest = new = Transcript(shell, is_whole=is_whole)
        for earlier in list(self._transcripts.values()):
            if new.request.cell_id and earlier.request.cell_id == new.request.cell_id:
                earlier.was_run_again = True
        self._transcripts[_id_of(shell.parent_header)] = new

    def _on_send(
        self, shell: Any, stream: object, msg_or_type: Any, content: Any = None, parent: Any = None, *_: Any, **__: Any
    ) -> bool:
        """Hear a call of jupyter_client's Session.send, which takes a whole message or its parts."""
        kind = msg_or_type
        if not isinstance(kind, str):
            kind = msg_or_type["header"]["msg_type"]
            content = msg_or_type["content"]
            parent = msg_or_type["parent_header"]
        if kind == "execute_input":
            self._begin(shell, is_whole=True)
        elif isinstance(content, dict) and (transcript := self._transcripts.get(_id_of(parent))):
            transcript.note(kind, content)
        return False

    def _before_fork(self) -> None:
        """A forked process prints past us. One that a tool starts prints into its call."""
        if self._latest and not current_call():
            self._latest.is_whole = False


def _id_of(message_or_header: Mapping[str, Any] | None) -> str:
    header = message_or_header or {}
    return str(header.get("header", header).get("msg_id", ""))


recorder = _Recorder()
