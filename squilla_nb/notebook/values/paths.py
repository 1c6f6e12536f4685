"""Follows a path such as `fit.params` or `sheets['May'].iloc[:5]`. It calls no method and no unknown property."""

import ast
import inspect
import re
import types
import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...features.secrets import is_plain_setting
from ...types.errors import ToolError, suggest
from . import attributes_of, frames, kind_of, library_of, objects, personal
from .brief import CONTAINERS, Brief, fields_of, type_name
from .labels import RESHAPING
from .objects.models import stand_in

_OUTPUT = re.compile(r"\s*(Out|_\d*|__|___)(?!\w)")
_ARRAYS = "shape ndim size dtype T"
# The properties that are known to be quick and to change nothing, by their class's library.
_PROPERTIES = {
    "pandas": f"{_ARRAYS} dtypes columns index name names values attrs loc iloc at iat cat categories sheet_names",
    "polars": "shape dtype dtypes columns schema name height width",
    "numpy": _ARRAYS,
    "scipy": f"{_ARRAYS} nnz",
    "xarray": f"{_ARRAYS} dims attrs name",
    "torch": f"{_ARRAYS} grad",
    "openpyxl": "sheetnames title max_row max_column",
    "sklearn": "coef_ intercept_ classes_ feature_importances_ feature_names_in_ n_features_in_ named_steps "
    "named_transformers_",
    "statsmodels": "params bse tvalues pvalues rsquared rsquared_adj fvalue f_pvalue aic bic llf nobs df_model "
    "df_resid scale deviance resid fittedvalues cov_type model cov_re fe_params exog_names endog_names",
}
_COPYING, _MOST_COPIED = ("T", "values"), 1_000_000  # of a frame, and its cells
_INDEXED = ("array", "tensor", "xarray", "pandas frame", "pandas series", "polars frame", "polars series")
_USE_CODE = "For that, use run_python."


class PathValue(NamedTuple):
    value: Any
    root: str  # the variable that the path starts from
    secret: str  # the name that makes the value a secret, if any
    reshaped: bool  # the path may have made labels of values
    part: str | None  # the table or sheet of the value that the path ends with
    is_personal: bool  # it may identify someone, and nothing else would show that


def names_an_output(path: str) -> bool:
    """Whether the path starts from a cell's result, such as Out[3]."""
    return bool(_OUTPUT.match(path))


def look_up(path: str, namespace: Mapping[str, Any], brief: Brief) -> PathValue:
    """Return what a path leads to. If values are private, no error suggests a name, and no slice goes by label."""
    root, steps = _parsed(path)
    if root not in namespace:
        raise ToolError(f'There is no variable "{root}".{suggest(root, namespace)}')
    value, part, values = namespace[root], None, brief.values
    secret = root if brief.is_secret(root, value) else ""
    sliced: list[str] = []
    for is_attribute, key in steps:
        if part is not None:
            raise ToolError(f"A path ends at a table or a sheet. {_USE_CODE}")
        if not is_attribute and isinstance(key, str) and objects.has_parts(value):
            part = key
            continue
        if not values and _slices_by_label(value, key):
            raise ToolError("Values are private, and a slice by label would tell of them. Slice by position.")
        if kind_of(value) == "str":
            sliced.append(value)
        if kind_of(value).endswith("frame"):
            value = frames.without_secrets(value, brief)
        value = _attribute(value, key, values) if is_attribute else _item(value, key)
        if isinstance(key, str) and not (secret and not is_plain_setting(key)):
            secret = key if brief.is_secret(key, value) else ""
    reshaped = names_an_output(root) or any(is_attribute and key in RESHAPING for is_attribute, key in steps)
    secret = "" if kind_of(value) in ("function", "type", "module") else secret
    shown = sliced[0] if sliced else value  # a piece of a name is judged by the name
    is_personal = brief.withholds_people and part is None and _may_be_personal(root, namespace[root], steps, shown)
    return PathValue(value, root, secret, reshaped, part, is_personal)


def _may_be_personal(root: str, whole: Any, steps: list[tuple[bool, Any]], value: Any) -> bool:
    """Whether a part that has lost its columns' names holds a cell of one that identifies people."""
    if kind_of(value).endswith("frame") and not any(key in RESHAPING for is_attribute, key in steps if is_attribute):
        return False
    if kind_of(value).endswith("series") and isinstance(getattr(value, "name", None), str) and not _is_a_row(value):
        return False
    return personal.holds_a_cell(value, personal.personal_columns(root, whole)) if steps else False


def _is_a_row(series: Any) -> bool:
    return hasattr(series, "iloc") and series.dtype.kind == "O" and len(set(map(type, series.iloc[:50].dropna()))) > 1


def _parsed(path: str) -> tuple[str, list[tuple[bool, Any]]]:
    """Return a path's first name, and for each step whether it is an attribute, and its name or key."""
    steps: list[tuple[bool, Any]] = []
    try:
        node = ast.parse(path.strip(), mode="eval").body
        while isinstance(node, ast.Subscript | ast.Attribute):
            steps.insert(0, (True, node.attr) if isinstance(node, ast.Attribute) else (False, _key(node.slice)))
            node = node.value
        if isinstance(node, ast.Name):
            return node.id, steps
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        pass
    raise ToolError(f"Give a name with attributes and literal subscripts, such as fit.params or df['age']. {_USE_CODE}")


def _key(node: ast.expr | None) -> Any:
    if isinstance(node, ast.Slice):
        return slice(_key(node.lower), _key(node.upper), _key(node.step))
    if isinstance(node, ast.Tuple):
        return tuple(map(_key, node.elts))
    return None if node is None else ast.literal_eval(node)


def _slices_by_label(value: Any, key: Any) -> bool:
    slices = [part for part in (key if isinstance(key, tuple) else [key]) if isinstance(part, slice)]
    ends = [end for part in slices for end in (part.start, part.stop) if end is not None]
    return bool(ends) and (type(value).__name__ == "_LocIndexer" or any(type(end) is not int for end in ends))


def _item(value: Any, key: Any) -> Any:
    kind, exact = kind_of(value), type(value)
    is_indexer = library_of(exact) == "pandas" and exact.__name__.endswith("Indexer")
    is_known = is_indexer or exact.__module__.startswith(("scipy.sparse", "sklearn.pipeline"))
    if kind not in (*_INDEXED, "dict", "list", "tuple", "str", "bytes") and not is_known:
        raise ToolError(f"A {type_name(value)} can't be subscripted here. {_USE_CODE}")
    try:
        if is_known or kind in _INDEXED:
            return value[key]
        if kind == "dict":
            return dict.copy(value)[key]  # a defaultdict would grow
        return {**CONTAINERS, "str": str, "bytes": bytes}[kind].__getitem__(value, key)
    except Exception:
        raise ToolError(f"That {type_name(value)} has no item {key!r:.100}.") from None


def _attribute(value: Any, name: str, values: bool) -> Any:
    kind = kind_of(value)
    if name.startswith("_") or kind in ("module", "function", "type"):
        raise ToolError(f"Private attributes, and those of modules, functions and classes, are not read. {_USE_CODE}")
    if name in (fields := fields_of(value) or {}):
        return fields[name]
    bases = type(value).__mro__
    own = next((base for base in bases if name in vars(base)), type(value))  # a subclass's property is not known
    if name in _PROPERTIES.get(library_of(own), "").split() and not _copies_much(value, name):
        try:
            with warnings.catch_warnings(action="ignore"):
                return getattr(stand_in(value), name)
        except Exception:
            raise ToolError(f'That {type_name(value)} has no "{name}".') from None
    try:
        found = inspect.getattr_static(value, name)
        if type(found) is types.MemberDescriptorType:  # a slot
            return found.__get__(value)
    except AttributeError:
        if kind in ("pandas frame", "pandas series", "xarray", "dict"):
            return _item(value, name)
        hint = suggest(name, [own for own in attributes_of(value) if isinstance(own, str)]) if values else ""
        raise ToolError(f'That {type_name(value)} has no plain attribute "{name}".{hint} {_USE_CODE}') from None
    if name not in attributes_of(value) and hasattr(type(found), "__get__"):
        raise ToolError(f'"{name}" is a method or is computed, and looking runs no code. {_USE_CODE}')
    return found


def _copies_much(value: Any, name: str) -> bool:
    return name in _COPYING and kind_of(value).startswith("pandas") and value.size > _MOST_COPIED
