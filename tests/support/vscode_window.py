"""A notebook in our real VS Code extension, which Deno runs on a stand-in for the editor."""

import json
import os
import subprocess
from pathlib import Path

from .page import _as_saved


class Window:
    def __init__(self, kernel, *sources):
        import deno

        command = [deno.find_deno_bin(), "run", "-A", "--no-config", Path(__file__).with_name("vscode_stand_in.js")]
        env = os.environ | {"DENO_NO_UPDATE_CHECK": "1", "NO_COLOR": "1"}
        self.process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.kernel = kernel
        self.call("format")  # it listens once it answers
        for index, source in enumerate(sources):
            self.call("insert", index, source)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate(timeout=10)

    def call(self, *words):
        self.process.stdin.write(json.dumps(words).encode() + b"\n")
        self.process.stdin.flush()
        return json.loads(self.process.stdout.readline())

    def each(self, field):
        return [cell[field] for cell in self.call("cells")]

    def run(self, index):
        """Run a cell with the request that VS Code's Jupyter extension sends."""
        cell = self.call("cells")[index]
        ran = self.kernel.run(cell["source"], stdin=True, cell_id=cell["uri"])
        self.call("show", self.each("uri").index(cell["uri"]), list(map(_as_saved, ran.outputs)))
        return ran

    def press(self, index, label):
        self.kernel.until(lambda: label in self.call("bar", index))
        self.call("press", index, label)

    def said(self):
        return self.kernel.until(lambda: self.call("take", "messages"))[0]

    def run_as_asked(self):
        """Run the cells that a button has asked for, and return their indexes."""
        indexes = self.kernel.until(lambda: self.call("take", "toRun"))
        for index in indexes:
            self.run(index)
        self.call("ran")
        return indexes
