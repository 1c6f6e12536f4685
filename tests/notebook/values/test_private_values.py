"""Below the level samples, no value is sent. Marked values are planted in each kind of object and output."""

import json
import random
import re
import string

import pytest

SETUP = """
import collections, dataclasses, enum, gzip, sqlite3, types, warnings
import attrs, duckdb, numpy as np, openpyxl, pandas as pd, polars as pl, scipy.sparse, sqlalchemy, xarray as xr
import altair, bokeh.plotting, plotly.graph_objects, statsmodels.formula.api as smf
from IPython.display import HTML, JSON, Markdown, Math, display
from matplotlib.figure import Figure
from sklearn import feature_extraction, linear_model, pipeline, preprocessing, tree
warnings.simplefilter("ignore")
df = pd.read_csv("patients.csv")
def stored(connection, frame, name="patients"):
    frame.to_sql(name, connection, index=False)
    return connection
def ducked(query):
    (connection := duckdb.connect()).execute("CREATE TEMP TABLE source AS FROM 'patients.csv'").fetchall()
    connection.execute(query).fetchall()
    return connection
def workbook(sheets):
    with pd.ExcelWriter("book.xlsx") as writer:
        for name, sheet in sheets:
            sheet.to_excel(writer, sheet_name=name, index=False)
    return "book.xlsx"
def drawn():
    (axes := Figure().subplots()).bar(df.name, df.dose, label=df.name[0])
    axes.set(title=df.name[1], xlabel=df.treatment[0]); axes.legend()
    return axes
Slotted = dataclasses.make_dataclass("Slotted", ["who", "rows"], slots=True)
"""
# Each object, and paths into it. The code spells out no value, since code is sent.
OBJECTS = {
    "df.set_index('name')": ".iloc[0] .index .T .values .iloc[:2] .dose .iloc[0].name",
    "df.set_index('name').iloc[0]": ".name .index",
    "df.set_index('dose').iloc[0]": "",
    "df.set_index('name').rename_axis(None).T": ".columns .dtypes .iloc[:,0]",
    "df.groupby(['name', 'treatment']).dose.sum()": "",
    "df.treatment.astype('category')": ".dtype .cat.categories",
    "df.treatment.value_counts()": "",
    "pd.crosstab(df.name, df.treatment)": ".columns .iloc[:,0]",
    "df.pivot(index='name', columns='treatment', values='dose').rename_axis(columns=None).reset_index()": "",
    "df.pivot_table(index='name', columns='dose', values=['visits'])": "",
    "df.groupby(['name', 'treatment']).size().unstack()": "",
    "pd.get_dummies(df)": "",
    "pd.get_dummies(df.treatment.str.upper(), dtype=float)": "",
    "pd.DataFrame({name: [1] for name in df.name})": "",
    "pd.DataFrame({'treatment_' + name: [1] for name in df.treatment})": "",
    "pd.DataFrame([df.visits.tolist()], columns=df.dose.tolist())": "",
    "pl.DataFrame(df.to_dict('list'))": "[0] ['name'] .schema",
    "pl.DataFrame(df.to_dict('list')).pivot('treatment', index='name', values='dose')": "",
    "pl.DataFrame(df.to_dict('list')).to_dummies().lazy()": "",
    "pl.DataFrame(df.to_dict('list')).to_dummies().to_struct()": "",
    "pl.Series(df.name.tolist(), dtype=pl.Enum(df.name.tolist()))": "",
    "pd.crosstab(df.name, df.treatment).to_records()": "",
    "xr.DataArray(df.set_index('name').dose).to_dataset('name')": "",
    "dict(list(df.groupby('name')))": ".nothing",
    "[df, pd.crosstab(df.name, df.treatment)]": "[1]",
    "dict(zip(df.name, df.dose))": "['nothing']",
    "types.SimpleNamespace(**dict(zip(df.name, df.dose)))": ".Zq",
    "collections.namedtuple('Doses', df.name)(*df.dose)": "[0]",
    "Slotted(df.name[0], df)": ".who .rows",
    "attrs.make_class('Held', ['who'])(df.name[0])": "",
    "enum.Enum('Who', df.name.tolist())(1)": "",
    "dataclasses.make_dataclass('Doses', df.name)(*df.dose)": "",
    "ducked('CREATE TABLE t AS FROM source SELECT list(name) AS n').sql(f'SELECT {{{df.name[0]}: 1}} AS s')": "",
    "df.dose[0]": "",
    "df.name[0]": "[:8]",
    "scipy.sparse.csr_matrix(df[['dose']])": ".data",
    "stored(sqlite3.connect(':memory:'), df)": "['patients'] ['Zq']",
    "stored(sqlite3.connect(':memory:'), df, df.name[0])": "",
    "stored(sqlite3.connect(df.name[0] + '.db'), pd.get_dummies(df))": "['patients']",
    "stored(sqlalchemy.create_engine('sqlite://'), df)": "['patients'] .url",
    "ducked('CREATE TABLE wide AS PIVOT source ON treatment USING sum(dose)')": "['wide']",
    "ducked('CREATE TYPE who AS ENUM (FROM source SELECT name); CREATE TABLE t AS FROM source SELECT name::who AS n')": "['t']",  # noqa: E501
    "ducked('SELECT 1').sql('PIVOT source ON name USING sum(dose)')": "",
    "pd.ExcelFile(workbook(df.groupby('name')))": ".sheet_names",
    "openpyxl.load_workbook(workbook([('all', df)]))": "['all']",
    "smf.ols('dose ~ treatment', df).fit()": ".params .model .model.exog_names",
    "smf.ols('dose ~ ' + '+'.join(df.treatment), df.join(pd.get_dummies(df.treatment))).fit()": "",
    "linear_model.Ridge(alpha=df.dose[0]).fit(pd.get_dummies(df.treatment), df.dose)": ".coef_ .feature_names_in_",
    "tree.DecisionTreeClassifier(class_weight=dict.fromkeys(df.name, 1)).fit(df[['dose']], df.name)": ".classes_",
    "pipeline.make_pipeline(preprocessing.OneHotEncoder(), linear_model.Ridge()).fit(df[['name']], df.dose)": "[0]",
    "feature_extraction.text.CountVectorizer(lowercase=False).fit(df.name)": ".vocabulary_",
    "drawn()": ".figure",
    "plotly.graph_objects.Figure({'type': 'bar', 'x': df.name, 'name': df.name[0]}, {'title': df.name[1]})": "",
    "altair.Chart(df, title=df.name[0]).mark_bar().encode(x='name', y='dose')": "",
    "[plot := bokeh.plotting.figure(title=df.name[0]), plot.scatter(df.dose, df.visits)][0]": "",
}
OUTPUTS = [
    *("print(df)", "df", "display(df.style)", "HTML(df.to_html())", "Markdown(df.name[0])", "Math(df.name[0])"),
    *("JSON(df.to_dict())", "drawn().figure", "int(df.name[0])", "smf.ols('dose ~ name', df).fit().summary()"),
    "display({'application/vnd.plotly.v1+json': {'data': [{'type': 'bar', 'x': df.name.tolist()}]}}, raw=True)",
    "display({'application/vnd.vegalite.v5+json': {'mark': 'bar', 'title': df.name[0]}}, raw=True)",
]
FILES = """
%matplotlib inline
df.to_parquet("p.parquet"); df.to_excel("p.xlsx"); df.to_csv("p.csv.gz")
(document := __import__("docx").Document()).add_paragraph(df.name[0]); document.save("p.docx")
(figure := Figure()).text(0, 0, df.name[0]); figure.savefig("p.pdf"); del figure, document
"""
READS = [("read_file", {"path": f"p.{kind}"}) for kind in ("parquet", "xlsx", "csv.gz", "docx", "pdf")]
READS += [("grep_search", {"pattern": "Zq"}), *(("run_python", {"code": code}) for code in OUTPUTS)]
MARK = re.compile(r"zq[a-z]{5}|7\d\d919", re.IGNORECASE)


def plant(folder, seed):
    """Write a table in which each name, treatment and dose fits MARK."""
    chance = random.Random(seed)

    def word():
        return "Zq" + "".join(chance.choices(string.ascii_lowercase, k=5))

    doses = chance.sample(range(100), chance.randint(4, 7))
    rows = [f"{word()},{word()},7{dose:02}919,{chance.randint(1, 9)}" for dose in doses]
    (folder / "patients.csv").write_text("\n".join(["name,treatment,dose,visits", *rows]))
    return chance


def leaks(text):
    """Return each marked value with what precedes it. Ids of cells and pictures are random, and so are left out."""
    text = re.sub(r"\b[0-9a-f]{8}\b|base64,[\w+/=]+", "", text)
    return [text[max(0, found.start() - 60) : found.end()] for found in MARK.finditer(text)]


@pytest.mark.parametrize("seed", range(2))
def test_at_schema_no_object_gives_a_value_away(kernel, server, folder, seed):
    chance = plant(folder, seed)
    made = chance.sample(list(OBJECTS), len(OBJECTS))
    kernel.run(SETUP + "\n".join(f"x{number} = {code}" for number, code in enumerate(made)))
    paths = [f"x{number}{path}" for number, code in enumerate(made) for path in ["", *OBJECTS[code].split()]]
    looks = [("inspect_variable", {"name": path}) for path in paths]
    server.script(looks, "Seen.")
    kernel.run("%squilla privacy schema\n%agent Look.")
    for _ in range(5):  # each turn tells of the variables that had no room before
        kernel.run("%agent More.")
    told = "\n".join(server.said("user"))
    assert [number for number in range(len(made)) if f"- x{number}: " not in told] == []
    assert leaks(json.dumps(server.requests[-1])) == []
    assert "patients (" in told and "'visits' int64" in told and "dose INTEGER" in told

    server.script(looks, "Seen.")
    kernel.run("%squilla reset\n%squilla privacy samples\n%agent Look again.")
    results = zip(paths, server.said("tool"), strict=True)
    shown = {re.match(r"\w+", path)[0] for path, text in results if leaks(text)}  # so each holds a marked value
    assert [code for number, code in enumerate(made) if f"x{number}" not in shown] == []


@pytest.mark.parametrize("level", ["schema", "none", "samples"])
def test_below_samples_no_output_or_file_gives_a_value_away(page, kernel, server, folder, level):
    plant(folder, 2)
    nb = page(SETUP, FILES, f"%squilla privacy {level}", *OUTPUTS)
    for number in range(len(nb.cells)):
        nb.run(number, check=False)
    cells = [("read_cell", {"cell": cell["id"]}) for cell in nb.cells[3:]]
    results = [("inspect_variable", {"name": f"Out[{cell['execution_count']}]"}) for cell in nb.cells[3:]]
    server.script([*READS, *cells, *results], "Seen.")
    nb.add("%agent -y Explain the tables and charts above.", answers=["n"] * 60)
    if level == "samples":  # which shows that each of them holds a marked value
        said = server.said("tool")[: len(READS) + len(cells)]
        unmarked = [call for call, text in zip([*READS, *OUTPUTS], said, strict=True) if not leaks(text)]
        assert unmarked == [("run_python", {"code": "drawn().figure"})]  # which gives a picture
        assert "data:image" in json.dumps(server.requests[-1])
    else:
        sent = json.dumps(server.requests)
        assert leaks(sent) == [] and "data:image" not in sent


def test_a_table_that_the_agent_or_a_magic_reshapes_keeps_its_labels_private(kernel, server, folder):
    plant(folder, 3)
    reshape = "pd.get_dummies(pd.read_csv('patients.csv'))"
    kernel.run(f"import pandas as pd\n%squilla privacy schema\n%time timed = {reshape}")
    looks = [("inspect_variable", {"name": name}) for name in ("timed", "own", "last")]
    server.script([("run_python", {"code": f"wide = {reshape}; own = wide.copy()"})], looks)
    kernel.run(f"last = {reshape}\n%agent -y Go.")
    assert leaks(json.dumps(server.requests)) == []
    assert all("whose labels may be values" in text for text in server.said("tool")[1:])


def test_ordinary_columns_are_still_sent_beside_a_reshaped_table(kernel, server, folder):
    plant(folder, 4)
    kernel.run(
        "import pandas as pd\ndf = pd.read_csv('patients.csv')\nlong = df.melt('name'); means = df.describe()\n"
        "wide = pd.get_dummies(df); sums = df.groupby('name').agg({'dose': ['sum']}); column = df['visits']"
    )
    kernel.run("%squilla privacy schema\n%agent Go.")
    lines = dict(re.findall(r"- (\w+): (.*(?:\n    .*)*)", server.said("user")[0]))
    assert all("'visits'" in lines[name] for name in ("df", "wide", "means", "column")) and "'value'" in lines["long"]
    assert "('dose', 'sum')" in lines["sums"] and "index 'name'" in lines["sums"] and "private" not in lines["df"]
