import asyncio
import contextlib
import gc
import os
import re
import threading

import psutil
import pytest
from support import ROOT, is_running, wait_until
from support.acp_agent import ScriptedAgent
from support.kernel import FORGET, PATIENCE, PRELUDE, Kernel
from support.page import Page
from support.server import ModelServer
from support.system import WINDOWS

# Done on import, so that no fixture, kernel or server of any scope can see a real key or address.
SERVICES = "OPENAI|ANTHROPIC|AZURE|AWS|GOOGLE|CLOUD_ML|DATABRICKS|FEISHU|OLLAMA|SQUILLA"
for name in list(os.environ):
    if re.search(rf"_API_KEY$|_(API|AUTH)_TOKEN$|_BASE_URL$|^({SERVICES})_", name):
        del os.environ[name]
os.environ["SQUILLA_SKILLS"] = "project"  # nor the skills in the home folder
# Nor may a cloud's library look for credentials in the home folder, or at a metadata address.
os.environ |= {"AWS_EC2_METADATA_DISABLED": "true", "AZURE_TOKEN_CREDENTIALS": "EnvironmentCredential"}
os.environ |= {"NO_GCE_CHECK": "true", "DATABRICKS_AUTH_TYPE": "pat"}
FILES = "AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE BOTO_CONFIG GOOGLE_APPLICATION_CREDENTIALS DATABRICKS_CONFIG_FILE"
os.environ |= dict.fromkeys(FILES.split(), os.devnull)
if WINDOWS:  # cat, touch and the like, for the commands of scripted models
    os.environ["PATH"] += f";{ROOT / 'tests' / 'support' / 'bin'}"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from the libraries that the tests import. Walking them takes it seconds."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    """Mark the tests that need a kernel or a browser, by their fixtures. One that starts its own is marked by hand."""
    for item in items:
        if "served" in item.fixturenames:
            item.add_marker("browser")
        elif {"module_kernel", "new_kernel"} & set(item.fixturenames):
            item.add_marker("kernel")


@pytest.fixture(autouse=True, scope="session")
def no_saved_keys(tmp_path_factory):
    os.environ["XDG_CONFIG_HOME"] = str(tmp_path_factory.mktemp("config"))
    os.environ["JUPYTER_DATA_DIR"] = str(tmp_path_factory.mktemp("jupyter"))  # it holds the signing secret
    os.environ["SQUILLA_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))  # it holds the copies for undo
    os.environ["SQUILLA_RUNTIME_DIR"] = str(tmp_path_factory.mktemp("run"))  # it says which notebooks serve
    os.chdir(tmp_path_factory.mktemp("empty"))  # away from any .env


def our_threads():
    return {thread for thread in threading.enumerate() if thread.name in ("squilla-tool", "squilla-child")}


def our_children():
    """Processes that we start in sessions of their own always have a watcher."""
    found = set()
    for child in psutil.Process().children():
        try:
            if is_running(child.pid) and re.search("pkill|squilla-watcher", " ".join(child.cmdline())):
                found.add(child.pid)
        except psutil.Error:
            continue
    return found


@pytest.fixture(autouse=True)
async def nothing_leaks():
    threads, children = our_threads(), our_children()
    yield
    from squilla_nb.engine.waiting import _own_loop

    def leaks():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        if _own_loop.cache_info().currsize:
            tasks |= asyncio.all_tasks(_own_loop())
        return [*tasks, *our_threads() - threads, *our_children() - children]

    for _ in range(500):
        if not leaks():
            return
        await asyncio.sleep(0.01)
    pytest.fail(f"The test left these running: {leaks()}")


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server
        assert not server.faults


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    path = tmp_path / "work"
    path.mkdir()
    monkeypatch.chdir(path)
    return path.resolve()


@pytest.fixture
def outside(tmp_path, folder):
    """A scripted outside agent. Its programs would last as long as the models that started them."""
    pytest.importorskip("acp")
    yield (outside := ScriptedAgent(tmp_path))
    for pid in outside.got("started"):
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(pid).kill()


@pytest.fixture
def no_backoff(monkeypatch):
    monkeypatch.setattr("squilla_nb.features.retries.FIRST_BACKOFF", 0.001)


@pytest.fixture(scope="session")
def module_kernel(tmp_path_factory):
    with Kernel(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def kernel(module_kernel, server, folder):
    """A kernel with an empty namespace and a new session, in `folder`, whose model is `server`."""
    kernel = module_kernel
    kernel.folder = folder
    kernel.answers.clear()
    kernel.on_comm, kernel.runs_widgets = None, False
    kernel.ended.clear()
    kernel.widgets.clear()
    kernel.run(f"%cd -q {folder}\n{PATIENCE.format(seconds=0.02)}\n{FORGET}")
    kernel.run(PRELUDE.format(url=server.url))
    yield kernel
    if kernel.cells:  # a failed test must not take the module's others with it
        kernel.cells.clear()
        kernel.manager.restart_kernel(now=True)
        kernel.client.wait_for_ready(60)
        kernel.pid = kernel.manager.provisioner.pid


@pytest.fixture
def lab(kernel, server, folder):
    """Runs cells with ids, as JupyterLab does, or without, as nbclient does."""
    (folder / "data.txt").write_text("1 2 3")

    class Lab:
        def __call__(self, id, code, check=True):
            return (kernel.run if check else kernel.attempt)(code, cell_id=id, stdin=id is not None)

        def restart(self):
            kernel.run(FORGET)
            kernel.run(PRELUDE.format(url=server.url))

    return Lab()


@pytest.fixture
def page(kernel, server, folder):
    """Opens a notebook with these cells on `kernel`."""

    def open_page(*cells, **options):
        return Page(kernel, PRELUDE.format(url=server.url), cells, **options)

    return open_page


@pytest.fixture
def new_kernel(server, folder):
    """Starts a kernel of the test's own, with these environment variables."""
    kernels = []

    def start(**env):
        kernels.append(Kernel(folder, **env))
        kernels[-1].run(PRELUDE.format(url=server.url))
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.__exit__()
        wait_until(lambda kernel=kernel: not is_running(kernel.pid))
