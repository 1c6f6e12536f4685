"""Real code-server in the Chromium on PATH, with our extension and a controller of our own in place of Jupyter's."""

import contextlib
import json
import os
import re
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import nbformat
import psutil
from playwright.sync_api import expect, sync_playwright

from squilla_nb import vsix
from tests.support import wait_until
from tests.support.lab import _QUIET, CHROMIUM

ROOT = Path(__file__).resolve().parents[2]
PREFIX = Path(os.environ.get("SQUILLA_CODE_SERVER_DIR") or Path.home() / ".cache/squilla_nb/code-server").absolute()
PACKAGE = "code-server=4.114"
CONTROLLER = {
    "name": "test-controller",
    "publisher": "squilla",
    "version": "0.0.1",
    "engines": {"vscode": "^1.100.0"},
    "main": "main.cjs",
    "activationEvents": ["onNotebook:jupyter-notebook"],
    "contributes": {"commands": [{"command": "test.restart", "title": "Restart Test Kernel"}]},
}
SETTINGS = {
    "chat.disableAIFeatures": True,
    "extensions.ignoreRecommendations": True,
    "files.autoSave": "off",
    "remote.autoForwardPorts": False,
    "telemetry.telemetryLevel": "off",
    "workbench.colorTheme": "Default Dark Modern",
    "workbench.editorLargeFileConfirmation": 100,
    "workbench.secondarySideBar.defaultVisibility": "hidden",
    "workbench.startupEditor": "none",
}
SERVER_OPTIONS = [
    "--bind-addr=127.0.0.1:0",
    "--disable-proxy",
    "--disable-telemetry",
    "--disable-update-check",
    "--disable-workspace-trust",
]
ONLY_LOOPBACK = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


class Editor:
    """One window. It is driven only by its keys, its buttons and its command palette."""

    def __init__(self, page, url, folder):
        self.page = page
        self.folder = folder
        self._url = url
        self._path = None

    def open(self, name, notebook):
        self._path = self.folder / name
        nbformat.write(notebook, self._path)
        self.page.goto(f"{self._url}/?folder={self.folder}")
        as_json = self.page.locator(".editor-instance .view-lines")
        for _ in range(30):  # until the window has found its extensions, it opens a notebook as JSON
            self.page.get_by_role("treeitem", name=name).dblclick()
            expect(self.cell(0).or_(as_json)).to_be_visible()
            if self.cell(0).is_visible():
                return
            self.command("View: Close All Editors")
            self.page.wait_for_timeout(1000)
        raise AssertionError(f"{name} never opened as a notebook.")

    def command(self, title):
        self.page.keyboard.press("F1")
        self.page.locator(".quick-input-box input").fill(f">{title}")
        self.page.locator(".quick-input-list .label-name").get_by_text(title, exact=True).first.click()

    def cell(self, index):
        return self.page.locator(f".notebookOverlay .monaco-list-row[data-index='{index}']")

    def type(self, index, source):
        self.cell(index).locator(".view-lines").click()
        self.page.keyboard.press("Control+a")
        self.page.keyboard.insert_text(source)

    def run(self, index):
        self.cell(index).locator(".view-lines").click()
        self.cell(index).locator(".run-button-container a").first.click()

    def answer(self, question, text):
        expect(self.page.locator(".quick-input-message")).to_contain_text(question)
        self.page.keyboard.type(f"{text}\n")

    def button(self, index, label):
        return self.cell(index).locator(".cell-status-item", has_text=label)

    @property
    def outputs(self):
        return self.page.frame_locator("iframe.webview").frame_locator("#active-frame").locator("body")

    def saved(self, condition):
        """Save the notebook until its file meets a condition, and return it."""
        for _ in range(60):
            self.command("File: Save")
            self.page.wait_for_timeout(500)
            if condition(notebook := nbformat.read(self._path, as_version=4)):
                return notebook
        raise AssertionError(f"The notebook never got there: {notebook.cells}")


def _install_code_server():
    if not CHROMIUM:
        sys.exit("This needs Chromium on PATH. Install it, and run this again.")
    if (PREFIX / "bin" / "code-server").exists():
        return
    if (conda := next(filter(None, map(shutil.which, ["micromamba", "mamba", "conda"])), None)) is None:
        sys.exit("This needs micromamba or conda on PATH, to install code-server. Install one, and run this again.")
    subprocess.run(
        [conda, "create", "-qy", "-p", PREFIX, "--override-channels", "-c", "conda-forge", PACKAGE], check=True
    )


def install_controller(home, env):
    files = {name: Path(__file__).parent / "controller" / name for name in ("main.cjs", "relay.py")}
    vsix.pack(home / "controller.vsix", CONTROLLER, files)
    subprocess.run(["code-server", "--install-extension", home / "controller.vsix"], env=env, check=True)


@contextlib.contextmanager
def _server(home, env):
    """Start code-server, and yield its address."""
    log = home / "server.log"
    with log.open("w") as output:
        server = psutil.Popen(["code-server", *SERVER_OPTIONS], env=env, stdout=output, stderr=output)
    try:
        yield wait_until(lambda: re.search(r"http://127\.0\.0\.1:\d+(?=/)", log.read_text()), 60)[0]
    finally:
        for process in [*server.children(recursive=True), server]:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        server.wait()


@contextlib.contextmanager
def code_server(prepare=install_controller):
    """Yield a window on an empty folder, with an empty home. `prepare` installs what runs its cells."""
    _install_code_server()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        home = Path(temporary)
        (folder := home / "work").mkdir()
        (user := home / ".local/share/code-server/User").mkdir(parents=True)
        (user / "settings.json").write_text(json.dumps(SETTINGS))
        env = {
            "HOME": temporary,
            "TMPDIR": temporary,
            "LANG": "C.UTF-8",
            "PATH": os.pathsep.join([str(PREFIX / "bin"), os.defpath]),
            "PASSWORD": secrets.token_hex(16),
            "EXTENSIONS_GALLERY": "{}",
            "PYTHONPATH": str(ROOT),
            "SQUILLA_TEST_PYTHON": sys.executable,
        }
        install = [sys.executable, "-m", "squilla_nb", "install-vscode", "--editor", "code-server"]
        subprocess.run(install, env=env, check=True)
        prepare(home, env)
        with _server(home, env) as url, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=CHROMIUM, args=[*_QUIET, ONLY_LOOPBACK])
            page = browser.new_page(viewport={"width": 1200, "height": 1300})
            page.set_default_timeout(60_000)
            expect.set_options(timeout=60_000)
            page.request.post(f"{url}/login", form={"password": env["PASSWORD"]})
            try:
                yield Editor(page, url, folder)
            except Exception:
                page.screenshot(path=ROOT / "build" / "vscode-failure.png")
                raise
