import pytest
from support.analysis import CONVERT, LOAD, PROMPT, python


@pytest.fixture
def masses(kernel):
    return lambda: kernel.value("masses")


@pytest.fixture
def analysis(page, server):
    """A notebook whose second cell has converted grams to kilograms, and holds the code."""
    server.script(python(CONVERT), "The mean is 4.5 kg.")
    nb = page(LOAD, PROMPT)
    nb.run(0), nb.run(1, answers=["y"])
    return nb
