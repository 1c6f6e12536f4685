"""Our own summarisers, for databases, workbooks, models and charts. None imports the library that it describes.

Each is called as `function(value, brief)`, and returns what follows the name of the value's type.
"""

from typing import Any

from .... import _registry
from ....text import charts
from ....types.errors import ToolError
from ..brief import Brief, type_name
from . import duckdb, models, sparse, sqlalchemy, sqlite, workbooks


def _chart(value: Any, brief: Brief) -> str:
    """Describe a chart. The context gets one line, since the cell that shows the chart describes it too."""
    if (chart := charts.of_object(value)) is None:
        return ""
    if brief.detailed and brief.values:
        return f": {chart.text(detailed=True)}"
    title = chart.title or next((panel.title for panel in chart.panels), "")
    return f": {chart.text(values=False)}" + (f"; titled {brief.brief(title)}" if title and brief.values else "")


_WITH_PARTS = {
    "sqlite3.Connection": sqlite.connection,
    "duckdb.DuckDBPyConnection": duckdb.connection,
    "sqlalchemy.engine.Engine": sqlalchemy.engine,
    "sqlalchemy.engine.Connection": sqlalchemy.connection,
    "sqlalchemy.orm.Session": sqlalchemy.session,
    "pandas.ExcelFile": workbooks.excel_file,
    "openpyxl.Workbook": workbooks.openpyxl_book,
    "xlrd.Book": workbooks.xlrd_book,
}
_CHARTS = (
    *("matplotlib.figure.Figure", "matplotlib.axes.Axes", "seaborn.axisgrid._BaseGrid"),
    *("plotly.basedatatypes.BaseFigure", "altair.TopLevelMixin", "bokeh.models.LayoutDOM"),
)
_registry.own_summarisers |= {
    **_WITH_PARTS,
    **dict.fromkeys(_CHARTS, _chart),
    "duckdb.DuckDBPyRelation": duckdb.relation,
    "sklearn.base.BaseEstimator": models.estimator,
    "statsmodels.base.wrapper.ResultsWrapper": models.results,
    "statsmodels.base.model.Results": models.results,
    "scipy.sparse.spmatrix": sparse.matrix,
    "scipy.sparse.sparray": sparse.matrix,
}


def has_summariser(value: object) -> bool:
    return _registry.own_summariser_for(type(value)) is not None


def has_parts(value: object) -> bool:
    """Whether the value has tables or sheets, of which a path may name one."""
    return _registry.own_summariser_for(type(value)) in _WITH_PARTS.values()


def summary(value: Any, brief: Brief) -> str | None:
    """Describe a value, or return None if we have no summariser for it. Raises ToolError for an unknown part."""
    if (function := _registry.own_summariser_for(type(value))) is None:
        return None
    try:
        text = function(value, brief)
    except ToolError:
        raise
    except Exception:  # not its repr() instead, which may run a query
        text = " (it could not be read)"
    return brief.mask(type_name(value).lstrip("_") + text)
