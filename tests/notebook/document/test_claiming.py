"""A server that runs cells sends only their code, and allows no input. A page may say that its user is there."""

import pytest
from support.kernel import needs_clicks

pytestmark = needs_clicks


@pytest.fixture
def served_page(page, kernel):
    kernel.run("os.environ['JPY_SESSION_NAME'] = 'a.ipynb'")
    yield page("%%agent\nMake x.")
    kernel.run("__import__('os').environ.pop('JPY_SESSION_NAME', None);")


def test_a_page_that_claims_the_cell_is_asked_and_gets_its_code(served_page, kernel, server):
    def on_comm(id, request):
        if request.get("operation") == "claim" and request["source"] == served_page.sources[0]:
            claim = {"cellId": served_page.id(0), "squilla_link": {"version": 1, "comm": served_page._comm}}
            kernel.send_comm(id, {"number": request["number"], "result": claim})
        served_page._on_comm(id, request)

    server.script([("run_python", {"code": "x = 1"})], "Made.")
    kernel.show_widgets()
    kernel.on_comm = on_comm
    cell = kernel.start(served_page.sources[0])
    kernel.click("Run")
    assert (kernel.finish(cell).status, served_page.sources[0].endswith("x = 1")) == ("ok", True)


def test_with_no_page_to_claim_it_a_call_is_denied(served_page, kernel, server):
    server.script([("run_python", {"code": "x = 1"})], "I could not.")
    assert "nobody is here" in kernel.run(served_page.sources[0]).text
