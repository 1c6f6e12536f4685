"""A terminal agent's side of `squilla mcp`: the official MCP client, on a thread, while the test plays the page."""

import contextlib
import os
import sys

from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters, types

from . import ROOT


class McpAgent:
    def __init__(self, kernel, portal, client):
        self._kernel, self._portal, self._client = kernel, portal, client

    def tools(self):
        listed = self._portal.call(lambda: self._client.list_tools(cache_mode="bypass"))
        return {tool.name: tool for tool in listed.tools}

    def start(self, name, /, **arguments):
        return self._portal.start_task_soon(self._client.call_tool, name, arguments)

    def result(self, started):
        self._kernel.until(started.done)
        return started.result()

    def finish(self, started):
        """Return a call's text, after "Error: " if it failed."""
        result = self.result(started)
        return "Error: " * result.is_error + result.content[0].text

    def call(self, name, /, **arguments):
        return self.finish(self.start(name, **arguments))

    def run(self, code, **options):
        return self.call("run_python", code=code, **options)


@contextlib.contextmanager
def mcp_agent(kernel, *arguments, folder=None):
    env = {"SQUILLA_RUNTIME_DIR": os.environ["SQUILLA_RUNTIME_DIR"], "PYTHONPATH": str(ROOT)}
    command = ["-P", "-m", "squilla_nb", "mcp", *map(str, arguments)]
    server = StdioServerParameters(command=sys.executable, args=command, env=env, cwd=str(folder or kernel.folder))
    client = Client(server, client_info=types.Implementation(name="Tester <b>", version="1"))
    with start_blocking_portal() as portal, portal.wrap_async_context_manager(client):
        yield McpAgent(kernel, portal, client)
