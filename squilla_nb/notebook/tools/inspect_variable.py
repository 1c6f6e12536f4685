"""inspect_variable."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ...engine.interfaces import active_call
from ...features.masking import Mask, Masker
from ...runtime.results import RewordedText
from ...types.tool import Policy, Tool
from ..compat import summaries as older
from ..values import variables
from ..values.details import inspected
from ..values.paths import names_an_output
from ..values.summaries import Summariser


def inspect_tool(shell: Any, summariser: Callable[[], Summariser], digest_mask: Mask) -> Tool:
    def inspect_variable(name: str) -> str:
        """Describe a value, or give a small one whole. Runs no code.

        Args:
            name: Such as df, fit.params, df.iloc[:20], Out[3], db['table'].
        """
        namespace = dict(variables(shell))
        if names_an_output(name):
            namespace |= {key: value for key, value in shell.user_ns.copy().items() if names_an_output(str(key))}
        call, current = active_call(), summariser()
        if call and call.rendering.version == 1:
            former = older.inspected(name, namespace, older.FormerSummariser(digest_mask, current.values))
        elif call and call.rendering.version == 2:
            mask = call.turn.mask.formerly if isinstance(call.turn.mask, Masker) else current.mask
            former = inspected(name, namespace, dataclasses.replace(current, mask=mask, is_former=True))
        else:
            return inspected(name, namespace, current)
        text = RewordedText(
            inspected(name, namespace, current)
        )  # the former text is only compared, as it may show more
        text.former = former
        return text

    policy = Policy(
        run_in="kernel",
        timeout=20,
        only_reads=True,
        reveals_data=False,
        replay="run",
        scratch=lambda arguments: names_an_output(arguments["name"]),  # each run numbers the cells anew
    )
    return Tool(inspect_variable, "inspect_variable", policy)
