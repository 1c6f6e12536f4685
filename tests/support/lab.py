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
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


class Lab:
    def __init__(self, folder, page, url, is_lab):
        self.folder, self.page, self._url, self._is_lab = folder, page, url, is_lab

    def create(self, name, *cells):
        kernelspec = {"name": "python3", "display_name": "Python 3", "language": "python"}
        notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
        notebook.metadata.kernelspec = kernelspec
        nbformat.write(notebook, self.folder / name)
        self.open(name)

    def open(self, name):
        place = f"lab/workspaces/{secrets.token_hex(4)}/tree" if self._is_lab else "notebooks"
        self.page.goto(self._url.format(f"{place}/{name}"))
        expect(self.page.locator(".jp-Notebook .jp-Cell").first).to_be_visible()
        self.page.wait_for_function("jupyterapp.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'")
        self.page.evaluate("jupyterapp.shell.collapseLeft()")

    def command(self, name, **arguments):
        self.page.evaluate("([name, args]) => { jupyterapp.commands.execute(name, args) }", [name, arguments])

    def cell(self, index):
        return self.page.locator(".jp-Notebook .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def save(self, name):
        self.page.evaluate("jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.folder / name, as_version=4)


@contextlib.contextmanager
def jupyterlab(folder, home, app="jupyterlab", **env):
    """`home` takes Jupyter's own files, such as the signatures of trusted notebooks. `app` may be "notebook"."""
    for plugin, values in _SETTINGS.items():
        path = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))
    places = ["CONFIG", "DATA", "RUNTIME"]
    env |= {f"JUPYTER_{place}_DIR": str(home / place.lower()) for place in places}
    env |= {"JUPYTERLAB_SETTINGS_DIR": str(home / "settings"), "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces")}
    token = secrets.token_hex(16)
    options = ["--no-browser", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser", "--LabApp.news_url="]
    options += ["--LabApp.extension_manager=readonly", f"--IdentityProvider.token={token}"]
    options += ["--allow-root"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    with (home / "lab.log").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", app, *options], cwd=folder, env=os.environ | env, stdout=log, stderr=log
        )
    try:
        info = home / "runtime" / f"jpserver-{server.pid}.json"
        wait_until(lambda: info.exists() and info.read_text().rstrip().endswith("}"), 60)
        url = f"http://127.0.0.1:{json.loads(info.read_text())['port']}/{{}}?token={token}"
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
            page = browser.new_page(viewport={"width": 1150, "height": 1000})
            page.set_default_timeout(60_000)
            expect.set_options(timeout=60_000)
            yield Lab(folder, page, url, app == "jupyterlab")
    finally:
        server.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(10)
        server.kill()  # with its kernels gone, it may wait for good on a thread that a late request started
        server.wait()
