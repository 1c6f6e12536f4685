"""web_search, on SearXNG, Brave or Tavily."""

import html
import os
import re
from typing import Any

from ...engine.given_text import GivenText
from ...engine.interfaces import active_call
from ...text import one_line
from ...types.errors import ToolError
from ...types.tool import Arguments, Policy, Preview, Tool
from ..services import check_folder_settings, request_json
from .given import Given

BRAVE_URL = "https://api.search.brave.com/res/v1/web/search"
TAVILY_URL = "https://api.tavily.com/search"
VARIABLES = ("SQUILLA_SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY")  # the first that is set is used
_SERVICES = dict(zip(VARIABLES, ("your SearXNG server", "Brave", "Tavily"), strict=True))
_SPENT = "The limit of the user's plan is reached, so search no more. The user can raise it."
_LIMITS = {429: "Searches come too fast. Wait a little, and make one at a time.", 402: _SPENT, 432: _SPENT, 433: _SPENT}


def search_tools() -> list[Tool]:
    variable = next((name for name in VARIABLES if os.environ.get(name, "").strip()), None)
    if variable is None:
        return []
    setting = os.environ[variable].strip()
    given = Given()

    def preview(arguments: Arguments) -> Preview:
        return Preview(
            f"The model wrote this query, and all of it goes to {_SERVICES[variable]}:\n{arguments['query']}"
        )

    async def ask(query: str, count: int) -> tuple[Any, Any]:
        if variable == "BRAVE_API_KEY":
            headers = {"X-Subscription-Token": setting, "Accept": "application/json"}
            return await request_json("GET", BRAVE_URL, params={"q": query, "count": count}, headers=headers)
        if variable == "TAVILY_API_KEY":
            headers = {"Authorization": f"Bearer {setting}"}
            return await request_json("POST", TAVILY_URL, json={"query": query, "max_results": count}, headers=headers)
        url = f"{setting.rstrip('/').removesuffix('/search')}/search"
        return await request_json("GET", url, params={"q": query, "format": "json"})

    async def web_search(query: str, count: int = 8) -> str:
        """Search the web, for titles, addresses and extracts."""
        count = max(1, min(count, 20))
        await check_folder_settings([variable])
        try:
            response, found = await ask(query, count)
        except ConnectionError as error:
            raise ToolError(f"{error} The user should check {variable}.") from None
        if advice := _LIMITS.get(response.status_code):
            raise ToolError(f"The search service answered {response.status_code}. {advice}")
        if response.status_code in (400, 413, 414, 422) and (said := _objection(found)):
            raise ToolError(
                f"The search service answered {response.status_code}: {said}. Mend the query if it is at fault."
            )
        if not response.is_success or not isinstance(found, dict):
            also = ", and that json is among its search.formats" if variable == VARIABLES[0] else ""
            raise ToolError(
                f"The search service answered {response.status_code}. The user should check {variable}{also}."
            )
        results = (found.get("web") or found).get("results") or []
        if call := active_call():
            others = (tool for tool in call.tools.values() if tool is not call.tool)
            GivenText(others).tell("\n".join(str(item.get("url")) for item in results[:count]))
        entries = (f"{number}. {_entry(item)}" for number, item in enumerate(results[:count], 1))
        return "\n".join(entries) or "No results. Try other words."

    policy = Policy(
        "safe",
        timeout=60,
        run_in="loop",
        only_reads=True,
        needs_approval=lambda arguments: not given.has_phrase(arguments["query"]),
        on_approved=lambda arguments: given.add_text(arguments["query"]),
        on_given_text=given.add_text,
        preview=preview,
    )
    return [Tool(web_search, "web_search", policy)]


def _objection(answer: Any) -> str:
    """Return what a service says is wrong with a request, or "" if it says nothing or means the key."""
    from ...providers.faults import error_in

    error = error_in(answer or {})
    if "TOKEN" in str(error.get("code")):  # Brave answers 422 for a wrong key too
        return ""
    return one_line(str(error.get("message") or error.get("detail") or error.get("error") or ""), 300).rstrip(".")


def _entry(item: dict[str, Any]) -> str:
    extract = item.get("content") or item.get("description")
    return f"{_plain(item.get('title'))}\n   {item.get('url')}\n   {_plain(extract)}"


def _plain(text: object) -> str:
    return one_line(html.unescape(re.sub(r"</?(strong|b|em)>", "", str(text or ""))), 500)
