"""One adapter for each runtime, which imports it only when it is built.

`Adapter(tools, url, model, writers)` makes an agent of plain functions. If any `writers` are named, the runtime's way
of ordering calls is on. `await turn(prompt)` streams a turn of the conversation, and counts its text deltas. Each
adapter keeps an interrupted turn's history as far as its runtime's public API allows.
"""

import asyncio
import functools
import inspect
import json
import os
import re
import sys
from pathlib import Path

for name in list(os.environ):
    if re.search(
        r"_API_KEY$|_AUTH_TOKEN$|_BASE_URL$|^(OPENAI|ANTHROPIC|AZURE_OPENAI|LANG(SMITH|CHAIN)|SQUILLA)_", name
    ):
        del os.environ[name]
os.environ.update(
    DO_NOT_TRACK="1",
    LANGSMITH_TRACING="false",
    NO_PROXY="127.0.0.1",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    OTEL_SDK_DISABLED="true",
    PYDANTIC_AI_NO_BANNER="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
)
KEY, MAX_STEPS = "mock", 1000
RELEASE = "0.2.0"
RELEASE_FOLDER = Path(__file__).resolve().parents[2] / "build" / "release"


class Squilla:
    """Its way of ordering is a shared key, so that only calls that conflict wait."""

    def __init__(self, tools, url, model, writers=()):
        from squilla_nb import Agent, AgentConfig, tool

        policy = {"key": "key"} if writers else {"concurrency": "safe"}
        self.agent = Agent(
            f"openai-chat:{model}",
            base_url=url,
            api_key=KEY,
            tools=[tool(function, **policy) for function in tools],
            config=AgentConfig(max_iterations=MAX_STEPS),
            hooks=[lambda event: None],
        )

    async def turn(self, prompt):
        from squilla_nb.events import TextDelta

        count = 0
        async for event in self.agent.run_turn(prompt):
            count += isinstance(event, TextDelta)
        return count


class LastRelease(Squilla):
    """The same, with the package as `make race` has unpacked it."""

    def __init__(self, *arguments, **options):
        sys.path.insert(0, str(RELEASE_FOLDER))
        super().__init__(*arguments, **options)
        assert Path(sys.modules["squilla_nb"].__file__).is_relative_to(RELEASE_FOLDER), "run: make race"


class BareLoop:
    """httpx alone: no validation, no events, and no repair after an interrupt."""

    def __init__(self, tools, url, model, writers=()):
        import httpx

        self.client = httpx.AsyncClient(base_url=url, timeout=600)
        self.tools, self.in_series, self.messages = {tool.__name__: tool for tool in tools}, bool(writers), []
        self.body = {"model": model, "messages": self.messages, "stream": True, "tools": list(map(self.schema, tools))}

    @staticmethod
    def schema(tool):
        kinds, parameters = {int: "integer", str: "string"}, inspect.signature(tool).parameters.values()
        shape = {"type": "object", "properties": {item.name: {"type": kinds[item.annotation]} for item in parameters}}
        return {
            "type": "function",
            "function": {"name": tool.__name__, "description": tool.__doc__, "parameters": shape},
        }

    async def reply(self):
        texts, calls = [], {}
        async with self.client.stream("POST", "chat/completions", json=self.body) as response:
            async for line in response.raise_for_status().aiter_lines():
                for choice in json.loads(line[6:])["choices"] if line.startswith("data: {") else ():
                    if text := choice["delta"].get("content"):
                        texts.append(text)
                    for part in choice["delta"].get("tool_calls", ()):
                        if (call := calls.setdefault(part.pop("index"), part)) is not part:
                            call["function"]["arguments"] += part["function"]["arguments"]
        return texts, list(calls.values())

    async def call(self, call):
        tool = self.tools[call["function"]["name"]]
        tool = tool if inspect.iscoroutinefunction(tool) else functools.partial(asyncio.to_thread, tool)
        result = await tool(**json.loads(call["function"]["arguments"]))
        return {"role": "tool", "tool_call_id": call["id"], "content": result}

    async def turn(self, prompt):
        self.messages.append({"role": "user", "content": prompt})
        while True:
            texts, calls = await self.reply()
            self.messages.append({"role": "assistant", "content": "".join(texts)})
            if not calls:
                return len(texts)
            self.messages[-1]["tool_calls"] = calls
            if self.in_series:
                self.messages += [await self.call(call) for call in calls]
            else:
                self.messages += await asyncio.gather(*map(self.call, calls))


class PydanticAI:
    def __init__(self, tools, url, model, writers=()):
        from pydantic_ai import Agent, Tool
        from pydantic_ai.models.openai import OpenAIChatModel
        from pydantic_ai.providers.openai import OpenAIProvider

        chat = OpenAIChatModel(model, provider=OpenAIProvider(base_url=url, api_key=KEY))
        self.agent = Agent(chat, tools=[Tool(tool, sequential=tool.__name__ in writers) for tool in tools])
        self.history = []

    async def turn(self, prompt):
        from pydantic_ai import RunCancelled, TextPart, TextPartDelta, UsageLimits

        count = 0

        async def on_events(_, events):
            nonlocal count
            async for event in events:
                if event.event_kind == "part_delta":
                    count += isinstance(event.delta, TextPartDelta)
                elif event.event_kind == "part_start":
                    count += isinstance(event.part, TextPart)

        options = {"event_stream_handler": on_events, "usage_limits": UsageLimits(request_limit=MAX_STEPS)}
        try:
            self.history = (await self.agent.run(prompt, message_history=self.history, **options)).all_messages()
        except BaseException as error:
            if cancelled := RunCancelled.from_cancellation(error):
                self.history = cancelled.all_messages()
            raise
        return count


class OpenAIAgents:
    def __init__(self, tools, url, model, writers=()):
        import agents
        from openai import AsyncOpenAI

        chat = agents.OpenAIChatCompletionsModel(model, AsyncOpenAI(base_url=url, api_key=KEY))
        self.agent = agents.Agent(name="bench", model=chat, tools=list(map(agents.function_tool, tools)))
        execution = agents.ToolExecutionConfig(max_function_tool_concurrency=1 if writers else None)
        self.config, self.history = agents.RunConfig(tracing_disabled=True, tool_execution=execution), []

    async def turn(self, prompt):
        from agents import Runner

        items, count = [*self.history, {"role": "user", "content": prompt}], 0
        result = Runner.run_streamed(self.agent, items, max_turns=MAX_STEPS, run_config=self.config)
        try:
            async for event in result.stream_events():
                count += event.type == "raw_response_event" and event.data.type == "response.output_text.delta"
        finally:
            self.history = result.to_input_list()
        return count


class LangGraph:
    """langchain's create_agent, whose history is in the in-memory checkpointer."""

    def __init__(self, tools, url, model, writers=()):
        from langchain.agents import create_agent
        from langchain_openai import ChatOpenAI
        from langgraph.checkpoint.memory import InMemorySaver

        self.agent = create_agent(
            ChatOpenAI(model=model, base_url=url, api_key=KEY), tools, checkpointer=InMemorySaver()
        )
        self.config = {"configurable": {"thread_id": "1"}} | ({"max_concurrency": 1} if writers else {})

    async def turn(self, prompt):
        state, count = {"messages": [{"role": "user", "content": prompt}]}, 0
        async for message, _ in self.agent.astream(state, self.config, stream_mode="messages"):
            count += message.type == "AIMessageChunk" and bool(message.content)
        return count


class Chatlas:
    """It runs every call in series."""

    def __init__(self, tools, url, model, writers=()):
        from chatlas import ChatOpenAICompletions

        self.chat = ChatOpenAICompletions(base_url=url, model=model, api_key=KEY)
        for tool in tools:
            self.chat.register_tool(tool)

    async def turn(self, prompt):
        count = 0
        async for text in await self.chat.stream_async(prompt):
            count += bool(text.strip())
        return count


PEERS = {"pydantic-ai": PydanticAI, "openai-agents": OpenAIAgents, "LangGraph": LangGraph, "chatlas": Chatlas}
ADAPTERS = {"squilla_nb": Squilla, RELEASE: LastRelease, **PEERS, "bare httpx": BareLoop}
PACKAGES = ["pydantic-ai-slim", "openai-agents", "langgraph", "chatlas"]
