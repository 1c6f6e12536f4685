"""Real JupyterLab in the Chromium on PATH."""

import contextlib
import json
import os
import secrets
import shutil
import subprocess
import sys

import nbformat
from playwright.sync_api import expect, sync_playwright

from . import wait_until

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
_OF_OTHER_TESTS = ["jupyter-matplotlib", "jupyterlab-jupytext", "jupyterlab-plotly"]  # they slow each page's load
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


class Lab:
    def __init__(self, root, page, url, is_lab, subfolder=""):
        self.folder, self.page = root / subfolder, page
        self._root, self._url, self._is_lab = root, url, is_lab

    def _path(self, name):
        return (self.folder / name).relative_to(self._root).as_posix()

    def create(self, name, *cells):
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in cells]
        notebook = nbformat.v4.new_notebook(cells=cells)
        notebook.metadata.kernelspec = kernelspec
        nbformat.write(notebook, self.folder / name)
        self.open(name)

    def new_tab(self, subfolder=""):
        return Lab(self._root, self.page.context.new_page(), self._url, self._is_lab, self._path(subfolder))

    def beside(self, folder, home, **options):
        """Start another server, and open it in the same browser."""
        return _served(self.page.context.browser, folder, home, **options)

    def shut_down_kernels(self):
        for session in self.page.request.get(self._url.format("api/sessions")).json():
            self.page.request.delete(self._url.format(f"api/sessions/{session['id']}"))

    def open(self, name):
        place = f"lab/workspaces/{secrets.token_hex(4)}/tree" if self._is_lab else "notebooks"
        self.page.goto(self._url.format(f"{place}/{self._path(name)}"))
        self.until_open()

    def until_open(self):
        expect(self.page.locator(".jp-Notebook .jp-Cell").first).to_be_visible()
        self.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def reload(self):
        """Reload the page. Its kernel may be busy."""
        self.page.reload()
        kernel = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
        self.page.wait_for_function(
            f"{kernel}?.connectionStatus == 'connected' && jupyterapp.shell.currentWidget.context.isReady"
        )

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {name}")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def _on_notebook(self, body, *arguments):
        script = "async args => { const panel = jupyterapp.shell.currentWidget, model = panel.model.sharedModel; BODY }"
        return self.page.evaluate(script.replace("BODY", body), list(arguments))

    def _on_cell(self, index, body):
        """Select a cell and act in one step, as JupyterLab may give the focus back to the last cell a moment later."""
        self._on_notebook(f"panel.content.activeCellIndex = args[0]; {body}", index)

    def sources(self):
        return self._on_notebook("return model.cells.map(cell => cell.source)")

    def select(self, index):
        self._on_cell(index, "")

    def type(self, index, source):
        self._on_notebook("model.cells[args[0]].setSource(args[1])", index, source)

    def insert(self, index, source):
        self._on_notebook("model.insertCell(args[0], {cell_type: 'code', source: args[1]})", index, source)

    def delete(self, index):
        self._on_cell(index, "await jupyterapp.commands.execute('notebook:delete-cell')")

    def start(self, index):
        self._on_cell(index, "jupyterapp.commands.execute('notebook:run-cell')")

    def run(self, index, source=None):
        """Run a cell to its end, after typing over it. The index after the last makes a new cell."""
        if source is not None:
            (self.insert if index == len(self.sources()) else self.type)(index, source)
        self._on_cell(index, "await jupyterapp.commands.execute('notebook:run-cell')")
        return self.output(index)

    def run_all(self):
        self._on_notebook("await jupyterapp.commands.execute('notebook:run-all-cells')")

    def rename(self, name):
        self._on_notebook("await panel.context.rename(args[0])", name)

    def restart(self):
        self._on_notebook("await panel.sessionContext.restartKernel()")
        self.until_open()

    def save(self, name):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.folder / name, as_version=4)


@contextlib.contextmanager
def jupyterlab(folder, home, **options):
    """`home` takes Jupyter's own files, such as the signatures of trusted notebooks. `app` may be "notebook"."""
    with sync_playwright() as playwright:
        expect.set_options(timeout=60_000)
        with _served(playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET), folder, home, **options) as lab:
            yield lab


@contextlib.contextmanager
def _served(browser, folder, home, app="jupyterlab", link=True, anywidget=True, windowing="none", **env):
    (page_config := home / "config" / "labconfig" / "page_config.json").parent.mkdir(parents=True, exist_ok=True)
    disabled = {"squilla-nb": not link, "anywidget": not anywidget, **dict.fromkeys(_OF_OTHER_TESTS, True)}
    page_config.write_text(json.dumps({"disabledExtensions": disabled}))
    settings = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": windowing},
    }
    for plugin, values in settings.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ["CONFIG", "DATA", "RUNTIME"]
    env |= {f"JUPYTER_{place}_DIR": str(home / place.lower()) for place in places}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces")}
    token = secrets.token_hex(16)
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", "--LabApp.news_url="]
    options += ["--LabApp.extension_manager=readonly", f"--IdentityProvider.token={token}"]
    options += [f"--ServerApp.jpserver_extensions={name}=False" for name in ("jupyter_lsp", "jupyterlab_jupytext")]
    options += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with (home / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", app, *options], cwd=folder, env=os.environ | env, stdout=log, stderr=log
        )
    try:
        info = home / "runtime" / f"jpserver-{server.pid}.json"
        wait_until(lambda: info.exists() and info.read_text().rstrip().endswith("}"), 60)
        url = f"http://127.0.0.1:{json.loads(info.read_text())['port']}/{{}}?token={token}"
        with browser.new_context(viewport={"width": 1150, "height": 1000}) as tabs:
            tabs.set_default_timeout(60_000)
            yield Lab(folder, tabs.new_page(), url, app == "jupyterlab")
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(10)
        server.kill()  # with its kernels gone, it may wait for good on a thread that a late request started
        server.wait()
