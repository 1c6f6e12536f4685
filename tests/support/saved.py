"""Builds saved notebooks for the `squilla` command, and runs it in this process."""

import json

from click.testing import CliRunner
from nbformat import v4

from squilla_nb.cli import main
from squilla_nb.journal.record import Record, RecordedCall, RecordedRound

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def squilla(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def save(*cells, name="a.ipynb", **metadata):
    notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": cells}
    with open(name, "w", encoding="utf-8") as file:
        json.dump(notebook, file)
    return name


def cell(source, *outputs, **metadata):
    return {**v4.new_code_cell(source), "outputs": list(outputs), "metadata": metadata}


def shown(data, **metadata):
    return {"output_type": "display_data", "data": data, "metadata": metadata}


def frame(df):
    return shown({"text/html": df._repr_html_(), "text/plain": repr(df)})


def printed(text, name="stdout"):
    return {"output_type": "stream", "name": name, "text": text}


def error(name, value):
    return {"output_type": "error", "ename": name, "evalue": value, "traceback": ["line 1: hidden_code()"]}


def answered(prompt, answer="Fine.", *, code=(), result="", head="Done · m", id="t1", **metadata):
    """Return a turn's output. `code` has the arguments of each call of run_python."""
    calls = tuple(
        RecordedCall(f"c{n}", "run_python", json.dumps(given), "ok", result, 0, 1, replay="run")
        for n, given in enumerate(code)
    )
    rounds = [RecordedRound("Let me look.", 0, 1, calls)] * bool(calls) + [RecordedRound(answer, 1, 2)]
    record = Record(id, 1_767_225_600_000, "q", "m", prompt, tuple(rounds))
    data = {"text/html": '<div class="squilla-timeline"></div>', "text/plain": f"{head}\n\n{answer}"}
    return shown(data, **{"squilla_record": json.loads(json.dumps(record.as_json())), **metadata})


def turn(prompt, answer="Fine.", *more, **options):
    return cell(f"%%agent\n{prompt}", answered(prompt, answer, **options), *more)
