"""Takes the timeline's picture in real JupyterLab, on a scripted model: python -m scripts.screenshot."""

import tempfile
from pathlib import Path

from playwright.sync_api import expect

from tests.support.lab import jupyterlab

SETUP = '''\
%load_ext squilla_nb
import asyncio, pandas as pd
from squilla_nb import tool
from squilla_nb.testing import ScriptedModel, call

cohort, visits = pd.DataFrame({"id": ["42", "107"]}), pd.DataFrame({"id": ["00000042", "00000107"]})

@tool(concurrency="safe")
async def lookup_site(site: str, seconds: float):
    print("asking the registry")
    await asyncio.sleep(seconds)
    return "ids have eight digits"

code = """cohort["id"] = cohort["id"].str.zfill(8)
merged = cohort.merge(visits, on="id")
len(merged)"""
sites = [call("lookup_site", site=site, seconds=s) for site, s in [("Oslo", 1.6), ("Lima", 2.9), ("Pune", 2.2)]]
reads = [call("read_file", path="codebook.md"), call("grep_search", pattern="patient_id")]
answer = "The join lost rows because `cohort.id` had lost its leading zeros. With them restored, **both rows match**."
first = "The keys look different, so I'll check the codebook and ask each site before I change anything."
script = ScriptedModel([[first, *reads, *sites, call("run_python", code=code)], answer])
%squilla model $`script`'''


def main() -> None:
    with tempfile.TemporaryDirectory() as work, tempfile.TemporaryDirectory() as home:
        Path(work, "codebook.md").write_text("patient_id: eight digits\n")
        with jupyterlab(Path(work), Path(home)) as lab:
            lab.create("a.ipynb", SETUP, "%%agent -t lookup_site\nWhy did the join lose rows?", "")
            lab.command("notebook:run-all-cells")
            expect(lab.output(1)).to_contain_text("Approve run_python?")
            lab.page.wait_for_timeout(900)
            lab.cell(1).screenshot(path=Path(__file__).parents[1] / "docs" / "timeline.png")


if __name__ == "__main__":
    main()
