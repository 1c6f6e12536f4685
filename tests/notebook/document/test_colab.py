"""Colab, as a stand-in: its requests' metadata, its `get_ipynb` request, and its secrets. The real one is untried."""

import json
import shutil

import pytest
from support.kernel import FORGET, PRELUDE
from support.page import _as_saved

STAND_IN = """
def _install():
    import json, pathlib, sys, threading, types

    def from_page(name):
        assert threading.current_thread() is threading.main_thread()
        return json.loads(pathlib.Path({page!r}).read_text())[name]

    def blocking_request(request_type, request="", timeout_sec=5, parent=None):
        return from_page(request_type)

    sys.modules["google.colab"] = types.ModuleType("google.colab")
    sys.modules["google.colab._message"] = types.SimpleNamespace(blocking_request=blocking_request)
    sys.modules["google.colab.userdata"] = types.SimpleNamespace(get=lambda name: from_page("secrets")[name])

_install()
"""


class Colab:
    def __init__(self, kernel, page):
        self.kernel, self.page, self.secrets, self.cells = kernel, page, {}, []
        kernel.run(STAND_IN.format(page=str(page)))

    def add(self, source):
        self.cells.append({"cell_type": "code", "source": source, "metadata": {"id": f"Xy{len(self.cells)}_AbCdEfGh"}})
        return self.cells[-1]

    def run(self, cell, reply=...):
        cell["outputs"] = []
        reply = {"ipynb": {"cells": self.cells}} if reply is ... else reply
        self.page.write_text(json.dumps({"get_ipynb": reply, "secrets": self.secrets}))
        ran = self.kernel.run(cell["source"], stdin=True, colab={"cell_id": cell["metadata"]["id"]})
        cell["outputs"] = list(map(_as_saved, ran.outputs))
        return ran

    def run_all_in_a_new_runtime(self):
        self.kernel.run(FORGET)
        shutil.rmtree(self.kernel.folder / ".squilla", ignore_errors=True)
        return [self.run(cell) for cell in self.cells]


@pytest.fixture
def colab(kernel, tmp_path):
    yield Colab(kernel, tmp_path / "page.json")
    kernel.run("import sys; [sys.modules.pop(name) for name in list(sys.modules) if name.startswith('google.colab')];")
    kernel.run("sys.modules['squilla_nb.providers.colab_secrets']._answers.clear()")


def test_run_all_replays_in_a_new_runtime_and_a_turn_sees_the_page(colab, server):
    server.script([("run_python", {"code": "total = sum(masses)"})], "It is added up.", "Yes.")
    colab.add(PRELUDE.format(url=server.url))
    colab.add("masses = [1, 2]")
    colab.add("%%agent -y\nAdd them up.")
    colab.run_all_in_a_new_runtime()
    again = colab.run_all_in_a_new_runtime()[-1]
    assert (len(server.requests), colab.kernel.value("total"), "It is added up." in again.text) == (2, 3, True)

    colab.run(colab.add("print('a cell that is ' + 'deleted')"))
    colab.cells[-1] = {"cell_type": "markdown", "source": "Never run: Abisko", "metadata": {"id": "note"}}
    colab.run(colab.add("%agent Is that all?"))
    sent = json.dumps(server.requests[-1])
    assert ("Abisko" in sent, "a cell that is" in sent) == (True, False)


@pytest.mark.parametrize("reply", [None, {"ipynb": {"cells": [7]}}])
def test_a_silent_or_damaged_page_leaves_the_cells_that_have_run(colab, server, reply):
    server.script("Fine.")
    assert "Fine." in colab.run(colab.add("%agent Hello."), reply).text


def test_a_key_comes_from_its_secrets_and_is_masked(colab, server):
    colab.secrets["OPENAI_API_KEY"] = key = "colab0123456789abcdef"
    server.script([("run_python", {"code": "'colab0123456789' + 'abcdef'"})], "Done.")
    try:
        colab.run(colab.add(f"os.environ['OPENAI_BASE_URL'] = {server.url!r}"))
        colab.run(colab.add("%agent -y -m openai-chat:other Hello."))
    finally:
        colab.kernel.run("del os.environ['OPENAI_BASE_URL']")
    assert server.received[-1][1]["authorization"] == f"Bearer {key}"
    assert key not in json.dumps([server.requests, colab.cells])
