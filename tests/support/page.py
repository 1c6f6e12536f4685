"""A notebook that a test edits and runs on a real kernel, much faster than in a browser.

It sends what JupyterLab sends. With `source="link"` it also answers as our extension does.
browser/test_link.py checks the real extension.
"""

import json
import uuid

import nbformat

from .kernel import FORGET, TAKES_CLICKS

_OUTPUT_FIELDS = ("name", "text", "data", "metadata", "ename", "evalue", "traceback", "execution_count")


def markdown(source, **fields):
    return nbformat.v4.new_markdown_cell(source, **fields)


def code(source, **fields):
    return nbformat.v4.new_code_cell(source, **fields)


def _as_saved(output):
    kinds = {"text": "stream", "ename": "error", "execution_count": "execute_result"}
    kind = next((kind for field, kind in kinds.items() if field in output), "display_data")
    return {"output_type": kind} | {field: output[field] for field in _OUTPUT_FIELDS if field in output}


class Page:
    """`source` is where the kernel can find the document: "link", "file" (saved before each run) or "log"."""

    def __init__(self, kernel, prelude, cells, source="link", name="a.ipynb"):
        self.kernel, self.source, self.name, self._prelude = kernel, source, name, prelude
        self.cells = [code(cell) if isinstance(cell, str) else cell for cell in cells]
        self.answers_the_link = True
        self.offered = None  # the Refresh that the kernel has offered
        self._deleted, self._comm = [], uuid.uuid4().hex
        self.restart()

    @property
    def sources(self):
        return [cell["source"] for cell in self.cells]

    def id(self, index):
        return self.cells[index]["id"]

    def restart(self):
        """Start a new session with no variables, in the same process."""
        self.views, self._views_comm = {}, None  # what the kernel says of each cell's turn
        self.kernel.run(FORGET)
        self.kernel.run(self._prelude)
        if self.source != "log":
            self.kernel.run(f"__session__ = {str(self.kernel.folder / self.name)!r}")

    def save(self):
        notebook = nbformat.from_dict({"nbformat": 4, "nbformat_minor": 5, "metadata": {}, "cells": self.cells})
        (self.kernel.folder / self.name).write_text(nbformat.v4.writes(notebook), encoding="utf-8")

    def delete(self, index):
        self._deleted.append(self.cells.pop(index)["id"])

    def strip_outputs(self):
        """Do what nbstripout does, and lose the journal too, as a clone has none."""
        for cell in self.cells:
            cell.update({"outputs": [], "execution_count": None} if cell["cell_type"] == "code" else {})
        self.save()
        (self.kernel.folder / ".squilla" / "journal.jsonl").unlink(missing_ok=True)

    def edit(self, index, old, new):
        assert old in self.cells[index]["source"]
        self.cells[index]["source"] = self.cells[index]["source"].replace(old, new)

    def _ask_kernel(self, call, cell_id):
        self.kernel.on_comm = self._on_comm
        line = f"get_ipython().magics_manager.registry['AgentMagics'].{call}"
        metadata = {"squilla_link": {"version": 1, "comm": self._comm}}
        return self.kernel.run(line, cell_id=cell_id, client=self._comm, history=False, **metadata).printed.strip()

    def buttons(self, index):
        return self.views[self.id(index)]["actions"]

    def press(self, index, button):
        """Press a button under a turn, and return what it says."""
        return self._ask_kernel(f"press({self.views[self.id(index)]['view']!r}, {button!r})", self.id(index))

    def say_order(self):
        """Tell the kernel which cells there are, as the page does after any change."""
        cells = [cell["id"] for cell in self.cells if cell["cell_type"] == "code"]
        self.kernel.say(self._views_comm, kind="order", notebook=self.name, cells=cells)

    def mark(self, index):
        """Return why the kernel last said that a cell's answer is out of date, or ""."""
        return self.views[self.id(index)].get("outdated", "")

    def plan_refresh(self):
        return json.loads(self._ask_kernel("plan_refresh()", self.id(0)))

    def refresh(self, plan=None, **options):
        """Run the cells that a Refresh lists, up to the first that fails. Return their runs, by index."""
        ran = {}
        for row in (plan or self.plan_refresh())["cells"]:
            if all(cell.status == "ok" for cell in ran.values()):
                ran[self._index(row["id"])] = self.run(self._index(row["id"]), wish="renew", **options)
        return ran

    def add(self, source, index=None, **options):
        """Insert a cell, by default at the end, and run it."""
        index = len(self.cells) if index is None else index
        self.cells.insert(index, code(source))
        return self.run(index, **options)

    def run(self, index, source=None, *, check=True, answers=(), wish=None):
        """Run a cell, after typing over it. `answers` are typed at its prompts, and `wish` is a button's."""
        cell = self.cells[index]
        cell.update(source=cell["source"] if source is None else source, outputs=[], execution_count=None)
        if self.source == "file":
            self.save()
        metadata = {"deletedCells": self._deleted}
        if self.source == "link":
            metadata["squilla_link"] = {"version": 1, "comm": self._comm, **({wish: True} if wish else {})}
            metadata["squilla_link"] |= {} if TAKES_CLICKS else {"notebook": self._read({})}
        self._deleted, self.kernel.on_comm = [], self._on_comm
        self.kernel.answers.extend(answers)
        ran = self.kernel.attempt(cell["source"], cell_id=cell["id"], stdin=True, client=self._comm, **metadata)
        self.kernel.answers.clear()
        cell.update(outputs=list(map(_as_saved, ran.outputs)), execution_count=ran.reply.get("execution_count"))
        for payload in ran.reply.get("payload", ())[:1]:
            self.cells.insert(self.cells.index(cell) + 1, code(payload["text"]))
        assert ran.status == "ok" or not check, ran.error
        return ran

    def run_all(self, *, check=True, answers=()):
        """Run the cells that are there at the start, up to the first that fails."""
        ran = []
        for cell in [cell for cell in self.cells if cell["cell_type"] == "code"]:
            if cell in self.cells and (not ran or ran[-1].status == "ok"):
                ran.append(self.run(self.cells.index(cell), check=check, answers=answers))
        return ran

    def _on_comm(self, id, request):
        if "squilla_views" in request:
            self._views_comm = id
            self.views |= {view["cell"]: view for view in request["squilla_views"].get("views", ())}
        if id == self._comm and self.answers_the_link:
            try:
                answer = {"result": getattr(self, f"_{request['operation']}")(request)}
            except LookupError as error:
                answer = {"error": error.args[0]}
            self.kernel.send_comm(id, {"number": request["number"], **answer})

    def _index(self, id, expected=None):
        index = next((index for index, cell in enumerate(self.cells) if cell["id"] == id), None)
        if index is None or expected not in (None, self.cells[index]["source"]):
            raise LookupError(f"the user has {'deleted' if index is None else 'changed'} that cell")
        return index

    def _read(self, _):
        return {"name": self.name, "cells": self.cells}

    def _whole(self, request):
        return self.cells[self._index(request["id"])]

    def _insert(self, request):
        cell = request["cell"] | (
            {"outputs": [], "execution_count": None} if request["cell"]["cell_type"] == "code" else {}
        )
        self.cells.insert(self._index(request["after"]) + 1 if request["after"] else 0, cell)

    def _edit(self, request):
        cell = self.cells[self._index(request["id"], request["expected"])]
        cell.update(source=request["source"], metadata=cell["metadata"] | {"squilla": request["mark"]})

    def _rewrite(self, request):
        self.cells[self._index(request["id"], request["expected"])]["source"] = request["source"]

    def _offerRefresh(self, request):
        self.offered = request["plan"]

    def _mark(self, request):
        self.cells[self._index(request["id"])]["metadata"]["squilla"] = request["mark"]

    def _delete(self, request):
        del self.cells[self._index(request["id"], request["expected"])]

    def _setOutputs(self, request):
        cell = self.cells[self._index(request["id"])]
        cell.update(outputs=request["outputs"], execution_count=request["count"])
        if request["withheld"]:
            cell["metadata"]["squilla"]["withheld"] = request["withheld"]
