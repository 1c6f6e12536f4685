"""Each cloud's requests beside its vendor's SDK, and signing in. Every credential is made up, and stays on loopback."""

import asyncio
import json
import os
import socket
import threading
import time

import pytest
from support import until
from support.protocols import Anthropic, Chat, Gemini, Responses, VertexClaude
from support.server import status
from support.turns import of

from squilla_nb import Agent, errors, events, providers

KEY = "made-up-key-0123456789"
HELLO = [{"role": "user", "content": [{"type": "text", "text": "go"}]}]
CLAUDE = {"max_tokens": 64_000, "messages": HELLO, "stream": True, "cache_control": {"type": "ephemeral"}}
GPT = {"input": [{"type": "message", "role": "user", "content": "go"}], "stream": True, "store": False}
CHAT = {"messages": [{"role": "user", "content": "go"}], "stream": True, "stream_options": {"include_usage": True}}


@pytest.fixture(autouse=True)
def only_loopback(monkeypatch):
    """Refuses any other address before it is looked up or contacted, and fails the test."""
    tried = []

    def guarded(real, host_of):
        def act(*arguments, **options):
            if (host := host_of(arguments)) not in ("127.0.0.1", b"127.0.0.1"):
                tried.append(host)
                raise OSError("not loopback")
            return real(*arguments, **options)

        return act

    monkeypatch.setattr(socket, "getaddrinfo", guarded(socket.getaddrinfo, lambda given: given[0]))
    monkeypatch.setattr(socket.socket, "connect", guarded(socket.socket.connect, lambda given: given[1][0]))
    monkeypatch.setenv("no_proxy", "*")
    yield
    assert not tried


def assert_same_as_the_sdk(server, *headers):
    """The server has had two requests, ours and then the SDK's."""
    (our_path, ours), (their_path, theirs) = server.received
    assert our_path == their_path and server.requests[0] == server.requests[1] and not server.faults
    for name in ("content-type", *headers):
        assert ours[name] == theirs[name] is not None, name


def test_azure_is_asked_as_openais_sdk_asks_it(monkeypatch):
    import openai

    with Responses() as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.address)
        Agent("azure:mine", api_key=lambda: KEY).run_sync("go")
        openai.OpenAI(base_url=f"{server.address}/openai/v1/", api_key=KEY).responses.create(
            model="mine", **GPT
        ).close()
    assert_same_as_the_sdk(server, "authorization")


def test_claude_on_azure_is_asked_as_anthropics_sdk_asks_it(monkeypatch):
    import anthropic

    with Anthropic() as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.address)
        Agent("azure:claude-x", api_key=KEY).run_sync("go")
        client = anthropic.AnthropicFoundry(base_url=f"{server.address}/anthropic", api_key=KEY)
        client.messages.create(model="claude-x", **CLAUDE).close()
    assert_same_as_the_sdk(server, "x-api-key", "anthropic-version")


def test_bedrock_is_asked_as_the_vendors_sdks_ask_it(monkeypatch):
    import anthropic
    import openai
    from openai.providers import bedrock

    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", KEY)
    with Anthropic() as server:
        Agent("bedrock:anthropic.claude-x", base_url=server.address).run_sync("go")
        client = anthropic.AnthropicBedrockMantle(base_url=f"{server.address}/anthropic", api_key=KEY)
        client.messages.create(model="anthropic.claude-x", **CLAUDE).close()
    assert_same_as_the_sdk(server, "authorization", "anthropic-version")
    with Responses() as server:
        Agent("bedrock:openai.gpt-x", base_url=server.address).run_sync("go")
        client = openai.OpenAI(provider=bedrock(base_url=f"{server.address}/openai/v1", api_key=KEY))
        client.responses.create(model="openai.gpt-x", **GPT).close()
    assert_same_as_the_sdk(server, "authorization")


@pytest.fixture
def project(monkeypatch):
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "lab-1")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", "us-east5")


def test_vertex_is_asked_as_the_vendors_sdks_ask_it(project):
    import anthropic
    from google import genai
    from google.oauth2.credentials import Credentials

    with VertexClaude() as server:
        Agent("vertex:claude-x@2026", base_url=server.address, api_key=KEY).run_sync("go")
        client = anthropic.AnthropicVertex(project_id="lab-1", region="us-east5", access_token=KEY, base_url=server.url)
        client.messages.create(model="claude-x@2026", **CLAUDE).close()
    assert_same_as_the_sdk(server, "authorization")
    assert [headers["anthropic-version"] for _, headers in server.received] == [None, None]
    with Gemini() as server:
        Agent("vertex:gemini-x", base_url=server.address, api_key=KEY).run_sync("go")
        where = {"project": "lab-1", "location": "us-east5", "credentials": Credentials(KEY)}
        client = genai.Client(vertexai=True, http_options={"base_url": server.address, "api_version": "v1"}, **where)
        list(client.models.generate_content_stream(model="gemini-x", contents="go"))
    assert_same_as_the_sdk(server, "authorization")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_databricks_is_asked_as_its_sdk_asks_it_and_gets_no_empty_text(monkeypatch):
    sdk = pytest.importorskip("databricks.sdk", reason="it needs the databricks extra")
    with Chat() as server:
        monkeypatch.setenv("DATABRICKS_HOST", f"{server.address}/?o=1")
        monkeypatch.setenv("DATABRICKS_TOKEN", KEY)
        Agent("databricks:mine").run_sync("go")
        workspace = sdk.WorkspaceClient(host=server.address, token=KEY, auth_type="pat")
        workspace.serving_endpoints.get_open_ai_client().chat.completions.create(model="mine", **CHAT).close()
        assert_same_as_the_sdk(server, "authorization")
        server.script([("no_such", {})])
        Agent("databricks:mine").run_sync("go")
    assert "content" not in server.requests[-1]["messages"][1]


def addresses(spec, **options):
    return [(route.protocol, route.base_url) for route in providers.resolve(spec, **options).routes()]


@pytest.mark.parametrize("location", ["global", "us", "eu", "europe-west1"])
def test_the_hosts_are_those_of_the_sdks(project, monkeypatch, location):
    import anthropic

    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", location)
    monkeypatch.setenv("AWS_DEFAULT_REGION", "eu-west-1")
    vertex = anthropic.AnthropicVertex(project_id="lab-1", region=location, access_token=KEY)
    assert addresses("vertex:claude-x") == [("anthropic", str(vertex.base_url).rstrip("/"))]
    mantle = anthropic.AnthropicBedrockMantle(aws_region="eu-west-1", api_key=KEY)
    assert addresses("bedrock:anthropic.claude-x") == [("anthropic", f"{str(mantle.base_url).rstrip('/')}/v1")]


@pytest.mark.parametrize(
    "path",
    [
        "/",
        "/openai/v1/",
        "/openai/responses?api-version=2025-04-01-preview",
        "/openai/deployments/mine/chat/completions?api-version=2025-01-01-preview",
        "/api/projects/lab",
    ],
)
def test_any_address_from_azures_portal_leads_to_responses(monkeypatch, path):
    monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", f"https://lab.example{path}")
    spec = "azure" if "deployments" in path else "azure:mine"
    assert addresses(spec)[0] == ("openai_responses", "https://lab.example/openai/v1")


@pytest.mark.parametrize("refusal", [(400, "The requested operation is unsupported."), (404, "Resource not found")])
def test_azure_falls_back_to_chat_completions_once_and_says_so(monkeypatch, refusal, caplog):
    with Chat() as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.address)
        server.pages["/openai/v1/responses"] = status(refusal[0], {"error": {"message": refusal[1]}})
        agent = Agent("azure:old", api_key=KEY)
        assert agent.run_sync("go").text == agent.run_sync("again").text == "done"
        assert len(server.looked_up) == 1 and caplog.text.count("only over Chat Completions") == 1
        Agent("azure:old", api_key=KEY, extra_body={"seed": 1}).run_sync("go")
    assert len(server.looked_up) == 1 and {path for path, _ in server.received} == {"/openai/v1/chat/completions"}


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("openai.gpt-oss-120b", "/v1"),
        ("moonshotai.kimi-k2", "/v1"),
        ("openai.gpt-6.2-sol", "/openai/v1"),
        ("google.gemma-4-31b", "/openai/v1"),
    ],
)
def test_bedrock_is_first_asked_at_the_models_own_path(name, path):
    assert addresses(f"bedrock:{name}", base_url="https://lab.example")[0][1] == f"https://lab.example{path}"


@pytest.mark.parametrize(
    "refusal", [(400, "model `m` isn't supported on this route"), (401, "m is not enabled for this account")]
)
def test_bedrock_finds_a_model_at_the_other_path_once(refusal):
    with Responses() as server:
        for path in ("/v1/responses", "/v1/chat/completions"):
            server.pages[path] = status(refusal[0], {"error": {"message": refusal[1]}})
        agent = Agent("bedrock:m", base_url=server.address, api_key=KEY)
        assert agent.run_sync("go").text == agent.run_sync("again").text == "done"
    assert len(server.looked_up) == 2 and {path for path, _ in server.received} == {"/openai/v1/responses"}


NO_TOOLS_IN_CHAT = status(
    400,
    {"error": {"message": "Function tools with reasoning_effort are not supported. Please use /v1/responses instead."}},
)


@pytest.mark.parametrize(("name", "refusals"), [("databricks-gpt-6-2-sol", 0), ("our-own-name", 1)])
def test_databricks_serves_gpt_over_responses(name, refusals):
    with Responses() as server:
        server.pages["/serving-endpoints/chat/completions"] = NO_TOOLS_IN_CHAT
        Agent(f"databricks:{name}", base_url=server.address, api_key=KEY).run_sync("go")
    assert server.received[0][0] == "/serving-endpoints/responses" and len(server.looked_up) == refusals


def test_a_gateway_that_refuses_tools_over_chat_completions_gets_the_name_of_the_provider_to_use(server):
    server.otherwise = NO_TOOLS_IN_CHAT
    with pytest.raises(errors.ModelError, match='"openai:NAME"'):
        Agent("openai-chat:gpt-6.2-sol", base_url=server.url).run_sync("go")


@pytest.mark.parametrize(
    ("spec", "says"),
    [
        ("bedrock:m", "No AWS_REGION or AWS_DEFAULT_REGION is set"),
        ("vertex:m", "No GOOGLE_CLOUD_PROJECT"),
        ("databricks:m", "No DATABRICKS_HOST is set"),
    ],
)
def test_a_missing_setting_is_named_only_when_a_request_needs_it(spec, says):
    agent = Agent(spec)
    with pytest.raises(errors.ModelError, match=says):
        agent.run_sync("go")


def test_a_region_is_never_anything_but_a_part_of_the_host(monkeypatch):
    monkeypatch.setenv("AWS_REGION", "x.example/")
    with pytest.raises(errors.ModelError, match="AWS_REGION does not hold a region"):
        Agent("bedrock:m", api_key=KEY).run_sync("go")


def test_a_missing_library_is_named(project, monkeypatch):
    monkeypatch.setattr("squilla_nb.providers.sign_in.Library.is_installed", False)
    with pytest.raises(errors.ModelError, match=r'pip install "\.\[vertex\]"'):
        Agent("vertex:m").run_sync("go")


def test_aws_credentials_sign_each_request_as_the_sdk_signs_it(monkeypatch):
    pytest.importorskip("botocore", reason="it needs the bedrock extra")
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.credentials import Credentials

    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with Anthropic() as server:
        agent = Agent("bedrock:claude-x", base_url=server.address)
        with pytest.raises(errors.ModelError, match=r"Unable to locate credentials.*aws sso login"):
            agent.run_sync("go")
        for name, value in {"ACCESS_KEY_ID": "MADEUP", "SECRET_ACCESS_KEY": "secret", "SESSION_TOKEN": KEY}.items():
            monkeypatch.setenv(f"AWS_{name}", value)
        agent.run_sync("go é")
    path, headers = server.received[0]
    body = json.dumps(server.requests[0], separators=(",", ":"), ensure_ascii=False).encode()
    seen = AWSRequest(
        "POST", server.address + path, {name: headers[name] for name in ("x-amz-date", "x-amz-security-token")}, body
    )
    seen.context["timestamp"] = headers["x-amz-date"]
    check = SigV4Auth(Credentials("MADEUP", "secret", KEY), "bedrock-mantle", "eu-west-1")
    signature = check.signature(check.string_to_sign(seen, check.canonical_request(seen)), seen)
    assert "/eu-west-1/bedrock-mantle/" in headers["authorization"] and headers["authorization"].endswith(signature)


def test_azures_library_signs_in_but_not_to_a_gateway(monkeypatch, tmp_path):
    pytest.importorskip("azure.identity", reason="it needs the azure extra")
    token = json.dumps({"accessToken": KEY, "expires_on": int(time.time()) + 3_600})
    (tmp_path / "az").write_text(f"#!/bin/sh\necho \"$@\" >> {tmp_path}/asked\necho '{token}'\n")
    (tmp_path / "az").chmod(0o700)
    (tmp_path / "az.cmd").write_text(f'@echo %* >> "{tmp_path / "asked"}"\n@echo {token}\n')
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential")
    with Responses() as server:
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", server.address)
        Agent("azure:m").map_sync("$`item`", range(3))
        Agent("azure:m", base_url=server.url).run_sync("go")
    assert [headers["authorization"] for _, headers in server.received] == [f"Bearer {KEY}"] * 3 + [None]
    assert (tmp_path / "asked").read_text().count("https://ai.azure.com") == 1


TOKEN = {"access_token": KEY, "expires_in": 3_600, "token_type": "Bearer"}


def test_googles_library_signs_in(project, monkeypatch, tmp_path):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    private_key = rsa.generate_private_key(65_537, 2_048).private_bytes(*form).decode()
    with Gemini() as server:
        server.pages["/token"] = TOKEN
        account = {"type": "service_account", "client_email": "a@b.test", "token_uri": f"{server.address}/token"}
        (tmp_path / "adc.json").write_text(json.dumps(account | {"private_key": private_key, "project_id": "lab-1"}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "adc.json"))
        Agent("vertex:m", base_url=server.address).map_sync("$`item`", range(3))
    assert server.looked_up == ["/token"] and server.received[2][1]["authorization"] == f"Bearer {KEY}"


def test_databricks_library_signs_in(monkeypatch):
    pytest.importorskip("databricks.sdk", reason="it needs the databricks extra")
    with Chat() as server:
        places = dict.fromkeys(("authorization_endpoint", "token_endpoint"), f"{server.address}/token")
        server.pages["/.well-known/databricks-config"] = {"oidc_endpoint": f"{server.address}/oidc"}
        server.pages |= {"/oidc/.well-known/oauth-authorization-server": places, "/token": TOKEN}
        for name, value in {
            "HOST": server.address,
            "CLIENT_ID": "a",
            "CLIENT_SECRET": "b",
            "AUTH_TYPE": "oauth-m2m",
        }.items():
            monkeypatch.setenv(f"DATABRICKS_{name}", value)
        Agent("databricks:m").run_sync("go")
    assert server.received[0][1]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("is_async", [False, True])
def test_a_key_function_is_called_for_each_request_and_its_keys_are_masked(server, is_async):
    made, seen = [], []

    def fresh():
        made.append(f"made-up-{len(made)}-abcdefgh")
        return made[-1]

    async def fresh_later():
        return fresh()

    def leak():
        return f"It is {made[0]}."

    server.script([("leak", {})], status(401, {"error": {"message": "Expired: made-up-1-abcdefgh"}}))
    options = {"api_key": fresh_later if is_async else fresh, "tools": [leak], "hooks": [seen.append]}
    with pytest.raises(errors.ModelError, match=r"\[masked:key\]. Check what the api_key function returns"):
        Agent("groq:m", base_url=server.url, **options).run_sync("go")
    assert [headers["authorization"] for _, headers in server.received] == [f"Bearer {key}" for key in made]
    assert len(made) == 2 and "made-up" not in repr(seen) + json.dumps(server.requests)


@pytest.mark.parametrize(
    ("function", "says"),
    [(lambda: 1 / 0, "ZeroDivisionError"), (lambda: None, "it returned a NoneType"), (lambda: "a\nb", "a line break")],
)
def test_a_key_function_that_fails_is_reported(server, function, says):
    with pytest.raises(errors.ModelError, match=f"Got no key from the api_key function .*{says}"):
        Agent("groq:m", base_url=server.url, api_key=function).run_sync("go")
    assert not server.requests


async def test_a_key_function_that_hangs_is_shown_can_be_interrupted_and_times_out(server, monkeypatch):
    monkeypatch.setattr("squilla_nb.providers.sign_in._NOTICE_AFTER", 0)
    release, seen = threading.Event(), []
    agent = Agent("groq:m", base_url=server.url, api_key=release.wait, hooks=[seen.append])
    task = asyncio.create_task(agent.run("go"))
    await until(lambda: [event for event in of(events.Notice, seen) if "Waiting for the api_key" in event.text])
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task
    monkeypatch.setattr("squilla_nb.providers.sign_in.TIMEOUT", 0.05)
    with pytest.raises(errors.ModelError, match=r"no answer in 0\.05 s"):
        await agent.run("go")
    release.set()
