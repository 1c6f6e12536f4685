"""What the model gets when a tool returns a frame, a picture, a chart or a rich display."""

import base64
import io

import pandas as pd
import PIL.Image
import plotly.express as px
import polars as pl
import pytest
from IPython.display import Markdown
from matplotlib.figure import Figure
from support.turns import calls_of

from squilla_nb import tool
from squilla_nb.testing import call

NOTES = {"id": list(range(70)), "note": [f'{n}, a "long" note ' + "word " * 30 + "end" for n in range(70)]}


def returned(value, **policy):
    return calls_of([call("give")], [tool(lambda: value, name="give", **policy)])[0]


def figure():
    axes = Figure().subplots()
    axes.plot([1, 4])
    axes.set_title("Depths")
    return axes.figure


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frame_arrives_whole(library):
    table, _, note = returned(library.DataFrame(NOTES)).result.rpartition("\n")
    assert pd.read_csv(io.StringIO(table)).to_dict("list") == NOTES and note == "[70 rows × 2 columns as CSV; whole]"


def test_a_frame_keeps_its_labels_and_a_large_one_says_what_is_left_out():
    assert returned(pd.Series({"Oslo": 1.5}, name="depth")).result.startswith(",depth\nOslo,1.5\n")
    assert returned(pd.DataFrame({"a": [7, 8]})[1:]).result.startswith(",a\n1,8\n")
    large = returned(pd.DataFrame({"a": range(5_000)})).result
    assert large.endswith("\n999\n[5,000 rows × 1 column as CSV; only the first 1,000 rows are here]")
    assert "word end" in returned({"rows": pd.DataFrame(NOTES)}).result


@pytest.mark.parametrize("run_in", ["thread", "process"])
def test_a_pillow_image_is_seen(run_in):
    (image,) = returned(PIL.Image.new("RGB", (2048, 512), "red"), run_in=run_in).images
    with PIL.Image.open(io.BytesIO(base64.b64decode(image.base64))) as picture:
        assert picture.size == (1024, 256) and picture.getpixel((0, 0))[:3] == (255, 0, 0)


def test_a_figure_is_seen_and_has_words_for_a_model_that_cannot_see():
    ended = returned({"fit": 0.5, "plot": figure()})
    assert ended.result == '{"fit": 0.5, "plot": "[Figure, attached as picture 1]"}'
    assert 'titled "Depths"' in ended.images[0].description and "y: 1, 4" in ended.images[0].description


def test_pictures_beyond_the_limit_are_named():
    ended = returned({(n, n): PIL.Image.new("L", (4, 4)) for n in range(7)})
    assert len(ended.images) == 6 and ended.result.count("left out: a result may have 6 pictures") == 1


def test_charts_and_rich_displays_are_read():
    assert "x: a, b; y: 3, 5" in returned(px.bar(x=["a", "b"], y=[3, 5])).result
    assert returned(Markdown("**done**")).result == "**done**"
    assert returned(pd.DataFrame({"a": [1]}).style).result == "|  | a |\n| 0 | 1 |"
