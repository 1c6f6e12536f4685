"""Describes SciPy's sparse matrices without making them dense."""

import math
from typing import Any

from ..brief import Brief

_SMALL = 400  # cells


def matrix(value: Any, brief: Brief) -> str:
    cells, stored = math.prod(value.shape), value.nnz
    head = f", shape {value.shape}, {value.dtype}, {stored:,} stored ({100 * stored / max(1, cells):.3g}%)"
    if brief.values and brief.detailed and cells <= _SMALL:
        return f"{head}: {value.toarray().tolist()}"
    has_flat_data = value.format in ("csr", "csc", "coo")
    return head + (brief.sample(value.data[: brief.items].tolist(), stored) if has_flat_data else "")
