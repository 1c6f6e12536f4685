"""A real kernel with tools of every kind, each of which runs until it is stopped."""

import contextlib
import tempfile
from pathlib import Path

from tests.support.kernel import Kernel
from tests.support.server import ModelServer

SETUP = """
%load_ext squilla_nb
%squilla model openai-chat:scripted --base-url {url}
%squilla approve all
import asyncio, pathlib, threading, time
from squilla_nb import is_interrupted, tool

def mark(name): pathlib.Path(name).touch()

@tool(concurrency="safe")
def quick(): return "finished"

@tool(concurrency="safe")
async def coroutine():
    mark("coroutine")
    await asyncio.sleep(600)

@tool(concurrency="safe")
def polling():
    mark("polling")
    while not is_interrupted(): time.sleep(0.005)

@tool(concurrency="safe")
def spinning():
    mark("spinning")
    while True: pass

@tool(concurrency="safe")
def blocked():
    mark("blocked")
    time.sleep(1.5)

@tool(concurrency="safe", run_in="process")
def process():
    mark("process")
    time.sleep(600)

%squilla tools add quick coroutine polling spinning blocked process
"""

# Each call makes a file of its own name once it is running.
CALLS = {
    **{name: (name, {}) for name in ("coroutine", "polling", "spinning", "blocked", "process")},
    "shell": ("exec_command", {"command": "sleep 600 & sleep 600 & touch shell; wait"}),
    "deaf_shell": ("exec_command", {"command": "trap '' TERM; touch deaf_shell; sleep 600"}),
    "code": ("run_python", {"code": "mark('code'); time.sleep(600)"}),
    "async_code": ("run_python", {"code": "mark('async_code'); await asyncio.sleep(600)"}),
}


@contextlib.contextmanager
def kernel_and_server():
    with tempfile.TemporaryDirectory() as folder, ModelServer() as server, Kernel(Path(folder)) as kernel:
        kernel.run(SETUP.format(url=server.url))
        yield kernel, server
