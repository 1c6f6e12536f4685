"""What the browser tests of the live view share."""

from axe_playwright_python.sync_playwright import Axe

SETUP = """\
%load_ext squilla_nb
%squilla model openai-chat:m --base-url {url}
import asyncio, os, time
from squilla_nb import tool

@tool(concurrency="safe")
async def wait_for(name: str):
    print("earlier line\\n" * 60 + "watching", name)
    while not os.path.exists(name):
        await asyncio.sleep(0.02)
%squilla tools add wait_for"""
OURS = ".squilla-live, .squilla-timeline, .squilla-answer, .squilla-prose, .squilla-bar-of-buttons"
WAITS = "Waiting for you"


def python(code):
    return "run_python", {"code": code}


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def is_accessible(lab):
    """Check our markup in both themes. Returns True, or fails with the serious faults."""
    for theme in ("Dark", "Light"):
        lab.theme(theme)
        found = Axe().run(lab.page, context=OURS).response["violations"]
        serious = [fault for fault in found if fault["impact"] in ("serious", "critical")]
        assert not [(theme, f["id"], n["html"][:200], n["failureSummary"]) for f in serious for n in f["nodes"]]
    return True
