"""What the vendors' own clients and servers do, beyond their request types. Every key here is made up."""

import io
import json

import PIL.Image
import pytest
from support.protocols import Anthropic, Gemini, Responses
from support.server import delta, fragment, status
from support.server import events as stream
from support.turns import served

from squilla_nb import Agent, errors, providers, tool
from squilla_nb.types import images
from squilla_nb.types.messages import Result, Usage

KEY = "made-up-key-0123456789"
NO_WORKSPACE = "anthropic-workspace-id is required when authenticating with an identity-linked API key"


def test_claude_sees_the_plot_of_code_that_then_failed():
    def plot():
        png = io.BytesIO()
        PIL.Image.new("RGB", (4, 4)).save(png, "PNG")
        return Result("ValueError: no", "error", (images.for_model(png.getvalue(), "image/png", "a plot"),))

    with Anthropic() as server:
        server.script([("plot", {})])
        Agent("anthropic", base_url=server.url, api_key=KEY, tools=[plot]).run_sync("go")
    words, picture = server.requests[1]["messages"][-1]["content"][0]["content"]
    assert not server.faults and "failed" in words["text"] and picture["type"] == "image"


def test_anthropics_default_model_is_one_that_its_sdk_lists_and_that_has_a_price():
    from anthropic.types import Model

    model = providers.resolve("anthropic")
    assert model.label == "claude-sonnet-5-6" and model.label in str(Model)
    assert model.list_price(model.label, Usage(1_000, 1_000))


def test_anthropics_custom_headers_are_sent_as_its_sdk_sends_them_and_are_no_key(folder, monkeypatch):
    import anthropic

    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "Anthropic-Workspace-Id: wrkspc_1\nanthropic-beta: a:b\n")
    assert providers.resolve("anthropic", extra_headers={"anthropic-beta": "c"}).key_wanted == "ANTHROPIC_API_KEY"
    with Anthropic() as server:
        Agent("anthropic", base_url=server.url, api_key=KEY).run_sync("go")
        anthropic.Anthropic(base_url=server.address, api_key=KEY).messages.create(**server.requests[0]).close()
    sent = [(headers["anthropic-workspace-id"], headers["anthropic-beta"]) for _, headers in server.received]
    assert sent == [("wrkspc_1", "a:b")] * 2


def test_a_missing_workspace_is_named_asked_for_and_saved_with_the_key(new_kernel, tmp_path, monkeypatch):
    with Anthropic() as server:
        monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.address)
        kernel = new_kernel()
        kernel.answers.extend([KEY, "y", "wrkspc_1", "y"])
        server.script(status(400, {"error": {"type": "invalid_request_error", "message": NO_WORKSPACE}}))
        failed = kernel.attempt("%squilla model anthropic\n%agent go", stdin=True)
        assert "Set ANTHROPIC_WORKSPACE_ID" in failed.error
        assert "ANTHROPIC_WORKSPACE_ID" in kernel.run("%squilla model anthropic\n%agent go", stdin=True).prompts[0]
        Agent("anthropic").run_sync("Another process finds it too.")
    assert [headers["anthropic-workspace-id"] for _, headers in server.received] == [None, "wrkspc_1", "wrkspc_1"]


def test_openais_organisation_and_project_are_sent_as_its_sdk_sends_them_and_to_no_other_server(server, monkeypatch):
    import openai

    monkeypatch.setenv("OPENAI_ORG_ID", "org-1")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "proj_1")
    with Responses() as theirs:
        Agent("openai", base_url=theirs.url, api_key=KEY).run_sync("go")
        openai.OpenAI(base_url=theirs.url, api_key=KEY).responses.create(**theirs.requests[0]).close()
    served(server).run_sync("go")
    received = [*theirs.received, *server.received]
    sent = [(headers["openai-organization"], headers["openai-project"]) for _, headers in received]
    assert sent == [("org-1", "proj_1"), ("org-1", "proj_1"), (None, None)]


def test_geminis_address_variable_leads_where_it_leads_its_sdk(monkeypatch):
    from google import genai

    with Gemini() as server:
        monkeypatch.setenv("GOOGLE_GEMINI_BASE_URL", f"{server.address}/")
        Agent("gemini:m", api_key=KEY).run_sync("go")
        client = genai.Client(api_key=KEY, http_options={"api_version": "v1beta"})
        list(client.models.generate_content_stream(model="m", contents="go"))
    assert server.received[0][0] == server.received[1][0]


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("lab.example", "http://lab.example:11434/v1"),
        (":5000", "http://127.0.0.1:5000/v1"),
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        ("[::1]:5000", "http://[::1]:5000/v1"),
        ("https://lab.example/ollama/", "https://lab.example/ollama/v1"),
    ],
)
def test_ollamas_address_variable_is_read_as_its_client_reads_it(monkeypatch, host, url):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert providers.resolve("ollama:m").routes()[0].base_url == url


def test_a_labs_ollama_gets_its_reasoning_back_unless_it_refuses_that(server, monkeypatch):
    @tool
    def look() -> str:
        return "seen"

    monkeypatch.setenv("OLLAMA_HOST", server.address.removeprefix("http://"))
    thinks = stream(delta(reasoning="H"), delta(reasoning="m."), fragment(0, "a", "look", "{}"), delta("tool_calls"))
    refusal = status(400, {"error": {"message": "'messages.1': property 'reasoning' is unsupported"}})
    server.script(thinks, refusal)
    assert Agent("ollama:m", tools=[look]).run_sync("go").text == "done"
    assert [request["messages"][1].get("reasoning") for request in server.requests[1:]] == ["Hm.", None]


@pytest.mark.parametrize(
    ("spec", "body", "factor"), [("openai", {"service_tier": "priority"}, 2), ("gemini", {"serviceTier": "FLEX"}, 0.5)]
)
def test_a_service_tier_sets_the_price(spec, body, factor):
    usual, chosen = (providers.resolve(spec, extra_body=extra) for extra in ({}, body))
    usage = Usage(1_000, 1_000)
    assert chosen.list_price(chosen.label, usage) == pytest.approx(factor * usual.list_price(usual.label, usage))


def paused(text, token):
    candidate = {"content": {"parts": [{"text": text}]}, "finishReason": "CONTINUATION", "continuationToken": token}
    return stream({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 5}})


def test_a_long_reply_of_geminis_is_continued_as_its_sdk_continues_it():
    from google import genai

    with Gemini() as server:
        server.script(*[paused("One, ", "b25l"), paused("two, ", "dHdv"), "three."] * 2)
        turn = Agent("gemini:m", base_url=server.url, api_key=KEY).run_sync("go")
        client = genai.Client(api_key=KEY, http_options={"base_url": server.address})
        config = {"automatic_continuation": True}
        list(client.models.generate_content_stream(model="m", contents="go", config=config))
    assert (turn.text, turn.status, turn.usage.input_tokens) == ("One, two, three.", "ok", 210)
    sent = [json.dumps([body.get("continuationToken"), body["contents"]], sort_keys=True) for body in server.requests]
    assert sent[:3] == sent[3:] and not server.faults


def test_a_continuation_that_gets_nowhere_ends():
    with Gemini() as server:
        server.otherwise = paused("Again. ", "b25l")
        turn = Agent("gemini:m", base_url=server.url, api_key=KEY).run_sync("go")
    assert (turn.status, len(server.requests)) == ("cut_short", 2)


def test_a_bad_header_variable_is_named(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "é")
    with pytest.raises(errors.UsageError, match="Correct OPENAI_ORG_ID"):
        Agent("openai", base_url="http://127.0.0.1:1/v1", api_key=KEY).run_sync("go")
