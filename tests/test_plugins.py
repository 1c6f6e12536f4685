"""Plug-ins: the manual's package, really installed, and registration from a cell."""

import asyncio
import os
import re
import subprocess
import sys

import pytest
from support import ROOT

from squilla_nb import Agent, errors, plugins
from squilla_nb.providers import PROVIDERS


def with_us(site):
    return f"{site}{os.pathsep}{ROOT}"


def install(site, name, source, entry=None):
    """Leave the files that pip would, for a plug-in of one module."""
    (info := site / f"{name}-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(f"[squilla_nb.plugins]\n{name} = {entry or name}\n")
    (site / f"{name}.py").write_text(source)


def test_the_manuals_package_installs_and_works(new_kernel, server, tmp_path):
    project, module, _ = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL)
    (source := tmp_path / "source").mkdir()
    (source / "pyproject.toml").write_text(project)
    (source / "squilla_networks.py").write_text(module)
    pip = [sys.executable, "-m", "pip", "install", "-q", "--no-index", "--no-build-isolation"]
    subprocess.run([*pip, "--target", tmp_path / "site", source], check=True)

    kernel = new_kernel(PYTHONPATH=with_us(tmp_path / "site"))
    kernel.run("import ipaddress, sys\noffice = ipaddress.ip_network('192.0.2.0/30')")
    assert kernel.value("'squilla_networks' in sys.modules") is False
    calls = [("count_addresses", {"network": text}) for text in ("192.0.2.0/24", "x")]
    server.script([*calls, ("inspect_variable", {"name": "office"})], "Done.", "Done.")
    kernel.run("%agent Look.")
    assert "- office: a network of 4 addresses: 192.0.2.0/30" in server.said("user")[0]
    assert server.said("tool") == [
        "256",
        "'x' does not appear to be an IPv4 or IPv6 network. Write it as 192.0.2.0/24.",
        "a network of 4 addresses, from 192.0.2.0 to 192.0.2.3",
    ]
    kernel.run("%squilla privacy schema")
    assert "- office: a network of 4 addresses\n" in kernel.run("%squilla context").printed
    assert "count_addresses" not in kernel.run("%squilla tools remove count_addresses").printed


@pytest.mark.parametrize("first", ["%agent Hi", "%squilla tools"])
def test_each_broken_plugin_gives_one_warning_and_the_rest_work(new_kernel, server, tmp_path, first):
    site = tmp_path / "site"
    install(site, "absent", "import no_such_package")
    install(site, "exits", "raise SystemExit(1)")
    install(site, "no_module", "def setup(): pass", "no_module:setup")
    install(site, "sound", "from squilla_nb import plugins\ndef ping(): return 'pong'\nplugins.register_tools(ping)")
    kernel = new_kernel(PYTHONPATH=with_us(site))
    server.script(*["Hello."] * (first == "%agent Hi"), [("ping", {})], "Done.")
    cells = [kernel.run(code) for code in (first, "%agent Ping.", "%squilla tools")]
    warned = [sorted(re.findall(r'» The plug-in "(\w+)"', cell.text + cell.printed)) for cell in cells]
    assert warned == [["absent", "exits", "no_module"], [], []] and server.said("tool") == ["pong"]
    assert "No module named 'no_such_package'" in cells[0].text + cells[0].printed


def test_a_summariser_from_a_cell_serves_subclasses_is_masked_and_may_fail(new_kernel, server):
    kernel = new_kernel()
    kernel.run("""
import json, sys
from squilla_nb import plugins
class Base: pass
class Child(Base): pass
class Odd(Base): pass
api_key = "made-up-value-0123456789"
def broken(value, **_): raise ValueError("no")
plugins.register_summariser(Base, lambda value, **_: "old")
plugins.register_summariser(Base, lambda value, **_: f"opens with {api_key}")
plugins.register_summariser(Odd, broken)
plugins.register_summariser("json.JSONDecoder", lambda value, **_: "reads JSON")
plugins.register_summariser("wave.Wave_read", broken)
child, odd, decoder = Child(), Odd(), json.JSONDecoder()
""")
    server.script("One.", "Two.")
    first, second = kernel.run("%agent Hi"), kernel.run("%agent Again")
    sent = server.said("user")[0]
    assert "- child: opens with [masked:api_key]\n- odd: Odd\n- decoder: reads JSON" in sent
    assert first.text.count("The summariser __main__.broken failed: ValueError: no") == 1
    assert "summariser" not in second.text and kernel.value("'wave' in sys.modules") is False


@pytest.mark.parametrize("arguments", [("AnnData", str), (3, str), (int, "text")])
def test_a_bad_summariser_is_refused(arguments):
    with pytest.raises(errors.UsageError, match="A summariser"):
        plugins.register_summariser(*arguments)


def test_hooks_get_the_events_of_turns_and_maps_and_are_not_copied(kernel, server):
    kernel.run("""
class Log:
    def __init__(self): self.kinds, self.lock = [], threading.Lock()
    def __call__(self, event): self.kinds.append(type(event).__name__)
log = Log()
%config Squilla.hooks = [log]
%config Squilla.max_retries = 1
""")
    server.script("Hello.", "One.")
    kernel.run("%agent Hi")
    kernel.run("%agent --each [1] Say $`item`")
    kinds = kernel.value("log.kinds")
    assert (kinds[0], kinds.count("TurnFinished"), "MapProgress" in kinds) == ("TurnStarted", 3, True)
    kernel.run("%config Squilla.hooks = log")
    assert "hooks must be a list" in kernel.attempt("%agent Hi").error


@pytest.fixture
def provide():
    """Registers the provider "mine", whose model replies with this coroutine function."""

    def register(reply):
        model = type("Mine", (plugins.Model,), {"reply": reply})
        plugins.register_provider("mine", lambda name, *, base_url, api_key: model())

    yield register
    PROVIDERS.pop("mine", None)


def test_an_installed_provider_is_found_and_one_from_a_cell_replaces_it(new_kernel, tmp_path):
    source = (
        "from squilla_nb import plugins, testing\n"
        "plugins.register_provider('mine', lambda name, **given: testing.ScriptedModel([f'{name} {given}', 'Two.']))"
    )
    install(tmp_path / "site", "mine", source)
    kernel = new_kernel(PYTHONPATH=with_us(tmp_path / "site"))
    kernel.run("%squilla model mine:a:b")
    assert kernel.run("%agent Hi").text.endswith("a:b {'base_url': None, 'api_key': None}")
    assert kernel.run("%agent Again").text.endswith("Two.")
    kernel.run(source.replace("f'{name} {given}'", "'New.'"))
    assert kernel.run("%agent Once more").text.endswith("New.")


async def test_a_plugged_in_model_is_retried_masked_mapped_and_stopped(provide, no_backoff):
    attempts, key = [], "made-up-value-0123456789"

    async def reply(self, request, on_text):
        attempts.append(text := request.messages[-1].text)
        if len(attempts) == 1:
            raise errors.ModelError("Busy.", retryable=True)
        await asyncio.sleep(600 if text == "Wait." else 0)
        return text.upper()

    provide(reply)
    agent = Agent("mine", api_key=key)
    turn = await agent.run(f"Use {key}")
    assert (turn.text, turn.model, len(attempts)) == ("USE [MASKED:KEY]", "Mine", 2)
    assert list(await agent.map("$`item`", ["a", "b"])) == ["A", "B"]
    with pytest.raises(errors.DeadlineExceeded):
        await agent.run("Wait.", deadline=0.05)


@pytest.mark.parametrize(
    ("outcome", "words"),
    [
        (lambda: None, "Mine.reply returned None"),
        (lambda: plugins.Reply("", [("look", {})]), "Mine.reply returned Reply"),
        (lambda: {}["choices"], "Mine.reply raised KeyError"),
    ],
)
async def test_a_faulty_reply_names_the_plugin(provide, outcome, words):
    async def reply(self, request, on_text):
        return outcome()

    provide(reply)
    with pytest.raises(errors.ModelError, match=words):
        await Agent("mine").run("Hi.")


def test_a_bad_provider_is_refused(provide):
    with pytest.raises(errors.UsageError, match="async def"):
        provide(lambda self, request, on_text: "")
    for name, factory, words in [("a:b", str, "only letters"), ("openai", str, "built in"), ("mine", 3, "a function")]:
        with pytest.raises(errors.UsageError, match=words):
            plugins.register_provider(name, factory)
    for factory, words in [(lambda name: None, "made no model: TypeError"), (lambda name, **_: name, "gave a str")]:
        plugins.register_provider("mine", factory)
        with pytest.raises(errors.UsageError, match=words):
            Agent("mine:m")
