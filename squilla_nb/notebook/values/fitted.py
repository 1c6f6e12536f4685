"""The parameters of a fitted model, rounded so that another machine's fit agrees. Timings are no part of them."""

from typing import Any

from . import attributes_of, library_of

_DECIMALS = 6
_DEEPEST = 6


def parameters_of(value: Any) -> dict[str, Any] | None:
    """Return a model's settings and what it has learnt, or None for any other value. Nothing is predicted or fitted."""
    libraries = {library_of(base) for base in type(value).__mro__}
    names = {base.__name__ for base in type(value).__mro__}
    state = attributes_of(value)
    if "sklearn" in libraries and "BaseEstimator" in names:
        state = {name: item for name, item in state.items() if not name.startswith("_") and name != "n_iter_"}
    elif "sklearn" in libraries and "Tree" in names:
        state = {name: getattr(value, name) for name in ("feature", "threshold", "value")}
    elif "statsmodels" in libraries and "params" in (results := attributes_of(state.get("_results", value))):
        state = {"params": results["params"]}
    elif "torch" in libraries and "Module" in names:
        state = dict(value.state_dict())
    else:
        return None
    return dict(_rounded(state, 0))


def _rounded(value: Any, depth: int) -> Any:
    import numpy

    if depth > _DEEPEST:
        return None
    if type(value) is dict:
        return {key: _rounded(item, depth + 1) for key, item in value.items() if not _is_timing(key)}
    if type(value) in (list, tuple):
        return [_rounded(item, depth + 1) for item in value]
    if library_of(type(value)) == "pandas" and hasattr(value, "to_numpy"):
        value = value.to_numpy()
    if isinstance(value, float | numpy.floating) or (type(value) is numpy.ndarray and value.dtype.kind == "f"):
        with numpy.errstate(all="ignore"):
            return numpy.asarray(value).round(_DECIMALS).astype("f4")
    return value


def _is_timing(key: object) -> bool:
    return isinstance(key, str) and key.rstrip("_").endswith(("_time", "_times"))
