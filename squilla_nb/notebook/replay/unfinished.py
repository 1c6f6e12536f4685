"""Keeps a new run from repeating the writes of an earlier one that never came to its answer, as after a crash."""

from ...engine.interfaces import ActiveCall
from ...text import few
from ...types.messages import Result
from ...types.question import Choice, Question
from ..effects.files import TurnFiles
from ..effects.locations import for_user
from ..effects.observer import agrees, call_digest
from ..effects.targets import target_of
from ..effects.write_log import Write
from ..flow.facts import CodeFacts


class UnfinishedWork:
    """The standing writes of this question's unfinished runs."""

    def __init__(self, files: TurnFiles) -> None:
        self._shell, author = files.shell, files.author
        self._writes = [
            write
            for write in files.log.unfinished()
            if (write.author.notebook, write.author.question) == (author.notebook, author.question)
            if write.outside or write.is_on_disk
        ]
        self.runs = {write.author.run for write in self._writes}

    def for_model(self) -> str:
        if not self._writes:
            return ""
        begun = [write for write in self._writes if write.outside and not write.worked]
        written = [write for write in self._writes if write not in begun]
        stands = f" What it had written stands: {_named(written)}." if written else ""
        unsure = f" It had started this, which did not finish: {_named(begun)}." if begun else ""
        return f"An earlier run of this request ended early.{stands}{unsure}"

    async def gate(self, call: ActiveCall, facts: CodeFacts) -> Result | None:
        """Return the result of a call that would apply a finished change a second time, unless the user wants that."""
        key = call_digest(call.request.name, call.request.arguments)
        same = [write for write in self._writes if write.call == key]
        if not (done := [write for write in same if write.outside or (write.builds_on and self._stands(write))]):
            return None
        if any(write.outside and not write.worked for write in done):
            said = f"An earlier run had started this call, but it did not finish. It had reached {_named(done)}."
            advice = "Check how far it got."
        else:
            said = f"An earlier run that ended early had already made this call, which wrote {_named(done)}."
            advice = "Its variables are gone; make them without writing again."
            if facts.binds <= self._shell.user_ns.keys():
                self._writes = [write for write in self._writes if write not in same]
                return Result(f"Not run again. {said}")
        choices = Choice("n", "Don't run it"), Choice("y", "Run it again")
        question = Question(f"{said} Run it again?", choices, f"{said} Run it again? [y/N] ")
        if call.turn.can_ask and await agrees(call, question):
            return None
        return Result(f"Not run again. {said} {advice}", "denied")

    def _stands(self, write: Write) -> bool:
        return target_of(write.key, self._shell).state() not in (write.before, None)


def _named(writes: list[Write]) -> str:
    return few(dict.fromkeys(write.outside or for_user(write.key) for write in writes))
