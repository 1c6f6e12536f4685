"""A notebook recorded on one system passes strict nbval on another. support/system_notebook.py made the fixtures."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT
from support.system import WINDOWS
from support.system_notebook import write_data


@pytest.mark.timeout(300)
@pytest.mark.kernel
def test_the_other_systems_notebook_passes_strict_nbval_with_its_data_in_this_systems_line_ends(folder):
    shutil.copy(ROOT / "tests/fixtures/systems" / ("linux.ipynb" if WINDOWS else "wine.ipynb"), folder / "copy.ipynb")
    write_data(folder)
    command = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", "copy.ipynb"]
    ran = subprocess.run(command, env=os.environ | {"SQUILLA_REPLAY": "strict"}, capture_output=True)
    assert ran.returncode == 0, ran.stdout.decode(errors="replace")
    assert "Pune" in (folder / "my données" / "depths 1.csv").read_text()
