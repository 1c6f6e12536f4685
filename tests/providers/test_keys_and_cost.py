"""Where keys come from, certificates, prices, and long conversations. Every key here is made up."""

import asyncio
import json
import os
import ssl
import subprocess
import sys

import pytest
from support import until
from support.protocols import Anthropic, Gemini
from support.server import ModelServer, chunks_of, delta, hang, status
from support.server import events as stream
from support.system import WINDOWS
from support.turns import of, served

from squilla_nb import Agent, AgentConfig, errors, events, tool
from squilla_nb.providers import http

KEY = "made-up-key-0123456789"


@pytest.fixture
def claude():
    with Anthropic() as server:
        yield server


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_key_is_found_in_dot_env_however_it_was_saved_and_the_environment_wins(folder, claude, monkeypatch, encoding):
    (folder / ".env").write_text(
        f'export ANTHROPIC_API_KEY="{KEY}" # mine\r\nANTHROPIC_BASE_URL=http://x.invalid\r\n', encoding
    )
    monkeypatch.setenv("ANTHROPIC_BASE_URL", claude.address)
    Agent("anthropic").run_sync(f"Is {KEY} right?")
    monkeypatch.setenv("ANTHROPIC_AUTH_TOKEN", "other")
    Agent("anthropic").run_sync("go")
    assert [(h["x-api-key"], h["authorization"]) for _, h in claude.received] == [(KEY, None), (None, "Bearer other")]
    assert KEY not in json.dumps(claude.requests) and claude.requests[0]["model"].startswith("claude-")


@pytest.mark.parametrize("spec", ["anthropic", "openai", "gemini", "groq:m", "deepseek:m", "openrouter:m"])
def test_a_missing_key_is_named_before_any_request(folder, spec):
    with pytest.raises(errors.ModelError, match=f"{spec.partition(':')[0].upper()}_API_KEY is set"):
        Agent(spec).run_sync("go")


def test_a_key_is_asked_for_hidden_saved_privately_and_never_shown(new_kernel, claude, tmp_path):
    env = {"XDG_CONFIG_HOME": str(tmp_path), "ANTHROPIC_BASE_URL": claude.address}
    kernel = new_kernel(**env)
    assert "No ANTHROPIC_API_KEY" in kernel.run("%squilla model anthropic").printed
    kernel.answers.extend(["wrong-key-0123456789", "n", KEY, "y"])
    claude.script(status(401))
    cells = [kernel.attempt(code, stdin=True) for code in ["%squilla model anthropic", "%agent go"] * 2]
    assert [cell.status for cell in cells] == ["ok", "error", "ok", "ok"]
    asked = [message["content"] for message in cells[0].messages if message["msg_type"] == "input_request"]
    assert [question["password"] for question in asked] == [True, False]
    assert "key-0123" not in json.dumps([message["content"] for cell in cells for message in cell.messages])
    assert (tmp_path / "squilla_nb" / "keys.env").stat().st_mode & 0o777 == (0o666 if WINDOWS else 0o600)
    assert not new_kernel(**env).run("%squilla model anthropic\n%agent go", stdin=True).prompts
    assert claude.received[-1][1]["x-api-key"] == KEY


def test_headers_set_for_one_provider_go_to_no_other(kernel, server, claude):
    kernel.run("%config Squilla.extra_headers = {'X-Gate': 'pass'}\n%agent one")
    kernel.run(f"%agent -m anthropic --base-url {claude.url} two")
    kernel.run(f"%squilla model anthropic --base-url {claude.url}\n%agent three")
    assert [headers["x-gate"] for _, headers in [*server.received, *claude.received]] == ["pass", None, None]


@pytest.mark.parametrize("source", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "the system"])
def test_a_certificate_is_trusted_from_each_source(tmp_path, monkeypatch, source):
    if source == "the system" and sys.platform != "linux":
        pytest.skip("only Linux's store can be imitated")
    if WINDOWS and "WINEPREFIX" in os.environ:
        pytest.skip("Wine refuses the call by which truststore adds certificates to the system's")
    for name in http.CERTIFICATE_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    cert, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ec",
            "-pkeyopt",
            "ec_paramgen_curve:prime256v1",
            "-nodes",
            "-out",
            cert,
            "-keyout",
            key,
            *subject,
        ],
        check=True,
        capture_output=True,
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(cert, key)
    with ModelServer() as server:
        accept = server.get_request
        server.get_request = lambda: (tls.wrap_socket((pair := accept())[0], server_side=True), pair[1])
        agent = Agent("openai-chat:m", base_url=server.url.replace("http", "https"))
        with pytest.raises(errors.ModelError, match="Point SSL_CERT_FILE"):
            agent.run_sync("go")
        if source == "the system":
            monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda self, _: self.load_verify_locations(cert))
            monkeypatch.setattr(http, "_tls", http._tls.__wrapped__)  # past its cache
        else:
            monkeypatch.setenv(source, str(cert))
        assert agent.run_sync("go").text == "done"


def test_geminis_errors_are_told_apart_by_their_fields():
    def limit(quota):
        details = [{"violations": [{"quotaId": quota}]}, {"retryDelay": "0.01s"}]
        return status(429, [{"error": {"message": "You exceeded your quota; check billing.", "details": details}}])

    with Gemini() as server:
        bad_key = status(400, {"error": {"message": "No.", "details": [{"reason": "API_KEY_INVALID"}]}})
        server.script(limit("RequestsPerMinute"), limit("RequestsPerDay"), bad_key)
        seen = []
        for says in ("quota is spent", "Check the key"):
            with pytest.raises(errors.ModelError, match=says):
                Agent("gemini:m", base_url=server.url, api_key=KEY, hooks=[seen.append]).run_sync("go")
    assert [event.delay for event in of(events.RetryScheduled, seen)] == [0.01]


def answer(model="m", tokens=1_000_000, **usage):
    usage = {"prompt_tokens": tokens, "completion_tokens": 100_000, **usage}
    return stream(delta("stop", content="Hi.") | {"model": model, "usage": usage}, "[DONE]")


def test_the_list_price_is_that_of_the_model_that_answered(server):
    import genai_prices

    server.script(answer("deepseek-chat", 1000, prompt_cache_hit_tokens=600), answer("no-such-model", 1000))
    agent = Agent("deepseek:alias", base_url=server.url)
    counted = genai_prices.Usage(input_tokens=1000, output_tokens=100_000, cache_read_tokens=600)
    listed = genai_prices.calc_price(counted, "deepseek-chat", provider_id="deepseek").total_price
    assert [agent.run_sync("go").usage.cost for _ in range(2)] == [pytest.approx(float(listed)), None]


def test_a_server_that_borrows_a_models_name_has_no_price_unless_it_or_the_user_gives_one(server):
    server.script(answer("gpt-4o"), answer(cost=0.25), answer(prompt_tokens_details={"cached_tokens": 500_000}))
    assert [served(server).run_sync("go").usage.cost for _ in range(2)] == [None, 0.25]
    assert served(server, prices={"m": (2, 10, 0.5)}).run_sync("go").usage.cost == 1 + 1 + 0.25


def test_the_output_and_status_show_dollars_only_when_all_are_known(kernel, server):
    server.script(answer("m-0424"), answer("other"))
    cell = kernel.run("%config Squilla.prices = {'m-0424': (2, 10)}\n%agent go")
    assert "</span>3.00 · m-0424" in cell.html and "100,000 out; $3.00" in kernel.run("%squilla status").printed
    assert "$" not in kernel.run("%agent go").html + kernel.run("%squilla status").printed.replace("budget $5.00", "")


def is_summary(request):
    return "summing up" in request["messages"][0]["content"]


def test_at_four_fifths_of_the_window_old_rounds_are_summed_up_and_the_history_stays_whole(server):
    def model(exchange):
        made = sum(not is_summary(request) for request in server.requests)
        reply = "The gist." if is_summary(exchange.body) else [("page", {"n": made})] * 2 if made <= 20 else "Read."
        exchange.stream(chunks_of(reply))

    server.otherwise, seen = model, []
    agent = served(
        server, [tool(lambda n: f"page {n} " + "word " * 100, name="page")], hooks=[seen.append], context_window=2_000
    )
    turn = agent.run_sync("Read it all.")
    assert (turn.text, len(agent.history)) == ("Read.", 62)
    assert "".join(event.text for event in of(events.TextDelta, seen)) == "Read."
    assert not any(map(is_summary, server.requests[:5])) and of(events.Notice, seen)
    assert max(json.dumps(request).count("word") for request in server.requests) < 1_600
    assert server.said("user")[0].endswith("The gist.") and server.said("user")[1] == "Read it all."
    summed = "".join(request["messages"][1]["content"] for request in server.requests if is_summary(request))
    assert all(f"page {n} " in summed or f"page {n} " in json.dumps(server.requests[-1]) for n in range(1, 21))


def test_the_servers_own_count_can_trigger_a_summary(server):
    server.script(answer(tokens=100), answer(tokens=8_500))
    agent = served(server, context_window=10_000)
    for _ in range(3):
        agent.run_sync("go")
    assert list(map(is_summary, server.requests)) == [False, False, True, False]


async def test_summing_up_can_be_interrupted_and_loses_nothing(server):
    server.script("word " * 900, hang())
    agent = served(server, context_window=1_000)
    await agent.run("first")
    before, task = agent.history, asyncio.create_task(agent.run("second"))
    await until(server.hanging.is_set)
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    assert is_summary(server.requests[-1]) and agent.history == before


def test_an_overflow_that_no_summary_can_mend_is_an_error(server):
    server.otherwise = status(400, {"error": {"message": "x", "code": "context_length_exceeded"}})
    with pytest.raises(errors.ModelError, match="too long"):
        served(server).run_sync("go")
    assert len(server.requests) == 1


def test_the_timeline_shows_a_summary_and_the_variables_are_told_again(kernel, server):
    server.script("word " * 9_000)
    kernel.run("needle = 7\n%config Squilla.context_window = 10_000\n%agent first")
    cell = kernel.run("%agent second")
    assert "summing up earlier rounds" in cell.html and "now has a summary" in cell.text
    kernel.run("%agent third")
    assert "- needle: int = 7" in server.said("user")[-1]


def test_a_bad_price_or_header_says_what_to_do():
    with pytest.raises(errors.UsageError, match="dollars per million"):
        AgentConfig(prices={"m": 2})
    with pytest.raises(errors.UsageError, match="one line"):
        Agent("ollama:m", extra_headers={"X-A": "a\r\nX-B: b"})
