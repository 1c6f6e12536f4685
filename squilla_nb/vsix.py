"""Packs our extension for VS Code, and has the editor install it."""

import importlib.metadata
import json
import re
import shutil
import subprocess
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .types.errors import UsageError

EDITORS = (
    "code",
    "code-insiders",
    "codium",
    "code-server",
    "/Applications/Visual Studio Code.app/Contents/Resources/app/bin/code",
)
_NOTEBOOK = Path(__file__).parent / "notebook"
_SHARED = ("frontend/static/reading.js", "frontend/static/turns.js")  # with JupyterLab's extension
_TIMEOUT = 120  # seconds
_BY_HAND = 'Or run "squilla install-vscode -o squilla.vsix", and choose "Extensions: Install from VSIX" in VS Code.'
_CONTENT_TYPES = """<?xml version="1.0" encoding="utf-8"?>
<Types xmlns="http://schemas.openxmlformats.org/package/2006/content-types">
  <Default Extension=".json" ContentType="application/json"/>
  <Default Extension=".js" ContentType="application/javascript"/>
  <Default Extension=".cjs" ContentType="application/javascript"/>
  <Default Extension=".vsixmanifest" ContentType="text/xml"/>
</Types>
"""
_MANIFEST = """<?xml version="1.0" encoding="utf-8"?>
<PackageManifest Version="2.0.0" xmlns="http://schemas.microsoft.com/developer/vsx-schema/2011">
  <Metadata><Identity Id="{name}" Version="{version}" Publisher="{publisher}"/></Metadata>
</PackageManifest>
"""


def pack(target: Path, package: Mapping[str, Any], files: Mapping[str, Path]) -> None:
    """Write a .vsix with this package.json, and these files under their names. Raises OSError."""
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
        archive.writestr("[Content_Types].xml", _CONTENT_TYPES)
        archive.writestr("extension.vsixmanifest", _MANIFEST.format_map(package))
        archive.writestr("extension/package.json", json.dumps(package, indent=2))
        for name, path in files.items():
            archive.write(path, f"extension/{name}")


def write(target: Path) -> None:
    """Write our extension's .vsix. Raises UsageError."""
    package = json.loads((_NOTEBOOK / "vscode" / "manifest.json").read_bytes())
    package["version"] = ".".join(re.findall(r"\d+", importlib.metadata.version("squilla-nb"))[:3])
    scripts = [*sorted(_NOTEBOOK.glob("vscode/*js")), *(_NOTEBOOK / name for name in _SHARED)]
    try:
        pack(target, package, {path.relative_to(_NOTEBOOK).as_posix(): path for path in scripts})
    except OSError as error:
        raise UsageError(f"{target} can't be written: {error.strerror}. Name another file.") from None


def install(editor: str | None) -> str:
    """Install the extension in this editor, or else the first that is found. Return its path. Raises UsageError."""
    program = next(filter(None, map(shutil.which, [editor] if editor else EDITORS)), None)
    if program is None:
        advice = "Run this in VS Code's terminal, or name its command with --editor."
        raise UsageError(f'The command "{editor or "code"}" was not found. {advice} {_BY_HAND}')
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "squilla-nb.vsix")
        write(file)
        try:
            done = subprocess.run(
                [program, "--install-extension", str(file), "--force"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise UsageError(f"{program} did not install it: {error}\nTry again. {_BY_HAND}") from None
    if done.returncode:
        said = (done.stderr.strip() or done.stdout.strip())[-1000:]
        raise UsageError(f"{program} did not install it: {said}\nMend that. {_BY_HAND}")
    return program
