"""Records a notebook full of paths and line ends, for other systems to replay: python system_notebook.py NAME.ipynb"""

import os
import sys
import tempfile
from pathlib import Path

import nbclient
import nbformat

SCRIPT = r"""%load_ext squilla_nb
import glob, os
from pathlib import Path
import pandas as pd
from squilla_nb.testing import ScriptedModel, call

def replies(prompt):
    def python(code):
        return [call("run_python", code=code)]

    if "Find" in prompt:
        looks = [call("list_dir", path=folder.name), call("glob_search", pattern=os.path.join("**", "*.csv"))]
        looks += [call("grep_search", pattern="Lima", glob="*.csv"), call("read_file", path=joined)]
        return [looks, [call("exec_command", command="echo a")], "It is in `table`, or `joined`."]
    if "Load" in prompt:
        remark = "# A call's row shows how its code starts, and nbval compares that. So the whole path comes later."
        load = f"{remark}\ndf = pd.read_csv({str(table.absolute())!r})\nprint(table, table.absolute(), joined)\ndf"
        return [python(load), python("glob.glob('*/*.csv'), table, os.getcwd()"), "`df` has 2 sites."]
    write = python("Path('notes.txt').write_text('first\\nsecond\\n');")
    olds = {"notes.txt": "first", joined: "Oslo"}
    edits = [call("edit_file", path=path, old=old, new="Pune") for path, old in olds.items()]
    return [write, edits, python("print(open('notes.txt').read(), open(joined).read())"), "Renamed."]

script = ScriptedModel(replies)
%squilla model $`script`
%squilla approve all"""
CELLS = [
    SCRIPT,
    'folder = Path("my données")\ntable, joined = folder / "depths 1.csv", os.path.join(folder, "depths 1.csv")',
    "%agent Find the table.",
    "%agent Load table.",
    "%agent Rename the first site.",
    "print(open('notes.txt').read().split(), df.depth.sum())",
]


def write_data(folder, line_end=os.linesep):
    (folder / "my données").mkdir()
    (folder / "my données" / "depths 1.csv").write_text("site,depth\nOslo,12.5\nLima,40.25\n", newline=line_end)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        write_data(Path(folder))
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, CELLS)))
        nbclient.execute(notebook, cwd=folder, record_timing=False, store_widget_state=False)
    Path(sys.argv[1]).write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
