"""inspect_variable."""

from collections.abc import Callable
from typing import Any

from ...engine.interfaces import active_call
from ...features.masking import Mask
from ...runtime.results import Reworded
from ...types.tool import Policy, Tool
from ..values import legacy, variables
from ..values.details import inspected
from ..values.paths import names_an_output
from ..values.summaries import Summariser


def inspect_tool(shell: Any, summariser: Callable[[], Summariser], wide_mask: Mask) -> Tool:
    def inspect_variable(name: str) -> str:
        """Describe a value at length, or whole if it is small. It runs no code.

        Args:
            name: A variable or a path: fit.params, df.iloc[:20], Out[3], connection['table'], workbook['sheet'].
        """
        namespace = dict(variables(shell))
        if (call := active_call()) and call.is_legacy:
            former = legacy.inspected(name, namespace, legacy.FormerSummariser(wide_mask, summariser().values))
            if summariser().values:
                return former
            text = Reworded(inspected(name, namespace, summariser()))  # the former text may have labels that are values
            text.former = former
            return text
        if names_an_output(name):
            namespace |= {key: value for key, value in shell.user_ns.copy().items() if names_an_output(str(key))}
        return inspected(name, namespace, summariser())

    policy = Policy(
        run_in="kernel",
        timeout=20,
        only_reads=True,
        reveals_data=False,
        replay="run",
        scratch=lambda arguments: names_an_output(arguments["name"]),  # each run numbers the cells anew
    )
    return Tool(inspect_variable, "inspect_variable", policy)
