"""What the tests of scratch code share."""

import pytest

from squilla_nb.runtime.executors.confined import why_unavailable

CONFINES = not why_unavailable()
needs_confinement = pytest.mark.skipif(not CONFINES, reason=f"nothing can be confined here: {why_unavailable()}")


def scratch(*codes):
    """One reply, with a scratch call for each piece of code."""
    return [("run_python", {"code": code, "scratch": True}) for code in codes]
