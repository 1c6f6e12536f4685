"""The chooser that a question shows when no model is named."""

import json
import re

import pytest
from support.kernel import needs_clicks
from support.server import status

from squilla_nb.notebook.setup.saved_model import forget_model, saved_file

UNNAMED = "%config Squilla.model = ''\n%config Squilla.base_url = ''"
KEY = "made-up-key-4f9a8c7d6e5b4a3c2d1e"


@pytest.fixture
def unnamed(kernel, server, folder):
    """The kernel with no model named, an empty cache, and `server` in place of the hub."""
    places = {"HF_ENDPOINT": server.address, "SQUILLA_CACHE_DIR": str(folder / "cache"), "HF_HUB_OFFLINE": "0"}
    earlier = kernel.value(f"{{name: os.environ[name] for name in {list(places)} if name in os.environ}}")
    kernel.run(f"{UNNAMED}\nos.environ.update({places!r})")
    yield kernel
    kernel.run(f"import os\nfor name in {list(places)}: os.environ.pop(name, None)\nos.environ.update({earlier!r})")
    kernel.run("from squilla_nb.providers import keys\nkeys.typed.clear()")
    forget_model()


def test_a_typed_choice_goes_on_with_the_prompt_is_asked_once_and_pins_no_record(unnamed, lab, server):
    unnamed.answers.extend(["nonesuch:m", f"openai-chat:picked --base-url {server.url}", ""])
    first = lab("a", "%agent Hello")
    assert "Another provider…" in first.printed and 'There is no provider "nonesuch"' in first.printed
    assert "openai-chat:picked answers until the kernel restarts" in first.text and not saved_file().exists()
    assert not lab("b", "%agent --each [1] -o said Say $`item`").prompts
    assert [request["model"] for request in server.requests] == ["picked", "picked"]
    lab.restart(), unnamed.run(UNNAMED)
    again = lab("a", "%agent Hello")
    assert "Replayed" in again.text and not again.prompts


def test_a_map_asks_too_and_a_saved_choice_outlasts_the_kernel(unnamed, lab, server):
    unnamed.answers.extend([f"openai-chat:kept --base-url {server.url}", "y"])
    assert "is saved as your default" in lab("a", "%agent --each [1,2] -o said Say $`item`").text
    lab.restart(), unnamed.run(UNNAMED)
    assert not lab("b", "%agent Hello").prompts and len(server.requests) == 3


@pytest.mark.parametrize("answer", ["", "n"])
def test_declining_sends_and_downloads_nothing(unnamed, server, folder, answer):
    unnamed.answers.append(answer)
    assert "No model was chosen" in unnamed.attempt("%agent Hello", stdin=True).error
    assert not (server.requests or server.looked_up or (folder / "cache").exists() or unnamed.widgets)


@needs_clicks
def test_it_lists_present_keys_and_sizes_and_a_chosen_download_is_not_asked_about_again(unnamed, server, folder):
    pytest.importorskip("gguf", reason="it needs the local extra")
    (folder / ".env").write_text(f"GROQ_API_KEY={KEY}\n")
    unnamed.show_widgets()
    cell = unnamed.start("%agent Hello", stdin=True)
    unnamed.control("groq")
    assert re.search("GROQ_API_KEY.*Downloads 3.0 GB.*Downloads 6.2 GB.*Downloads 271 MB", unnamed.screen)
    assert "ANTHROPIC" not in unnamed.screen and KEY not in unnamed.screen
    unnamed.click("local:small"), unnamed.click("Only in this kernel")
    failure = unnamed.finish(cell).error  # the server is no hub, and a small machine refuses before it asks one
    assert re.search("was not downloaded|Make room|memory", failure) and not cell.prompts


@needs_clicks
def test_a_key_is_typed_hidden_and_passes_through_no_widget_or_output(unnamed, server):
    heard = []
    unnamed.run(f"os.environ['OPENAI_BASE_URL'] = {server.url!r}")
    unnamed.show_widgets()
    unnamed.on_comm = lambda _, data: heard.append(data)
    server.script(lambda exchange: exchange.respond(400, {"error": {"message": "scripted failure"}}))
    unnamed.answers.append(KEY)
    cell = unnamed.start("%agent Hello", stdin=True)
    unnamed.click("Another provider…"), unnamed.click("PROVIDER:NAME", "openai:m")
    unnamed.control("Save the key"), unnamed.click("Only in this kernel")
    unnamed.control("Save it"), unnamed.click("Only in this kernel")
    unnamed.finish(cell), unnamed.attempt("del os.environ['OPENAI_BASE_URL']")
    (request,) = [message["content"] for message in cell.messages if message["msg_type"] == "input_request"]
    assert request["password"] and server.received[0][1]["Authorization"] == f"Bearer {KEY}"
    assert KEY not in json.dumps([heard, cell.outputs])


def test_a_model_that_gives_no_answer_is_kept_nowhere_and_the_chooser_comes_again(unnamed, lab, server):
    server.script(status(404))
    unnamed.answers.extend([f"openai-chat:typo --base-url {server.url}", "y"])
    assert "is not kept" in lab("a", "%agent Hello", check=False).text and not saved_file().exists()
    unnamed.answers.extend([f"openai-chat:right --base-url {server.url}", "y"])
    lab("a", "%agent Hello")
    assert json.loads(saved_file().read_text())["model"] == "openai-chat:right"
