"""The web tools, on loopback servers alone. Names are resolved by a table that points only at loopback."""

import contextlib
import gzip
import io
import json
import socket
import time
import tracemalloc
import zlib
from http.server import BaseHTTPRequestHandler

import matplotlib.figure
import pytest
from support.server import Loopback
from support.turns import calls_of, scripted

from squilla_nb import Agent, errors, tool, tools
from squilla_nb.testing import ScriptedModel, call
from squilla_nb.tools.web_tools import pages as web_pages
from squilla_nb.tools.web_tools import search as web_search
from squilla_nb.tools.web_tools.given import Given


class Pages(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.seen.append((self.command, self.path, self.headers, body))
        code, headers, content = self.server.pages.get(self.path.partition("?")[0], (404, {}, b"Not here"))
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [content] if isinstance(content, bytes) else content:
            self.wfile.write(piece)

    do_POST = do_PUT = do_GET


@pytest.fixture
def site(folder, monkeypatch):
    def look_up(name, *args, real=socket.getaddrinfo, **options):
        name = name.decode() if isinstance(name, bytes) else name
        if name not in ("127.0.0.1", "intranet.test"):
            raise socket.gaierror("no such name")
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in ("HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    with contextlib.ExitStack() as stack:

        def start(**pages):
            server = stack.enter_context(Loopback(Pages))
            server.pages, server.seen = {f"/{path}": page for path, page in pages.items()}, []
            return server

        yield start


def page(content, kind="text/plain", **headers):
    return 200, {"Content-Type": kind, **{name.replace("_", "-"): value for name, value in headers.items()}}, content


def use(name, approve="all", **arguments):
    return calls_of([call(name, **arguments)], tools.web(), approve=approve)[0]


ARTICLE = """<!doctype html><head><meta charset="koi8-r"><title>Лёд</title>
<style>p{}</style><script>var a = "<p>x"</script></head>
<nav><nav>Home</nav> About</nav><h2>Depth &amp; age</h2><p>It is   <b>deep</b>; see <a href="/m">the
methods</a>.<ul><li>one<li>two</ul><table><tr><th>a<th>b<tr><td>1<td>2</table><pre>if x:\n    y</pre>"""


def test_a_page_becomes_readable_text(site):
    server = site(a=page(gzip.compress(ARTICLE.encode("koi8-r")), "text/html", Content_Encoding="gzip"))
    assert use("web_fetch", url=f"{server.address}/a").result == (
        f"Лёд\n\n## Depth & age\n\nIt is deep; see [the methods]({server.address}/m).\n\n- one\n- two\n\n"
        " | a | b\n | 1 | 2\n\n```\nif x:\n    y\n```"
    )


def test_exponents_indices_struck_text_and_formulas_keep_their_meaning(site):
    html = "5 × 10<sup>6</sup> m<sub>2</sub>, <del>3</del>4, "
    html += '<math alttext="x^2"><msup><mi>x</mi><mn>2</mn></msup></math>.'
    server = site(a=page(html.encode(), "text/html"))
    assert use("web_fetch", url=f"{server.address}/a").result == "5 × 10^{6} m_{2}, ~~3~~4, $x^2$."


def test_a_pdf_gives_its_text_and_the_rest_a_clear_word(site):
    figure, pdf = matplotlib.figure.Figure(), io.BytesIO()
    figure.text(0.1, 0.5, "Ice cores")
    figure.savefig(pdf, format="pdf")
    server = site(
        a=page(pdf.getvalue(), "application/pdf"), b=page(b"%PDF-1.4 torn"), c=page(b"PK\3\4\0", "application/zip")
    )
    said = {"a": "[page 1]\nIce cores", "b": "can't be read", "c": "Save it with http_request", "d": "HTTP 404"}
    for path, words in said.items():
        assert words in use("web_fetch", url=f"{server.address}/{path}").result
    for url in ("file:///etc/passwd", "ftp://127.0.0.1/", "http://", "http://127.0.0.1:99999"):
        assert "not a web address" in use("web_fetch", "none", url=url).result
    assert "No host is named" in use("web_fetch", url="http://nowhere.test/").result


def test_a_host_is_approved_once(site):
    one, other, asked = site(a=page(b"A")), site(a=page(b"B")), []
    fetches = [call("web_fetch", url=f"{server.address}/a") for server in (one, one, other, other)]
    made = calls_of(fetches, tools.web(), approve=lambda call: asked.append(call) or one.address in call.preview)
    assert [item.status for item in made] == ["ok", "ok", "denied", "denied"] and len(asked) == 3 and not other.seen


@pytest.mark.parametrize("allowed", [True, False])
def test_a_redirect_to_another_host_needs_its_approval_and_carries_no_credentials(site, allowed):
    other, asked = site(c=page(b"There")), []
    one = site(a=(307, {"Location": "/b", "Set-Cookie": "s=1"}, b""), b=(307, {"Location": f"{other.address}/c"}, b""))

    def approve(call):
        asked.append(call.arguments["url"])
        return allowed or len(asked) == 1

    headers = {"Authorization": "Bearer t", "X-Api-Key": "k", "Accept": "text/plain"}
    made = use("http_request", approve, url=f"{one.address}/a", method="put", headers=headers, body={"n": 1})
    assert asked == [f"{one.address}/a", f"{other.address}/c"] and one.seen[1][2]["x-api-key"] == "k"
    assert (made.status, len(other.seen)) == (("ok", 1) if allowed else ("denied", 0))
    for method, _, sent, body in other.seen:
        assert (method, body, sent["accept"]) == ("PUT", b'{"n": 1}', "text/plain")
        assert not {"authorization", "x-api-key", "cookie"} & {name.lower() for name in sent}


@pytest.mark.parametrize("allowed", [True, False])
def test_a_name_that_resolves_to_a_private_address_needs_approval_of_that(site, allowed):
    server, asked = site(a=page(b"Inside")), []
    host = f"intranet.test:{server.server_port}"
    made = use(
        "web_fetch", lambda call: asked.append(call.preview) or allowed or len(asked) == 1, url=f"http://{host}/a"
    )
    assert "private address, 127.0.0.1" in asked[1] and made.status == ("ok" if allowed else "denied")
    assert [headers["host"] for _, _, headers, _ in server.seen] == [host] * allowed


def test_the_proxy_is_used_for_other_hosts(site, monkeypatch):
    proxy = site()
    monkeypatch.setenv("HTTP_PROXY", proxy.address)
    use("web_fetch", url="http://outside.test/a")
    assert [path for _, path, _, _ in proxy.seen] == ["http://outside.test/a"]


def test_downloads_are_bounded_in_size_after_decompression_in_time_and_in_redirects(site, monkeypatch):
    def drip():
        for _ in range(100):
            time.sleep(0.1)
            yield b"."

    packer = zlib.compressobj()
    bomb = b"".join([*(packer.compress(bytes(10**7)) for _ in range(15)), packer.flush()])
    server = site(
        bomb=page(bomb, Content_Encoding="deflate"), long=page(b"", Content_Length=str(10**9)), drip=page(drip())
    )
    server.pages["/loop"] = 302, {"Location": "/loop"}, b""
    tracemalloc.start()
    assert "limit of 20 MB" in use("web_fetch", url=f"{server.address}/bomb").result
    assert tracemalloc.get_traced_memory()[1] < 70e6
    tracemalloc.stop()
    assert "limit of 200 MB" in use("http_request", url=f"{server.address}/long").result
    assert "over 10 redirects" in use("web_fetch", url=f"{server.address}/loop").result
    with pytest.raises(errors.DeadlineExceeded):
        scripted([[call("web_fetch", url=f"{server.address}/drip")]], tools.web()).run_sync("go", deadline=0.3)
    server.pages["/drip"] = page(drip())
    monkeypatch.setattr(web_pages, "FETCH_SECONDS", 0.5)
    assert "within 0.5 s" in use("web_fetch", url=f"{server.address}/drip").result


def test_a_large_or_binary_reply_is_saved_under_fetch(site, folder):
    server = site(small=page(b'{"a": 1}', "application/json"), big=page(b"a,b\n" * 9_000, "text/csv"))
    server.pages["/..%2F..%2Fx"] = page(b"\0\1\2")
    assert (
        use("http_request", url=f"{server.address}/small").result
        == 'HTTP 200\ncontent-type: application/json\n\n{"a": 1}'
    )
    assert "Saved to .fetch/big-" in use("http_request", url=f"{server.address}/big").result
    use("http_request", url=f"{server.address}/..%2F..%2Fx")
    saved = {path.suffix: path.read_bytes() for path in (folder / ".fetch").iterdir()}
    assert saved == {".csv": b"a,b\n" * 9_000, ".txt": b"\0\1\2"} and len(list(folder.iterdir())) == 1
    assert use("http_request", url=server.address, headers={"A": "b\r\nC: d"}).status == "error"


def test_the_person_sees_the_whole_request(site):
    asked = []
    use(
        "http_request",
        lambda call: asked.append(call.preview),
        url="http://nowhere.test/x",
        method="POST",
        headers={"A": "b"},
        body="c",
    )
    assert asked == ["POST http://nowhere.test/x\nHost: nowhere.test\nA: b\n\nc"]


@pytest.mark.parametrize("service", ["SQUILLA_SEARXNG_URL", "BRAVE_API_KEY", "TAVILY_API_KEY"])
def test_search_is_offered_once_a_service_is_configured(site, monkeypatch, service):
    assert [item.name for item in tools.web()] == ["web_fetch", "http_request"]
    result = {
        "title": "A &amp; B",
        "url": "http://a.test",
        "description" if "BRAVE" in service else "content": "<strong>Ice</strong>",
    }
    found = {"web": {"results": [result]}} if "BRAVE" in service else {"results": [result]}
    server = site(search=page(json.dumps(found).encode()))
    monkeypatch.setattr(web_search, "BRAVE_URL", f"{server.address}/search")
    monkeypatch.setattr(web_search, "TAVILY_URL", f"{server.address}/search")
    monkeypatch.setenv(service, server.address if "URL" in service else "made-up")
    assert use("web_search", query="a&b=c").result == "1. A & B\n   http://a.test\n   Ice"
    _, path, headers, body = server.seen[0]
    assert {
        "SQUILLA_SEARXNG_URL": path == "/search?q=a%26b%3Dc&format=json",
        "BRAVE_API_KEY": headers["x-subscription-token"] == "made-up" and "q=a%26b%3Dc" in path,
        "TAVILY_API_KEY": headers["authorization"] == "Bearer made-up" and b'"a&b=c"' in body,
    }[service]
    for code, says in [(429, "too fast"), (432, "plan is reached")]:
        server.pages["/search"] = (code, {}, b"{}")
        result = use("web_search", query="a").result
        assert says in result and service not in result
    server.pages["/search"] = (400, {}, b'{"detail": {"error": "Query is too long. Max query length is 400."}}')
    result = use("web_search", query="a" * 500).result
    assert "Max query length is 400" in result and service not in result
    server.pages["/search"] = page(iter([b" " * 10**6] * 30))
    assert "limit of 20 MB" in use("web_search", query="a").result
    server.pages.clear()
    assert f"should check {service}" in use("web_search", query="a").result


def test_the_magic_offers_a_service_as_soon_as_it_is_configured(kernel, server):
    assert "web_search" not in kernel.run("%squilla tools").printed
    listed = kernel.run(
        f"os.environ['SQUILLA_SEARXNG_URL'] = '{server.address}'\n%squilla tools\ndel os.environ['SQUILLA_SEARXNG_URL']"
    )
    assert "web_search" in listed.printed and "web_fetch" in listed.printed and "feishu" not in listed.printed


@pytest.mark.parametrize(
    ("text", "url", "is_given"),
    [
        ("Read https://a.test/p.", "https://a.test/p", True),
        ("Read (https://a.test/p?x=1), please", "https://a.test/p?x=1#top", True),
        ("[it](https://a.test/Ice_(core))", "https://a.test/Ice_(core)", True),
        ("请读https://a.test/p。谢谢", "https://a.test/p", True),
        ("What is on a.test?", "https://a.test/", True),
        ("Read https://a.test/p", "https://a.test/p?q=DATA", False),
        ("Read https://a.test/p", "https://a.test/p/DATA", False),
        ("Read https://a.test/p", "https://DATA.a.test/p", False),
        ("Read https://a.test/p", "https://DATA@a.test/p", False),
        ("Read https://a.test/p?id=123456", "https://a.test/p?id=123", False),
        ("Read https://a.test/page", "https://a.test/pAgE", False),
    ],
)
def test_only_the_very_address_counts_as_given(text, url, is_given):
    given = Given()
    given.add_text(text)
    assert given.has_address(url) is is_given


def fetch(url):
    return [call("web_fetch", url=url)]


def test_after_a_host_is_approved_its_links_are_free_and_a_made_up_address_asks_and_shows_all(site):
    server, asked = site(a=page(b'<a href="/b?n=2">next</a>', "text/html"), b=page(b"B"), c=page(b"C")), []
    leak = f"{server.address}/b?n=2&q=Ann%20Lee{'x' * 5_000}END"
    replies = [
        fetch(f"{server.address}/a"),
        "ok",
        *map(fetch, [f"{server.address}/b?n=2", f"{server.address}/c", leak]),
    ]
    agent = scripted([*replies, "ok"], tools.web(), approve=lambda call: asked.append(call.preview) or len(asked) == 1)
    agent.run_sync(f"Read {server.address}/a.")
    turn = agent.run_sync(f"Go on, and read {server.address}/c too")
    assert [item.status for item in turn.calls] == ["ok", "ok", "denied"]
    assert len(asked) == 2 and leak in asked[1] and "Ann Lee" in asked[1]
    assert [path for _, path, _, _ in server.seen] == ["/a", "/b?n=2", "/c"]


@pytest.mark.parametrize("by", ["a sub-agent", "an agent in a tool"])
def test_a_task_that_a_model_wrote_gives_no_address(site, by):
    server, asked, web = site(a=page(b"A")), [], tools.web()
    leak = f"{server.address}/a?q=DATA"

    def approve(call):
        asked.append(call.arguments["url"])
        return len(asked) == 1

    def replies(prompt):
        if prompt == leak:
            return [fetch(leak), "ok"]
        handing_on = call("sessions_spawn" if by == "a sub-agent" else "helper", task=leak)
        return [fetch(f"{server.address}/a"), [handing_on], "ok"]

    @tool
    async def helper(task: str) -> str:
        return (await Agent(ScriptedModel(replies), tools=web, approve=approve).run(task)).text

    Agent(ScriptedModel(replies), tools=[*web, *tools.sessions(), helper], approve=approve).run_sync("go")
    assert asked == [f"{server.address}/a", leak] and len(server.seen) == 1


def test_the_addresses_of_a_maps_items_are_the_users(site):
    server, asked = site(a=page(b"A")), []
    model = ScriptedModel(lambda prompt: [fetch(prompt.split()[-1]), "ok"])
    agent = Agent(model, tools=tools.web(), approve=lambda call: not asked.append(call))
    agent.map_sync("Sum up $`item`", [f"{server.address}/a?n={n}" for n in range(4)])
    assert (len(asked), len(server.seen)) == (1, 4)


def test_a_made_up_address_asks_again_when_it_is_redirected_even_to_an_approved_host(site):
    other, asked = site(a=page(b"A")), []
    one = site(go=(302, {"Location": f"{other.address}/a?q=DATA"}, b""))
    replies = [fetch(f"{other.address}/a"), fetch(f"{one.address}/go?q=DATA"), "ok"]
    scripted(replies, tools.web(), approve=lambda call: asked.append(call.preview) or len(asked) < 3).run_sync("go")
    assert f"{other.address}/a?q=DATA" in asked[2] and len(other.seen) == 1


def test_a_made_up_query_asks_while_the_users_words_and_a_results_address_do_not(site, monkeypatch):
    server, asked = site(a=page(b"A"), b=page(b"B")), []
    server.pages["/search"] = page(json.dumps({"results": [{"url": f"{server.address}/{n}"} for n in "ab"]}).encode())
    monkeypatch.setenv("SQUILLA_SEARXNG_URL", server.address)
    searches = [[call("web_search", query=query)] for query in ("Ice  cores", "ice cores Ann Lee", "Bo Chen")]
    replies = [*searches, fetch(f"{server.address}/a"), fetch(f"{server.address}/b"), "ok"]
    agent = scripted(replies, tools.web(), approve=lambda call: asked.append(call.preview) or call.name == "web_fetch")
    turn = agent.run_sync("Search for ice cores. `names`:\n<value>\nBo Chen\n</value>\n")
    assert [item.status for item in turn.calls] == ["ok", "denied", "denied", "ok", "ok"]
    assert len(asked) == 3 and asked[0].endswith("\nice cores Ann Lee")


def test_under_plan_a_made_up_address_asks_in_a_notebook(kernel, server):
    server.pages["/a"] = {"fine": True}
    server.script([("web_fetch", {"url": f"{server.address}/a"})], "ok")
    server.script([("web_fetch", {"url": f"{server.address}/a?q=DATA"})], "ok")
    kernel.answers.extend(["y", "n"])
    kernel.run(f"%agent Read {server.address}/a", stdin=True)
    cell = kernel.run("%agent --plan What next?", stdin=True)
    assert len(cell.prompts) == 1 and "/a?q=DATA" in cell.printed
    assert "/a" in server.looked_up and "/a?q=DATA" not in server.looked_up
