"""Adds the magics to a shell, and takes them out again."""

from typing import Any

from ... import _private
from .. import review
from ..setup.kernel_state import KernelState
from ..view.transcript import recorder
from . import skill_completion
from .definitions import AgentMagics
from .syntax import Rewriter


def load(shell: Any) -> None:
    """Add the magics to the shell. Loading again, as %reload_ext does, keeps the conversation."""
    unload(shell)
    earlier = shell.magics_manager.registry.get(AgentMagics.__name__)
    magics = earlier or AgentMagics(shell, KernelState(shell))
    shell.register_magics(magics)
    # IPython takes a %%agent below %load_ext for a line magic of this name, as the cell was read before we were loaded.
    shell.magics_manager.magics["line"]["%agent"] = magics.refuse_below_code
    magics.kernel.cell_log.attach()
    recorder.attach(shell)
    review.attach(shell)
    _private.always_reply(shell)
    _private.protect_output_thread(shell)
    shell.configurables.append(magics.kernel.settings)
    # They go ahead of the transformers that strip >>> and indentation.
    shell.input_transformers_cleanup[1:1] = [Rewriter(shell, cell_magics=False), Rewriter(shell, cell_magics=True)]
    if not earlier:
        for name in ("%agent", "%%agent"):
            shell.set_hook("complete_command", lambda *args: magics.complete_agent(*args), str_key=name)
        shell.set_hook("complete_command", lambda *args: magics.complete_squilla(*args), str_key="%squilla")
        skill_completion.attach(shell, lambda: magics.session.find_skills().by_name)


def unload(shell: Any) -> None:
    if (magics := shell.magics_manager.registry.get(AgentMagics.__name__)) is None:
        return
    if "session" in vars(magics):
        from ..commands.serving import stop_serving

        stop_serving(magics.session, "Serving has stopped, as squilla_nb was unloaded.")
    magics.kernel.cell_log.detach()
    recorder.detach()
    _private.undo_always_reply(shell)
    cleanup = shell.input_transformers_cleanup
    cleanup[:] = [step for step in cleanup if not isinstance(step, Rewriter)]
    shell.configurables[:] = [item for item in shell.configurables if item not in (magics, magics.kernel.settings)]
    for kind, name in (("line", "agent"), ("line", "%agent"), ("cell", "agent"), ("line", "squilla")):
        shell.magics_manager.magics[kind].pop(name, None)
