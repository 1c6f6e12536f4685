"""The embedded model. Downloads are tested on a loopback hub; the real weights are fetched by `make demo`."""

import asyncio
import contextlib
import dataclasses
import hashlib
import shutil
import sys
import threading
import types
from http.server import BaseHTTPRequestHandler
from typing import Literal

import httpx
import pytest
from support import until, wait_until
from support.server import Loopback
from support.system import WINDOWS
from support.turns import of

from squilla_nb import Agent, errors, events, tools
from squilla_nb.providers.local import memory, models
from squilla_nb.providers.local import server as llama

TINY = models.TINY.path
pytest.importorskip("gguf", reason="it needs the local extra")
needs_tiny = pytest.mark.skipif(not TINY.exists(), reason="local:tiny is not downloaded; `make demo` fetches it")
JUNK = b"GGUF" + bytes(range(256)) * 8000


class Files(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        start = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.send_response(403 if self.server.refuses else 206 if start else 200)
        self.send_header("Content-Length", str(len(JUNK) - start))
        self.send_header("ETag", f'"{hashlib.sha256(JUNK).hexdigest()}"')
        self.end_headers()
        return start

    def do_GET(self):
        self.server.starts.append(start := self.do_HEAD())
        self.wfile.write(self.server.content[start : start + 10**6])
        self.server.go_on.wait(30)
        self.wfile.write(self.server.content[start + 10**6 :])


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Loopback(Files) as hub:
        hub.content, hub.refuses, hub.starts, hub.go_on = JUNK, False, [], threading.Event()
        hub.asked = []
        monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
        for name in ("HF_TOKEN", "HF_TOKEN_PATH"):
            monkeypatch.delenv(name, raising=False)
        hub.cache = tmp_path / "cache"
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        monkeypatch.setenv("SQUILLA_CACHE_DIR", str(hub.cache))
        yield hub
        hub.go_on.set()
    llama.stop_idle_servers()


@pytest.fixture
def cached_tiny(hub):
    path = hub.cache / "models" / models.TINY.repo / TINY.name
    path.parent.mkdir(parents=True)
    shutil.copy(TINY, path) if WINDOWS else path.symlink_to(TINY)


async def test_a_download_says_its_size_shows_progress_stops_and_resumes(hub):
    seen = []
    agent = Agent("local:lab/model/m.gguf", hooks=[seen.append])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: any(path.stat().st_size > 500_000 for path in hub.cache.rglob("*.part")))
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    size, progress = of(events.Notice, seen)[:2]
    assert "a download of 2 MB" in size.text and 0 < progress.progress < 1
    assert not list(hub.cache.rglob("m.gguf"))

    hub.go_on.set()
    with pytest.raises(errors.ModelError, match=r"server did not start.*Check the model file"):
        await agent.run("go")  # what it has fetched is no model
    assert (hub.cache / "models/lab/model/m.gguf").read_bytes() == JUNK
    assert hub.starts[0] == 0 and hub.starts[1] > 500_000


def test_a_damaged_download_is_not_kept(hub):
    hub.content = JUNK[:-1] + b"?"
    hub.go_on.set()
    with pytest.raises(errors.ModelError, match="arrived damaged"):
        Agent("local:lab/model/m.gguf").run_sync("go")
    assert [path.suffix for path in hub.cache.rglob("m.gguf*")] in ([], [".lock"])


def test_the_default_model_is_pinned_and_no_other_stands_in_when_its_download_fails(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "made-up")
    hub.refuses = True
    with pytest.raises(errors.ModelError, match=r"Qwen.* was not downloaded: .* answered 403"):
        Agent().run_sync("go")
    ((path, token),) = hub.asked
    assert "/resolve/8d43d974efc48399cb58957ad49c8b26bf5a109c/" in path and token is None


def test_too_little_memory_is_refused_before_the_default_model_is_downloaded(hub, monkeypatch, tmp_path):
    (tmp_path / "memory.max").write_text("1000000")
    monkeypatch.setattr(memory, "LIMIT_FILES", [tmp_path / "memory.max"])
    with pytest.raises(errors.ModelError, match="this machine allows 1 MB"):
        Agent().run_sync("go")
    assert not hub.starts


def test_a_gated_and_split_model_is_fetched_whole_with_the_users_token(hub, monkeypatch):
    spec, seen = "local:lab/model/m-00001-of-00003.gguf", []
    hub.refuses = True
    with pytest.raises(errors.ModelError, match="set HF_TOKEN"):
        Agent(spec).run_sync("go")
    hub.refuses, hub.asked = False, []
    hub.go_on.set()
    monkeypatch.setenv("HF_TOKEN", "made-up")
    with pytest.raises(errors.ModelError, match="server did not start"):  # what it has fetched is no model
        Agent(spec, hooks=[seen.append]).run_sync("go")
    assert "a download of 6 MB" in of(events.Notice, seen)[0].text
    assert len(list(hub.cache.rglob("*.gguf"))) == 3 and {token for _, token in hub.asked} == {"Bearer made-up"}


async def test_the_default_model_gets_its_makers_sampling_and_a_cap(server, hub, monkeypatch):
    @contextlib.asynccontextmanager
    async def running(*_):
        yield types.SimpleNamespace(url=server.url, token="made-up")

    hub.go_on.set()
    monkeypatch.setattr(llama, "running", running)
    await Agent().run("go")
    sampling = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5, "max_tokens": 4_096}
    assert sampling.items() <= server.requests[0].items()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(errors.ModelError, match='needs the "local" extra'):
        Agent().run_sync("go")


@needs_tiny
def test_the_tiny_model_reads_a_real_file_and_is_marked(hub, cached_tiny, folder, monkeypatch, server):
    seen = []
    monkeypatch.setenv("OPENAI_API_KEY", "lying-around")
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    (folder / "notes.txt").write_text("The sample was collected in Valparaiso.\n")
    turn = Agent("local:tiny", tools=tools.builtin(), hooks=[seen.append]).run_sync(
        "Read notes.txt. Where was the sample collected?"
    )
    assert [(made.name, made.status) for made in turn.calls] == [("read_file", "ok")]
    assert "Valparaiso" in turn.text
    assert of(events.ModelRequestStarted, seen)[0].caveat.startswith("Demonstration")
    assert not server.requests
    (running,) = llama._servers.values()
    assert httpx.post(f"{running.url}/chat/completions", json={}, trust_env=False).status_code == 401


@needs_tiny
def test_the_tiny_model_gives_answers_of_the_type_asked_for(hub, cached_tiny):
    animal = dataclasses.make_dataclass("Animal", [("kind", Literal["fish", "bird"]), ("flies", bool)])
    answers = Agent("local:tiny").map_sync("Describe a $`item`.", ["cod", "sparrow"], output_type=animal)
    assert [type(answer) for answer in answers] == [animal, animal]


@needs_tiny
@pytest.mark.parametrize("provider", ["openai-chat", "openai", "anthropic"])
def test_a_real_llama_cpp_server_answers_through_each_protocol_that_it_speaks(hub, cached_tiny, provider):
    Agent("local:tiny").run_sync("Hello!")
    (running,) = llama._servers.values()
    limit = {"temperature": 0, "max_output_tokens" if provider == "openai" else "max_tokens": 30}
    agent = Agent(f"{provider}:tiny", base_url=running.url, api_key=running.token, system="Be brief.", extra_body=limit)
    turn = agent.run_sync("What is the capital of France?")
    assert "Paris" in turn.text and turn.usage.input_tokens > 10 and turn.usage.output_tokens > 0
    assert "Rome" in agent.run_sync("What is the capital of Italy?").text


@needs_tiny
def test_a_gguf_file_is_served_and_a_dead_server_is_replaced(hub):
    agent = Agent(
        f"local:{TINY}", hooks=[lambda event: isinstance(event, events.TextDelta) and agent.interrupt("it spoke")]
    )
    for _ in range(2):
        with pytest.raises(errors.Cancelled, match="it spoke"):
            agent.run_sync("Say hello.")
        (running,) = llama._servers.values()
        running.child.kill()
        wait_until(lambda running=running: running.child.exited.is_set)


def test_a_download_that_is_stopped_at_its_question_or_declined_fetches_no_other_model(hub, new_kernel):
    kernel = new_kernel()
    stopped = kernel.start("%agent -m local Hello!", stdin=True)
    kernel.until(lambda: stopped.prompts)
    kernel.interrupt()
    assert kernel.finish(stopped).status == "error"

    kernel.answers.append("n")
    declined = kernel.attempt("%agent -m local Hello!", stdin=True)
    assert "a download of 2 MB" in declined.prompts[0] and "You declined" in declined.error
    assert not hub.starts


def test_a_download_that_was_agreed_to_leaves_no_note_of_its_size_and_folder(hub, new_kernel):
    kernel = new_kernel()
    hub.go_on.set(), kernel.answers.append("y")
    cell = kernel.attempt("%agent -m local Hello!", stdin=True)
    assert hub.starts == [0] and "a download of" in cell.prompts[0] and "a download of" not in cell.text + cell.html


@needs_tiny
def test_in_a_notebook_the_tiny_model_is_marked_and_its_server_survives_an_interrupt(hub, cached_tiny, new_kernel):
    kernel = new_kernel()
    kernel.run("%squilla model local:tiny")
    cell = kernel.run("%agent Hello!")
    assert "Demonstration model" in cell.text
    servers = (
        "[server.url for server in __import__('sys').modules['squilla_nb.providers.local.server']._servers.values()]"
    )
    before = kernel.value(servers)
    kernel.interrupt()
    kernel.run("%agent Hello!")
    assert kernel.value(servers) == before
