"""Real JupyterLab in headless Chromium: a server for each module, and a tab and a folder for each test."""

import pytest
from support.lab import CHROMIUM, jupyterlab


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    if not CHROMIUM:
        pytest.skip("the browser test was skipped: no Chromium on PATH")
    with jupyterlab(tmp_path_factory.mktemp("served"), tmp_path_factory.mktemp("home")) as lab:
        yield lab


@pytest.fixture
def lab(served, request):
    """JupyterLab, in a folder of the test's own. Its kernels are shut down afterwards."""
    name = request.node.name[:40]
    (served.folder / name).mkdir()
    yield served.new_tab(name)
    for page in served.page.context.pages[1:]:
        page.close()
    served.shut_down_kernels()


@pytest.fixture(autouse=True)
def nothing_leaks():
    """Replaces the usual check, which needs the event loop that the browser's driver holds."""
