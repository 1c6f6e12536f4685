"""Getting local:small, from a loopback hub that serves a model of its architecture with one layer of random weights."""

import asyncio
import json
import os
import shutil
import sys
from http.server import BaseHTTPRequestHandler

import pytest
from support import until
from support.server import Loopback
from support.system import needs_pipes
from support.turns import of

from squilla_nb import Agent, errors, events
from squilla_nb.providers.local import memory, models
from squilla_nb.providers.local import server as llama

gguf = pytest.importorskip("gguf", reason="it needs the local extra")
numpy = pytest.importorskip("numpy")

WIDTH = 64
TEMPLATE = "{% for message in messages %}{{ message.content }}{% endfor %}"


def shard(shapes):
    random, header, data = numpy.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        halves = (random.normal(size=shape).astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
        header[name] = {"dtype": "BF16", "shape": shape, "data_offsets": [len(data), len(data + halves)]}
        data += halves
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def model_files():
    letters = [*map(chr, [*range(33, 127), *range(161, 173), *range(174, 324)]), "ab"]  # GPT-2's, for the 256 bytes
    end = len(letters)
    tokenizer = {
        "model": {"vocab": {letter: number for number, letter in enumerate(letters)}, "merges": [["a", "b"]]},
        "added_tokens": [{"id": end, "content": "<|im_end|>", "special": True}],
    }
    config = {"model_type": "smollm3", "vocab_size": end + 1, "bos_token_id": end, "eos_token_id": end}
    config |= {"num_hidden_layers": 1, "num_attention_heads": 2, "num_key_value_heads": 2, "hidden_size": WIDTH}
    config |= {"intermediate_size": WIDTH, "max_position_embeddings": 8192, "rms_norm_eps": 1e-6, "rope_theta": 5e6}
    matrices = [*(f"self_attn.{part}" for part in "qkvo"), *(f"mlp.{part}" for part in ("gate", "up", "down"))]
    layer = {f"model.layers.0.{name}_proj.weight": [WIDTH, WIDTH] for name in matrices}
    layer |= {f"model.layers.0.{name}_layernorm.weight": [WIDTH] for name in ("input", "post_attention")}
    ends = {"model.embed_tokens.weight": [end + 1, WIDTH], "model.norm.weight": [WIDTH]}
    contents = [json.dumps(config).encode(), json.dumps(tokenizer).encode(), TEMPLATE.encode()]
    return dict(zip(models.SMALL.names, [*contents, shard(layer), shard(ends)], strict=True))


class Files(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_HEAD(self):
        content = self.server.files[self.path.removeprefix("/HuggingFaceTB/SmolLM3-3B/resolve/main/")]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.server.fetched.append(self.path)
        self.wfile.write(self.do_HEAD())


def set_free_disk(monkeypatch, free):
    usage = shutil.disk_usage(".")._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)


@pytest.fixture
def hub(monkeypatch, tmp_path):
    with Loopback(Files) as hub:
        hub.files, hub.fetched = model_files(), []
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        monkeypatch.setenv("HF_ENDPOINT", hub.address)
        monkeypatch.setenv("SQUILLA_CACHE_DIR", str(tmp_path / "cache"))
        yield hub
    llama.stop_idle_servers()


@pytest.fixture
def room(monkeypatch):
    """A machine with the disk and the memory that the real model needs."""
    set_free_disk(monkeypatch, 10**10)
    monkeypatch.setattr(memory, "needed_for", lambda size: 1)


def kept():
    return sorted(path.name for path in models.SMALL.path.parent.glob("*") if path.suffix != ".lock")


def ask(seen=None):
    return Agent("local:small", hooks=[] if seen is None else [seen.append]).run_sync("Hello")


def test_it_states_its_sizes_first_is_served_and_keeps_only_the_converted_file(hub, room):
    first, second = [], []
    assert ask(first).usage.output_tokens > 0
    assert "download of 6.2 GB. It needs 8.2 GB of disk while" in of(events.Notice, first)[0].text
    assert of(events.ModelRequestStarted, first)[0].caveat is None
    assert kept() == ["q4_0.gguf"]
    fields = gguf.GGUFReader(models.SMALL.path).fields
    said = [fields[name].contents() for name in ("general.architecture", "tokenizer.chat_template")]
    assert said == ["smollm3", TEMPLATE]
    kinds = {tensor.name: tensor.tensor_type.name for tensor in gguf.GGUFReader(models.SMALL.path).tensors}
    assert (kinds["blk.0.ffn_up.weight"], kinds["token_embd.weight"]) == ("Q4_0", "Q8_0")

    ask(second)
    assert len(hub.fetched) == len(hub.files) and not of(events.Notice, second)


def test_the_file_of_an_earlier_release_is_still_found(hub):
    earlier = models.SMALL.path.with_name("q8_0.gguf")
    earlier.parent.mkdir(parents=True)
    earlier.touch()
    assert earlier == models.SMALL.path


def test_too_little_disk_is_refused_before_any_download(hub, room, monkeypatch):
    set_free_disk(monkeypatch, 7 * 10**9)
    with pytest.raises(errors.ModelError, match=r"needs 8\.2 GB of disk.*Only 7\.0 GB is free.*SQUILLA_CACHE_DIR"):
        ask()
    assert not hub.fetched


def test_too_little_memory_is_refused_before_any_download(hub, monkeypatch, tmp_path):
    (limit := tmp_path / "memory.max").write_text("2000000000\n")
    monkeypatch.setattr(memory, "LIMIT_FILES", [limit])
    with pytest.raises(errors.ModelError, match=r"needs 2\.7 GB of memory, and this machine allows 2\.0 GB"):
        ask()
    assert not hub.fetched


@pytest.mark.skipif(sys.platform != "linux", reason="it needs a device that is always full")
@pytest.mark.parametrize("name", ["model-00002-of-00002.safetensors..part", "q4_0.part"])
def test_a_disk_that_fills_up_leaves_no_model_and_the_next_try_fetches_only_what_is_missing(hub, room, name):
    partial = models.SMALL.path.with_name(name)
    partial.parent.mkdir(parents=True)
    partial.symlink_to("/dev/full")
    with pytest.raises(errors.ModelError, match=r"No space left on device.*(Free|Try again)"):
        ask()
    assert "q4_0.gguf" not in kept()

    partial.unlink(missing_ok=True)
    ask()
    assert kept() == ["q4_0.gguf"] and len(hub.fetched) <= len(hub.files) + 1


@needs_pipes
async def test_an_interrupted_conversion_leaves_no_model_and_needs_no_second_download(hub, room):
    partial = models.SMALL.path.with_suffix(".part")
    partial.parent.mkdir(parents=True)
    os.mkfifo(partial)  # nothing reads it, so the converter can't finish
    seen = []
    agent = Agent("local:small", hooks=[seen.append])
    task = asyncio.create_task(agent.run("Hello"))
    await until(lambda: any("Converting" in notice.text for notice in of(events.Notice, seen)))
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    assert kept() == sorted(hub.files)

    await agent.run("Hello")
    assert kept() == ["q4_0.gguf"] and len(hub.fetched) == len(hub.files)


def test_weights_that_cant_be_converted_are_named(hub, room):
    hub.files["config.json"] = b"<html>Sign in</html>"
    with pytest.raises(errors.ModelError, match=r"could not be converted \(.*JSONDecodeError.*Delete .*SmolLM3-3B"):
        ask()
    assert "q4_0.gguf" not in kept()


def test_in_a_notebook_the_user_is_asked_first_and_may_decline(hub, new_kernel):
    kernel = new_kernel()
    kernel.run("import shutil, squilla_nb.providers.local.memory as memory\nmemory.needed_for = lambda size: 1")
    kernel.run("shutil.disk_usage = lambda path, usage=shutil.disk_usage('.'): usage._replace(free=10**10)")
    kernel.answers.append("n")
    cell = kernel.finish(kernel.start("%agent -m local:small Hello", stdin=True))
    assert "a download of 6.2 GB" in cell.prompts[0] and "You declined" in cell.error
    assert not hub.fetched


def test_choosing_it_starts_a_downloaded_model_for_a_person_and_never_downloads(hub, room, new_kernel):
    kernel = new_kernel()
    kernel.run("from squilla_nb.providers.local import memory, models, server\nmemory.needed_for = lambda size: 1")
    kernel.run("%squilla model local:small", stdin=True)
    assert not hub.fetched
    ask()
    kernel.run("%squilla model local:small")
    assert not kernel.value("server.is_running(models.SMALL.path)")
    kernel.run("%squilla model local:small", stdin=True)
    kernel.run("while not any(one.ready.is_set and not one.users for one in server._servers.values()): time.sleep(.01)")
