"""Installs a built wheel, and the last commit by its git URL, each into a clean environment outside the checkout.

In each, the `squilla` command must run, and so must the README's first example, on a scripted loopback server:
python -m scripts.check_install.
"""

import email
import os
import re
import shutil
import subprocess
import sys
import tempfile
import venv
import zipfile
from pathlib import Path

from tests.support.kernel import Kernel
from tests.support.server import ModelServer

ROOT = Path(__file__).parents[1]


def pip(*arguments: str | Path) -> None:
    subprocess.run([sys.executable, "-m", "pip", "-q", "--disable-pip-version-check", *arguments], check=True)


def built_wheel(folder: Path) -> Path:
    pip("wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    (path,) = folder.glob("*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = set(wheel.namelist())
        metadata = email.message_from_bytes(wheel.read(next(name for name in names if name.endswith("/METADATA"))))
    sources = (file for file in (ROOT / "squilla_nb").rglob("*") if file.is_file() and file.suffix != ".pyc")
    missing = {"squilla_nb/py.typed", *(file.relative_to(ROOT).as_posix() for file in sources)} - names
    assert not missing, f"The wheel lacks {missing}."
    fields = ["Summary", "Author", "Keywords", "Classifier", "Requires-Python", "Requires-Dist", "Provides-Extra"]
    assert all(map(metadata.get, fields)) and metadata.get_payload(), "The wheel's metadata is incomplete."
    return path


def check_extension(installed: Path) -> None:
    source = ROOT / "squilla_nb" / "notebook" / "frontend"
    files = [file.relative_to(source) for file in source.rglob("*") if file.is_file()]
    missing = [file for file in files if not (installed / file).is_file()]
    assert files and not missing, f"The front-end extension lacks {missing}."


def check_command(scripts: Path, folder: Path) -> None:
    """Run the installed `squilla`, and its exporter through nbconvert."""
    shutil.copy(ROOT / "notebooks" / "tutorial.ipynb", folder)
    for command in (
        ["squilla", "check", "tutorial.ipynb"],
        ["squilla", "report", "tutorial.ipynb"],
        ["jupyter-nbconvert", "--to", "squilla", "tutorial.ipynb"],
    ):
        subprocess.run([scripts / command[0], *command[1:]], cwd=folder, check=True)
    for name in ("tutorial-report.html", "tutorial.html"):
        assert "How AI was used" in (folder / name).read_text(encoding="utf-8"), f"{name} is no report."


def run_example(folder: Path, source: str | Path) -> None:
    venv.create(folder / "env")
    python = folder / "env" / "bin" / "python"
    pip("--python", python, "install", "--no-compile", source)
    check_extension(folder / "env" / "share" / "jupyter" / "labextensions" / "squilla-nb")
    check_command(python.parent, folder)
    (folder / "notes.txt").write_text("Collected at Abisko.")
    with ModelServer() as server:
        server.script([("read_file", {"path": "notes.txt"})], "At Abisko.")
        with Kernel(folder, python=python, SQUILLA_MODEL="openai-chat:scripted", SQUILLA_BASE_URL=server.url) as kernel:
            cells = re.findall(r"```python\n(.*?)\n```", (ROOT / "README.md").read_text(encoding="utf-8"), re.DOTALL)
            *_, last = [kernel.run(cell, stdin=True) for cell in cells[:2]]
            assert kernel.value("__import__('squilla_nb').__file__").startswith(str(folder))
        assert server.said("tool") == ["Collected at Abisko."] and "<p>At Abisko.</p>" in last.html


def main() -> None:
    for name in [name for name in os.environ if re.search(r"_API_KEY$|_BASE_URL$|^SQUILLA_|^PYTHONPATH$", name)]:
        del os.environ[name]
    with tempfile.TemporaryDirectory() as work:
        for name, source in [("wheel", built_wheel(Path(work))), ("git", f"git+{ROOT.as_uri()}")]:
            run_example(Path(work, name), source)
            print(f"From the {name} install, the extension, the command and the README's example (scripted) work.")


if __name__ == "__main__":
    main()
