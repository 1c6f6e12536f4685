"""Charts in words, from each library's real objects and outputs."""

import json
import re

import altair as alt
import numpy as np
import pandas as pd
import plotly.express as px
import pytest
from bokeh.embed import json_item
from bokeh.layouts import row
from bokeh.plotting import figure
from matplotlib.figure import Figure

from squilla_nb.text import charts
from squilla_nb.text.charts.chart import in_words
from squilla_nb.text.outputs import readable

FRAME = pd.DataFrame({"site": ["Oslo", "Lima", "Pune"], "depth": [12.5, 40.25, 31.0], "year": [2001, 2002, 2003]})


def plotly_bars():
    return px.bar(FRAME, x="site", y="depth", title="Depths", log_y=True)


def altair_bars():
    y = alt.Y("mean(depth)", scale=alt.Scale(zero=False))
    return alt.Chart(FRAME).mark_bar().encode(x="site", y=y).properties(title="Depths")


def bokeh_bars():
    plot = figure(title="Depths", x_range=list(FRAME.site), y_axis_label="depth", y_axis_type="log")
    plot.vbar(x="site", top="depth", source=FRAME, legend_label="2003")
    return plot


def matplotlib_bars():
    axes = Figure().subplots()
    axes.bar(FRAME.site, FRAME.depth, label="2003")
    axes.set(title="Depths", ylabel="depth", ylim=(10, 50))
    axes.legend()
    return axes


@pytest.mark.parametrize(
    ("make", "facts"),
    [
        (plotly_bars, ["Plotly", 'x axis "site"', 'y axis "depth", log scale']),
        (altair_bars, ["Altair", "x = site nominal", 'y = mean(depth) quantitative {"scale": {"zero": false}}']),
        (bokeh_bars, ["Bokeh", "x axis unlabelled", 'y axis "depth", log scale', 'legend "2003"']),
        (matplotlib_bars, ["matplotlib", "x axis unlabelled", 'y axis "depth", 10 to 50', 'legend "2003"']),
    ],
)
def test_a_chart_gives_its_marks_axes_labels_and_data(make, facts):
    text = charts.described(make())
    wanted = [*facts, 'titled "Depths"', "Oslo, Lima, Pune", "12.5, 40.25, 31"]
    assert [words for words in wanted if words not in text] == [] and "bar" in text.lower()


def test_an_output_reads_as_its_object_does_whichever_renderer_made_it():
    plotly, altair, bokeh = plotly_bars(), altair_bars(), bokeh_bars()
    script = f"Bokeh; const docs_json = {json.dumps({'a': json_item(bokeh)['doc']})};"
    outputs = [
        (plotly, {"application/vnd.plotly.v1+json": json.loads(plotly.to_json())}),
        (plotly, {"text/html": plotly.to_html(include_plotlyjs="cdn", full_html=False)}),
        (altair, altair._repr_mimebundle_()),
        (altair, {"application/vnd.vegalite.v5+json": altair.to_dict()}),
        (bokeh, {"application/javascript": script, "application/vnd.bokehjs_exec.v0+json": ""}),
    ]
    for chart, bundle in outputs:
        phrases = [sorted(re.split(r"[,;:] |[()\n]", text)) for text in (readable(bundle), charts.described(chart))]
        assert charts.is_in(bundle) and phrases[0] == phrases[1]  # Altair orders its channels in two ways


def test_layers_and_panels_are_told_apart():
    points = alt.Chart(FRAME).mark_point().encode(x="year", y="depth")
    altair = charts.described((points + points.mark_line()) | altair_bars())
    bokeh = charts.described(row(bokeh_bars(), bokeh_bars()))
    plotly = charts.described(px.scatter(FRAME, x="year", y="depth", facet_col="site"))
    assert [line.split()[0] for line in altair.split("\n")[1:]] == ["Panel", "point", "line", "Panel", "bar"]
    assert (bokeh.count("Panel"), plotly.count("Panel")) == (2, 3) and '"site=Pune"' in plotly


def test_many_points_and_marks_give_a_short_description_that_counts_them():
    values = np.arange(200_000.0)
    values[5] = np.nan
    axes = Figure().subplots()
    axes.plot(values)
    for n in range(40):
        axes.plot([n, n])
    many = alt.Chart(pd.DataFrame({"v": values})).mark_tick().encode(x="v")  # more rows than Altair itself will show
    for chart in (axes, px.line(y=values), many):
        assert "200,000 values from 0 to 199999, 1 missing" in (text := charts.described(chart)) and len(text) < 800
    assert "… 31 more marks" in charts.described(axes)


@pytest.mark.parametrize("draw", [px.box, px.violin])
@pytest.mark.parametrize("axes", [{"x": "site", "y": "depth"}, {"y": "site", "x": "depth"}, {"y": "depth"}])
def test_plotlys_boxes_give_their_medians(draw, axes):
    chart = draw({"site": list("aaabb") * 9, "depth": [1, 2, 30, 7, np.nan] * 9}, **axes)
    wanted = "at: a, b; median: 2, 7" if len(axes) == 2 else "; median: 4.5"
    assert wanted in charts.described(chart)
    assert wanted in readable({"application/vnd.plotly.v1+json": json.loads(chart.to_json())})


def test_seaborns_boxes_and_histograms_give_their_numbers():
    import seaborn as sns

    boxes, bins = Figure().subplots(1, 2)
    sns.boxplot(pd.DataFrame({"site": ["Oslo"] * 6, "v": [1, 2, 3, 4, 5, 40]}), x="site", y="v", ax=boxes)
    sns.histplot([1, 1, 2, 4], bins=3, ax=bins)
    text = charts.described(boxes.figure)
    assert "boxes: at: Oslo; median: 3.5; from: 2.25; to: 4.75; outliers: 1" in text and "line" not in text
    assert "bars: at: 1.5, 2.5, 3.5; length: 2, 1, 1" in text


def test_bars_are_named_by_category_and_hue_and_their_error_bars_take_one_line():
    import seaborn as sns

    axes = Figure().subplots()
    data = {"site": ["Oslo", "Lima"] * 4, "kind": [*"aaaabbbb"], "v": [1, 2, 3, 4, 5, 6, 7, 8]}
    sns.barplot(data, x="site", y="v", hue="kind", errorbar=("pi", 100), ax=axes)
    axes.axhline(5, label="limit")
    assert charts.described(axes).split("\n")[2:] == [
        '  bars "a": at: Oslo, Lima; length: 2, 3',
        '  bars "b": at: Oslo, Lima; length: 6, 7',
        '  horizontal rule "limit": y: 5',
        "  upright lines, such as error bars: x: -0.2, 0.8, 0.2, 1.2; from: 1, 2, 5, 6; to: 3, 4, 7, 8",
    ]


def test_dates_are_given_as_dates():
    days = pd.Series(range(40), pd.date_range("2020-01-01", periods=40))
    plain, bokeh = Figure().subplots(), figure(x_axis_type="datetime")
    plain.plot(days)
    bokeh.line(days.index, days)
    for chart in (days.plot(ax=Figure().subplots()), plain, bokeh, px.line(days)):
        assert "40 values from 2020-01-01 to 2020-02-09" in charts.described(chart)


def test_twin_axes_and_three_dimensions_are_told():
    axes, space = Figure().subplots(), Figure().add_subplot(projection="3d", zlabel="depth")
    axes.plot(["Oslo", "Lima"], [1, 2])
    axes.twinx().plot([5, 9])
    space.scatter([1], [2], [3])
    assert "line: x: Oslo, Lima; y: 1, 2\n  Panel 2\n    drawn over panel 1; " in charts.described(axes)
    assert 'z axis "depth"' in (text := charts.described(space)) and text.endswith("\n  points")


def test_categories_are_counted_and_a_colour_bar_is_named():
    pie = (
        alt.Chart(pd.DataFrame({"site": ["Oslo"] * 5 + ["Lima"] * 15})).mark_arc().encode(theta="count()", color="site")
    )
    assert "2 distinct (Lima ×15, Oslo ×5)" in charts.described(pie)
    assert 'colour bar "year"' in charts.described(px.scatter(FRAME, y="depth", color="year"))


def test_describing_changes_nothing_and_other_values_are_no_charts():
    plotly, altair = plotly_bars(), altair_bars()
    before = plotly.to_json(), altair.to_json()
    assert charts.described(plotly) and charts.described(altair) and (plotly.to_json(), altair.to_json()) == before
    assert [charts.described(value) for value in (FRAME, Figure, None, "chart")] == [""] * 4


def test_a_figure_from_a_part_of_a_charts_data_says_so():
    assert in_words([[1, 2]] * 100_000, 16).endswith("(in a sample)")
    assert in_words([[1, 2]] * 100, 16) == "100 rows with 200 values from 1 to 2"
