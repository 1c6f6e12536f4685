"""Describes the models of scikit-learn and the results of statsmodels: their settings, and what they have learnt."""

import contextlib
import inspect
import itertools
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ....text import one_line, plural
from .. import attributes_of, kind_of, library_of
from ..brief import Brief, listed

_TERMS, _TERMS_IN_DETAIL = 12, 200
_QUICK_UP_TO = 200_000  # observations; more make errors and measures of fit too slow for the context
_SCORES = ("best_score_", "oob_score_", "inertia_", "alpha_", "n_components_", "explained_variance_ratio_")


def _number(value: Any) -> str:
    return f"{float(value):.6g}"


def _is_estimator(value: object) -> bool:
    return any((library_of(base), base.__name__) == ("sklearn", "BaseEstimator") for base in type(value).__mro__)


def _learnt(model: Any) -> dict[str, Any]:
    state = attributes_of(model)
    return {name: item for name, item in state.items() if name.endswith("_") and not name.startswith("_")}


def estimator(model: Any, brief: Brief) -> str:
    return "\n    ".join(_estimator_lines(model, brief, 2))


def _estimator_lines(model: Any, brief: Brief, depth: int, names: Any = None) -> Iterator[str]:
    """Yield a line of the model's settings and state, and then lines of what it has learnt."""
    learnt, steps = _learnt(model), attributes_of(model).get("steps")
    if isinstance(steps, list) and depth:
        yield f", {plural(len(steps), 'step')}"
        for number, (name, step) in enumerate(steps[: brief.items]):
            if not _is_estimator(step):
                continue
            first, *rest = _estimator_lines(step, brief, depth - 1, _names_from(model, number, brief))
            yield f"{name}: {type(step).__name__}{first}"
            yield from (f"    {line}" for line in rest)
        return
    count = learnt.get("n_features_in_")
    state = f"fitted on {plural(count, 'feature')}" if count else "fitted" if learnt else "not fitted"
    yield f"{_settings(model, brief)}, {state}"
    names = learnt.get("feature_names_in_", names)
    weights = list(_weights(model, learnt, names, brief)) if brief.values else []
    if names is not None and not weights:
        yield f"features: {brief.names(map(str, names), len(names), doubtful=True)}"
    if brief.values:
        classes: Any = learnt.get("classes_")
        if kind_of(classes) == "array":
            yield f"classes{brief.sample(classes[: brief.items].tolist(), len(classes))}"
        yield from weights
        yield from (f"{name}: {_numbers(learnt[name], brief)}" for name in _SCORES if learnt.get(name) is not None)
        yield from [f"best_params_: {brief.brief(learnt['best_params_'])}"] if "best_params_" in learnt else []
    if brief.detailed and learnt:
        yield f"attributes: {listed(itertools.islice(learnt, brief.items), len(learnt))}"


def _names_from(pipeline: Any, step: int, brief: Brief) -> Any:
    """Return the names of the features that reach a pipeline's last step, if scikit-learn's own steps make them."""
    earlier = [item for _, item in pipeline.steps[:step]]
    is_plain = all(library_of(type(item)) == "sklearn" and "vocabulary_" not in _learnt(item) for item in earlier)
    if brief.values and earlier and step == len(pipeline.steps) - 1 and is_plain:
        with contextlib.suppress(Exception):  # it is not fitted, or a step has no names
            return pipeline[:step].get_feature_names_out()
    return None


def _settings(model: Any, brief: Brief) -> str:
    """Return the arguments that differ from their defaults, as in a call. Any of them may come from the data."""
    state, changed = attributes_of(model), []
    for name, parameter in inspect.signature(type(model).__init__).parameters.items() if brief.values else ():
        if name in state and (text := _setting(name, state[name], brief)) != _setting(name, parameter.default, brief):
            changed.append(f"{name}={text}")
    return f"({listed(changed[: brief.columns], len(changed))})" if changed else ""


def _setting(name: str, value: Any, brief: Brief) -> str:
    return type(value).__name__ if _is_estimator(value) else brief.entry(name, value, 2)


def _numbers(values: Any, brief: Brief) -> str:
    if kind_of(values) != "array":
        return _number(values)
    return listed(map(_number, values.flat[: brief.items]), values.size)


def _weights(model: Any, learnt: dict[str, Any], names: Any, brief: Brief) -> Iterator[str]:
    weights: Any = learnt.get("coef_")
    if kind_of(weights) == "array":
        rows = weights.reshape(-1, weights.shape[-1])
        for number, row in enumerate(rows[: brief.rows]):
            yield f"coef_{f'[{number}]' if len(rows) > 1 else ''}: {_by_feature(row, names, brief)}"
        yield from [f"… {len(rows) - brief.rows:,} more rows of coef_"] if len(rows) > brief.rows else []
        yield from [f"intercept_: {_numbers(learnt['intercept_'], brief)}"] if "intercept_" in learnt else []
    elif brief.detailed and library_of(type(model)) == "sklearn" and learnt:
        shares = getattr(model, "feature_importances_", None)
        if shares is not None:
            yield f"feature_importances_: {_by_feature(shares, names, brief)}"


def _by_feature(weights: Any, names: Any, brief: Brief) -> str:
    """List weights in their features' order, or the largest if there are too many."""
    most = _TERMS_IN_DETAIL if brief.detailed else _TERMS
    order = range(len(weights)) if len(weights) <= most else (-abs(weights)).argsort(kind="stable")[:most]
    has_names = names is not None and len(names) == len(weights)
    pairs = (f"{brief.brief(str(names[at])) if has_names else f'x{at}'} {_number(weights[at])}" for at in order)
    return listed(pairs, len(weights), "smaller")


def stand_in(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Return a copy of a statsmodels object that shares its arrays. Reading a result fills attributes of its parts."""
    copies = {} if copies is None else copies
    if type(value) is dict:
        return dict(value)
    if kind_of(value) != "other" or all(library_of(base) != "statsmodels" for base in type(value).__mro__):
        return value
    if id(value) not in copies:
        copies[id(value)] = copy = object.__new__(type(value))
        state = {name: stand_in(item, copies) for name, item in attributes_of(value).items()}
        object.__getattribute__(copy, "__dict__").update(state)
    return copies[id(value)]


def results(value: Any, brief: Brief) -> str:
    fit = stand_in(value)
    model = fit.model
    observations = int(getattr(model, "nobs", 0)) if model.endog is None else len(model.endog)  # remove_data() drops it
    formula, response = getattr(model, "formula", None), getattr(model, "endog_names", None)
    if isinstance(formula, str) and brief.values:
        subject = f" {one_line(formula, 300)!r}"
    else:
        subject = f" of {brief.brief(response)}" if response and brief.shows(response, doubtful=True) else ""
    family = f" ({type(model.family).__name__})" if hasattr(model, "family") else ""
    size = f", {plural(observations, 'observation')}" if observations else ""
    head = f": {type(model).__name__}{family}{subject}{size}"
    with warnings.catch_warnings(action="ignore"):
        if isinstance(params := fit.params, dict):  # of exponential smoothing
            return f"{head}, params: {replace(brief, items=_TERMS).brief(params)}" if brief.values else head
        names = list(getattr(params, "index", getattr(model, "exog_names", None) or ()))
        if not brief.values or params.ndim != 1:
            head += f", params of shape {params.shape}"
            return head + (f": {brief.names(names, len(names), doubtful=True)}" if names else "")
        is_quick = brief.detailed or observations <= _QUICK_UP_TO
        lines = [", ".join([head, *(_measures(fit, brief) if is_quick else ())])]
        names = names if len(names) == len(params) else [f"x{at}" for at in range(len(params))]
        return "\n    ".join([*lines, *_terms(fit, names, brief, has_errors=is_quick)])


def _measures(fit: Any, brief: Brief) -> Iterator[str]:
    for name in ("rsquared", "rsquared_adj", "fvalue", "f_pvalue", "aic", "llf") if brief.detailed else ("rsquared",):
        with contextlib.suppress(Exception):  # this model has none
            yield f"{name} {_number(getattr(fit, name))}"
    if (kind := getattr(fit, "cov_type", "nonrobust")) != "nonrobust":
        yield f"{kind} errors"
    if not (getattr(fit, "mle_retvals", None) or {}).get("converged", getattr(fit, "converged", True)):
        yield "did not converge"


def _terms(fit: Any, names: Sequence[Any], brief: Brief, *, has_errors: bool) -> Iterator[str]:
    columns = {"coef": list(fit.params)}
    with contextlib.suppress(Exception):  # a regularised fit has none
        columns |= {"std err": list(fit.bse), "p": list(fit.pvalues)} if has_errors else {}
        if brief.detailed:
            bounds = getattr(interval := fit.conf_int(), "values", interval)
            columns |= {"2.5%": list(bounds[:, 0]), "97.5%": list(bounds[:, 1])}
    most = _TERMS_IN_DETAIL if brief.detailed else _TERMS
    yield f"term: {', '.join(columns)}"
    for at, name in enumerate(names[:most]):
        cells = (f"{cells[at]:.3g}" if title == "p" else _number(cells[at]) for title, cells in columns.items())
        yield f"{one_line(str(name), brief.width)}: {', '.join(cells)}"
    yield from [f"… {len(names) - most:,} more terms"] if len(names) > most else []
