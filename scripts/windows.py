"""Runs the tests on a Windows Python under Wine, which it first sets up. Arguments are passed to pytest.

It needs Debian or Ubuntu on x86-64, and micromamba. Wine's prefix and that Python are kept in SQUILLA_WINE_DIR,
or else in ~/.cache/squilla_nb/wine. Delete that folder to start afresh.
"""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
HOME = Path(os.environ.get("SQUILLA_WINE_DIR") or CACHE / "squilla_nb/wine").absolute()
PREFIX = HOME / "prefix"
PYTHON = PREFIX / "drive_c/python"
PACKAGES = PYTHON / "Lib/site-packages"
VERSION = "3.12"
COMPILER = "x86_64-w64-mingw32-gcc"
IN_PARALLEL = ["-n", "3", "--dist", "worksteal"]
# Jupyter picks a kernel's ports before the kernel binds them. It starts so slowly here that another may take one.
AGAIN_IF_A_PORT_IS_TAKEN = ["--reruns", "1", "--only-rerun", "Kernel (didn't respond|died before replying)"]

# pip judges a requirement's markers by the machine that it runs on, so it misses these.
ONLY_ON_WINDOWS = ["colorama", "pywin32", "tzdata"]
BROUGHT_BY_OTHERS = ["grimp", "nbclient", "nbconvert", "pip"]  # by import-linter, JupyterLab and venv
NOT_NEEDED = ("deno", "import-linter", "mkdocs", "mypy", "notebook", "ruff", "types-")

# Rust's standard library, and so pydantic, gets random bytes from a function that Wine 8 lacks.
RANDOM_BYTES = """
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
"""

# Under Wine, stat() takes nearly half of an import's time. A folder's listing has the same facts for all its files.
QUICK_IMPORTS = r"""
import _frozen_importlib_external as importing, os

listings, stat = {}, importing._path_stat

def stat_from_listing(path):
    folder, name = os.path.split(path)
    if not (folder.startswith("C:\\python") or "\\squilla_nb\\" in path):  # other folders change as tests run
        return stat(path)
    if folder not in listings:
        listings[folder] = {entry.name: entry for entry in os.scandir(folder)}
    return listings[folder][name].stat() if name in listings[folder] else stat(path)

importing._path_stat = stat_from_listing
"""

# Microsoft's own come with Python. With Wine's, NumPy misses C functions and llama.cpp's threads never wake.
RUNTIMES = "ucrtbase,msvcp140,vcomp140,vcruntime140,vcruntime140_1"

WINE_ENV = {
    "WINEPREFIX": str(PREFIX),
    "WINEDEBUG": "-all",
    # Or Wine offers downloads, a crash waits for a click, one driver keeps polling, and another slows each stat().
    "WINEDLLOVERRIDES": f"mscoree=;mshtml=;winedbg.exe=;winebus.sys=;mountmgr.sys=;{RUNTIMES}=n,b",
    "WINEPATH": r"C:\python;C:\python\Library\bin",
    "OPENSSL_CONF": "NUL",  # a test makes a certificate, and this OpenSSL has no settings file
    "LC_ALL": "C.UTF-8",  # Wine encodes file names by it
    "PYTHONPATH": "Z:" + str(ROOT).replace("/", "\\"),
    "XDG_CACHE_HOME": f"Z:{CACHE}",  # where `make demo` has put the embedded model
    "JUPYTER_PATH": r"C:\python\Lib\site-packages\share\jupyter",  # where pip's --target puts templates
    "PYTHONPYCACHEPREFIX": r"C:\pycache",
    "PYTHONDONTWRITEBYTECODE": "",
}


def run(*command, **options):
    subprocess.run([str(part) for part in command], check=True, **options)


def install_wine():
    if shutil.which("wine") and shutil.which(COMPILER):
        return
    apt = [*(["sudo"] if os.geteuid() else []), "apt-get", "-qq"]
    run(*apt, "update")
    run(*apt, "install", "-y", "--no-install-recommends", "wine", "wine64", "gcc-mingw-w64-x86-64-win32")


def install_python():
    """Make Wine's prefix with a Python in it. The DLL comes last, so it shows that all went well."""
    if (library := PYTHON / "bcryptprimitives.dll").exists():
        return
    HOME.mkdir(parents=True, exist_ok=True)
    run("wine", "winecfg", "-v", "win10", env=os.environ | WINE_ENV)
    platform = ["--platform", "win-64", "--override-channels", "-c", "conda-forge"]
    run("micromamba", "create", "-q", "-y", "-p", PYTHON, *platform, f"python={VERSION}")
    (PYTHON / "DLLs/_wmi.pyd").unlink()  # with it, platform.release() crashes Wine 8
    (PYTHON / "DLLs/_tkinter.pyd").unlink()  # or matplotlib loads it, which faults without a screen
    run(COMPILER, "-shared", "-o", library, "-x", "c", "-", "-ladvapi32", input=RANDOM_BYTES.encode())


def install_packages():
    """Install what the project has come to need since the last run. Nothing is upgraded."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    extras = [item for name, items in project["optional-dependencies"].items() if name != "lab" for item in items]
    wanted = [item for item in [*project["dependencies"], *extras] if not item.startswith(NOT_NEEDED)]
    wanted += [*ONLY_ON_WINDOWS, *BROUGHT_BY_OTHERS, "pytest-rerunfailures"]
    listing = PYTHON / "requirements.txt"
    installed = listing.read_text().splitlines() if listing.exists() else []
    if missing := [item for item in wanted if item not in installed]:
        platform = ["--platform", "win_amd64", "--python-version", VERSION, "--only-binary=:all:", "--no-compile"]
        run(sys.executable, "-m", "pip", "install", "-qq", "--target", PACKAGES, *platform, *missing)
        adapt_packages()
        listing.write_text("\n".join([*installed, *missing]))


def register_project():
    """Give the project the version and the entry points that installing it would. Its code stays in this folder."""
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    folder = PACKAGES / "squilla_nb-0.dist-info"
    folder.mkdir(exist_ok=True)
    (folder / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    with (folder / "entry_points.txt").open("w") as file:
        for group, points in project["entry-points"].items():
            print(f"[{group}]", *(f"{name} = {target}" for name, target in points.items()), sep="\n", file=file)


def adapt_packages():
    shutil.rmtree(PACKAGES / "debugpy", ignore_errors=True)  # it takes a third of each kernel's start
    # Dask waits for Windows's coarse clock to give one reading three times, which Wine's fine one may never do.
    clocks = PACKAGES / "distributed/metrics.py"
    clocks.write_bytes(clocks.read_bytes().replace(b"\nif WINDOWS and", b"\nif False and"))
    # Wine 8 lacks this function, and shutil does without it.
    (PACKAGES / "wine.pth").write_text("import _winapi; vars(_winapi).pop('CopyFile2', None)\n")
    # Anthropic's SDK tunes TCP's keep-alive, with options that Wine refuses.
    client = PACKAGES / "anthropic/_base_client.py"
    client.write_bytes(client.read_bytes().replace(b"socket_options.append(", b"("))


def main():
    if not shutil.which("micromamba"):
        sys.exit("This needs micromamba, to fetch a Windows Python from conda-forge. Install it, and run this again.")
    install_wine()
    install_python()
    install_packages()
    register_project()
    (PACKAGES / "sitecustomize.py").write_text(QUICK_IMPORTS)
    arguments = ["--ignore", "tests/notebook/browser", *AGAIN_IF_A_PORT_IS_TAKEN, *(sys.argv[1:] or IN_PARALLEL)]
    command = ["wine", r"C:\python\python.exe", "-m", "pytest", "-q", *arguments]
    # Started apart, or what it says as it ends would follow pytest's count. It fails if one is running already.
    subprocess.run(["wineserver"], env=os.environ | WINE_ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    # Through a pipe, as a Windows Python under Wine can't use every kind of Linux file for its standard streams.
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, cwd=ROOT, env=os.environ | WINE_ENV, **streams) as tests:
        while output := tests.stdout.read1():
            sys.stdout.buffer.write(output.replace(b"\r", b""))
            sys.stdout.flush()
    sys.exit(tests.returncode)


if __name__ == "__main__":
    main()
