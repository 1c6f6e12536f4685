import codecs
import difflib
import json
import os

import nbformat
import pytest
from support.system import WINDOWS, needs_links, needs_pipes, not_on_windows
from support.turns import calls_of, scripted

from squilla_nb import errors, tool, tools
from squilla_nb.testing import call
from squilla_nb.text import textfile


def use(name, approve="all", **arguments):
    return calls_of([call(name, **arguments)], tools.builtin(), approve=approve)[0]


def found(name, **arguments):
    """What a search finds with nothing approved, and the names that it says it left out."""
    lines = use(name, "none", **arguments).result.split("\n")
    notes = [line for line in lines if line.startswith("[Not searched: ")]
    return [line for line in lines if line not in notes], sorted(note.split()[2] for note in notes)


def tree(folder, **files):
    for name, text in files.items():
        path = folder / name.replace("__", "/").replace("_dot_", ".")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text.encode())


GUESS = "which is a guess; if the text looks wrong, read it again with encoding]"
WESTERN = "site,café\nMünchen,5 °C – größer\nend\n"
SAVED_AS = [
    *[(WESTERN, bom, name) for bom, name in [(b"", "utf-8"), (codecs.BOM_UTF8, "utf-8"), (b"", "cp1252")]],
    *[(WESTERN, bom, "utf-16-le") for bom in (codecs.BOM_UTF16_LE, b"")],
    (WESTERN, codecs.BOM_UTF16_BE, "utf-16-be"),
    (WESTERN, codecs.BOM_UTF32_LE, "utf-32-le"),
    ("site,说明\n北京,这是一个关于样本采集地点的中文说明，用于测试。\nend\n", b"", "gb18030"),
    ("site,説明\n東京,これはサンプルの採取場所についての説明です。\nend\n", b"", "cp932"),
    ("site,описание\nМосква,Это описание места, где были собраны образцы.\nend\n", b"", "cp1251"),
]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
@pytest.mark.parametrize(("text", "bom", "encoding"), SAVED_AS, ids=[f"{row[2]}{len(row[1])}" for row in SAVED_AS])
def test_a_file_reads_the_same_however_it_was_saved_and_keeps_that_form_when_changed(
    folder, text, bom, encoding, ending
):
    def saved(text):
        return bom + text.replace("\n", ending).encode(encoding)

    path, second = folder / "a.csv", text.split("\n")[1]
    path.write_bytes(saved(text))
    path.chmod(0o640)
    assert use("read_file", path="a.csv").result.startswith(text)
    if ending == "\r\n":
        assert use("grep_search", pattern=f"^{second}$").result == f"a.csv:2: {second}"
    assert use("edit_file", path="a.csv", old=f"{second}\nend", new=f"{second}\nmore\nend").status == "ok"
    assert path.read_bytes() == saved(text.replace("end", "more\nend"))
    use("write_file", path="a.csv", content=text)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (saved(text), 0o666 if WINDOWS else 0o640)


def test_an_edit_leaves_mixed_line_ends_and_stray_bytes_alone(folder):
    (folder / "a").write_bytes("é à ü\r\n".encode() + b"caf\xe9\nold\r\n")
    assert use("read_file", path="a").result.endswith(GUESS)  # no one encoding fits it
    assert use("read_file", path="a", encoding="utf-8").result == "é à ü\ncaf\ufffd\nold\n"
    assert use("read_file", path="a", encoding="cp1252").result.endswith("café\nold\n")
    use("edit_file", path="a", old="old", new=r"\1 new")
    assert (folder / "a").read_bytes() == "é à ü\r\n".encode() + b"caf\xe9\n\\1 new\r\n"


def test_accents_saved_apart_and_padding_nulls_are_still_text(folder):
    (folder / "a").write_bytes("full name,place of birth,year of birth\nAda\0\0,cafe\u0301\n".encode())
    assert use("grep_search", pattern="café$").result.startswith("a:2: Ada")
    use("edit_file", path="a", old="café", new="bar")
    assert use("read_file", path="a").result == "full name,place of birth,year of birth\nAda\0\0,bar\n"


def test_ranges_of_lines_and_columns_say_how_to_read_on(folder):
    tree(folder, a="1\n2\n3\n4", wide="x" * 28_000 + "yz\nnext", empty="")
    assert use("read_file", path="a", start=2, lines=2).result == "2\n3\n[lines 2 to 3; read on with start=4]"
    assert use("read_file", path="a", start=9).result == "a has only 4 lines."
    assert use("read_file", path="wide").result.endswith("x\n[line 1 goes on; read on with start=1, column=28001]")
    assert use("read_file", path="wide", column=28_001).result == "yz\nnext"
    assert use("read_file", path="empty").result == "(empty file)"


@not_on_windows("a file is not sparse there unless it is marked so")
def test_only_the_start_of_a_huge_file_is_read(folder):
    with (folder / "huge.csv").open("wb") as file:
        file.write(b"a,b\n" * (textfile.SNIFFED // 4))
        file.truncate(10**12)  # sparse; reading it all would outlast the test's time limit
    assert use("read_file", path="huge.csv", lines=1).result.startswith("a,b\n[lines 1 to 1")
    assert "over the limit" in use("edit_file", path="huge.csv", old="a", new="b").result


def test_a_notebook_reads_as_cells(folder):
    outputs = [{"output_type": "stream", "text": ["4\n"]}, {"output_type": "display_data", "data": {"image/png": "AA"}}]
    cells = [{"cell_type": "markdown", "source": ["# Aim"]}, {"cell_type": "code", "source": "2+2", "outputs": outputs}]
    cells = [cell | {"metadata": {}} for cell in cells]
    (folder / "a.ipynb").write_text(json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}))
    shown = "# Cell 1 (markdown)\n# Aim\n\n# Cell 2 (code)\n2+2\n\n# Output\n4\n[image/png]\n"
    assert use("read_file", path="a.ipynb").result == shown


def test_what_is_not_a_text_file_gets_a_clear_word(folder):
    (folder / "t.npy").write_bytes(b"\x93NUMPY\x01")
    (folder / "bad.png").write_bytes(b"not a picture")
    said = {"t.npy": "NumPy", "bad.png": "damaged", ".": "list_dir", "t.nppy": '"t.npy"?'}
    for path, words in said.items():
        made = use("read_file", path=path)
        assert (made.status, words in made.result) == ("error", True), made
    assert use("grep_search", pattern="NUM").result == "No line matches.\n[Not searched: t.npy is not text.]"


@needs_pipes
def test_a_pipe_is_never_opened(folder):
    os.mkfifo(folder / "pipe")
    made = use("read_file", path="pipe")
    assert (made.status, made.result) == ("error", "pipe is a device, pipe or socket, not a file.")
    assert use("grep_search", pattern="PAR").result == "No line matches."


def test_a_backslash_is_a_separator_on_every_system_and_leads_past_no_guard(folder):
    tree(folder, data__a="here", data___dot_env="K=secret", **{"..__out": "secret"})
    assert use("read_file", "none", path="data\\a").result == "here"
    assert found("glob_search", pattern="data\\*") == (["data/a"], ["data/.env"])
    assert [use("read_file", "none", path=path).status for path in ("..\\out", "data\\.env")] == ["denied"] * 2


def test_an_edit_must_match_once(folder):
    tree(folder, a="x x")
    assert "2 times" in use("edit_file", path="a", old="x", new="y").result
    assert "not in a" in use("edit_file", path="a", old="z", new="y").result
    assert (folder / "a").read_text() == "x x"
    use("edit_file", path="a", old="x", new="y", everywhere=True)
    assert (folder / "a").read_text() == "y y"


@needs_links
def test_editing_through_a_link_changes_its_target_and_approval_shows_the_real_path(folder):
    tree(folder, data__real="old")
    (folder / "link").symlink_to("data/real")
    asked = []
    use("edit_file", lambda call: asked.append(call.preview) or True, path="link", old="old", new="new")
    assert ((folder / "link").is_symlink(), (folder / "data/real").read_text()) == (True, "new")
    assert f"+++ {folder}/data/real" in asked[0]


def test_the_users_change_between_a_read_and_a_write_survives(folder):
    tree(folder, a="one")
    user = tool(lambda: (folder / "a").write_text("two"), name="user")
    read, write = call("read_file", path="a"), call("write_file", path="a", content="mine")
    edit = call("edit_file", path="a", old="w", new="W")
    agent = scripted(
        [[read, call("user"), write, edit, write], ".", [read, write, write], "."], [user, *tools.builtin()]
    )
    refused = agent.run_sync("go").calls[2::2]
    assert all("Read it again" in made.result for made in refused) and (folder / "a").read_text() == "tWo"
    assert [made.status for made in agent.run_sync("go").calls] == ["ok"] * 3


def test_the_users_change_while_they_look_at_the_diff_survives(folder):
    tree(folder, a="one")
    made = use("write_file", lambda call: bool((folder / "a").write_text("two")), path="a", content="mine")
    assert (made.status, (folder / "a").read_text()) == ("error", "two")


def test_a_write_that_fails_leaves_the_old_file_and_no_litter(folder, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    tree(folder, a="one")
    monkeypatch.setattr(os, "fsync", full)
    assert use("write_file", path="a", content="two").result == "No space left on device: a."
    assert {path.name: path.read_text() for path in folder.iterdir()} == {"a": "one"}


def test_reads_outside_the_root_and_of_key_files_need_approval(folder):
    tree(folder, _dot_env="K=secret", a="plain", _dot_ssh__config="secret", **{"..__out": "secret"})
    links = {} if WINDOWS else {"to_env": ".env", "to_out": "../out"}
    for name, target in links.items():
        (folder / name).symlink_to(target)
    for path in (".env", "../out", *links, ".ssh/config", ".SSH/config", str(folder.parent / "out")):
        assert use("read_file", "none", path=path).status == "denied", path
    assert use("list_dir", "none", path="..").status == use("glob_search", "none", pattern="../*").status == "denied"
    assert use("grep_search", "none", pattern="K", path=".env").status == "denied"
    assert use("glob_search", "none", pattern="*/../../*").result.startswith("No file")
    assert found("grep_search", pattern="secret|plain") == (["a:1: plain"], [".env", ".ssh", *links])
    assert use("read_file", path="../out").result == "secret"


def test_searches_skip_git_environments_and_checkpoints(folder):
    skipped = ["_dot_git__a_dot_py", "_dot_ipynb_checkpoints__a_dot_py", "myenv__pyvenv_dot_cfg", "myenv__a_dot_py"]
    tree(folder, **dict.fromkeys(["a_dot_py", "src__deep__b_dot_py", "src__c_dot_txt", *skipped], "hit"))
    (folder / "src" / "loop").mkdir() if WINDOWS else (folder / "src" / "loop").symlink_to("..")
    assert found("glob_search", pattern="**/*.py") == (["a.py", "src/deep/b.py"], ["myenv"])
    assert use("glob_search", pattern="src/*.{txt,py}").result == "src/c.txt"
    hits = ["a.py:1: hit", "src/deep/b.py:1: hit"]
    assert found("grep_search", pattern="HIT", glob="*.py", ignore_case=True) == (hits, ["myenv"])
    assert use("list_dir", path="src").result == "c.txt (3 bytes)\ndeep/\nloop/"
    assert "not a regular expression" in use("grep_search", pattern="(").result


def test_a_runaway_regular_expression_can_be_stopped(folder):
    tree(folder, a="a" * 60)
    with pytest.raises(errors.DeadlineExceeded) as caught:
        scripted([[call("grep_search", pattern="(a+)+b")]], tools.builtin()).run_sync("go", deadline=1)
    assert caught.value.turn.calls[0].status == "cancelled"


def test_a_root_that_is_named_holds_for_files_and_the_shell(folder):
    tree(folder, a="outer", sub__a="inner")
    command = "type a" if WINDOWS else "cat a"
    made = calls_of([call("read_file", path="a"), call("exec_command", command=command)], tools.builtin("sub"))
    assert [item.result for item in made] == ["inner", "inner"]


ROWS = "".join(f"{number},{number / 7:.2f}\n" for number in range(500))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *((f"{header}\n{ROWS}", "cp1252") for header in ("size µm,t °C", "Größe,Straße", "price £,Tromsø", "año,où")),
        ("城市,人口\n北京,2154\n", "gbk"),
        ("縣市,人口\n臺北市,251\n", "big5"),
        (f"名前,年齢\n田中,34\n髙橋①,28\n{ROWS}", "cp932"),
        ("都道府県,人口\n東京都,1404\n", "euc_jp"),
        ("도시,인구\n서울,941\n", "cp949"),
        (f"город,население\n{ROWS}", "cp1251"),
        ("il,açıklama\nİzmir,Örnekler beş metre derinlikten alındı\n", "cp1254"),
        ("item,price\n" + "tea,£3.50\nmilk,£1.20\nbread,£2.10\nbutter,£2.75\n" * 5, "cp1252"),
        ("miasto,opis\nŁódź,Próbki pobrano z głębokości pięciu metrów\n", "cp1250"),
    ],
    ids=lambda value: value[:6],
)
def test_a_table_with_little_to_go_by_is_read_rightly_and_the_guess_is_named(folder, text, encoding):
    (folder / "a.csv").write_text(text, encoding)
    result = use("read_file", path="a.csv").result
    assert result.startswith(text) and result.endswith(GUESS)


@pytest.mark.parametrize(("word", "encoding"), [("café", "cp1252"), ("東京の説明", "cp932"), ("café", "utf-8")])
def test_a_first_accent_far_down_is_read_and_found(folder, word, encoding):
    (folder / "a").write_text("a,b\n" * 100_000 + f"{word}\n", encoding)
    assert use("read_file", path="a", start=100_001).result.startswith(word)
    assert use("grep_search", pattern=word).result == f"a:100001: {word}"


def test_past_the_size_that_decides_the_encoding_a_search_says_what_it_could_not_read(folder):
    (folder / "a").write_text(("a" * 999 + "\n") * (textfile.SNIFFED // 1_000) + "café\n", "cp1252")
    assert found("grep_search", pattern="café") == (["No line matches."], ["a"])


@pytest.mark.parametrize(("word", "encoding"), [("Łódź", "cp1250"), ("Muğla", "cp1254")])
def test_where_a_guess_may_be_wrong_the_note_leads_to_the_right_text(folder, word, encoding):
    (folder / "a").write_text(word, encoding)
    assert use("read_file", path="a").result.endswith(GUESS)
    assert use("read_file", path="a", encoding=encoding).result == word
    assert found("grep_search", pattern="Ørsted") == (["No line matches."], ["a"])
    for name in ("polish", "hex"):
        assert f'no encoding "{name}"' in use("read_file", path="a", encoding=name).result


def test_a_coloured_log_is_text(folder):
    tree(folder, log="\x1b[31mred\x1b[0m\n")
    assert "red" in use("read_file", path="log").result


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
def test_only_a_blank_line_matches_two_line_ends(folder, ending):
    (folder / "a").write_bytes("a\nb\n\nc\n".replace("\n", ending).encode())
    use("edit_file", path="a", old="\n\n", new="\n-\n", everywhere=True)
    assert (folder / "a").read_bytes() == "a\nb\n-\nc\n".replace("\n", ending).encode()


@pytest.fixture(params=[4, 3])
def notebook(folder, request):
    output = nbformat.v4.new_output("stream", text="x = 1\n")
    cells = [nbformat.v4.new_code_cell("x = 1\nprint('é')", outputs=[output]), nbformat.v4.new_markdown_cell("Aim")]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), folder / "a.ipynb", request.param)
    return folder / "a.ipynb"


@pytest.mark.parametrize(("old", "new"), [("x = 1", 'x = "a\\nb"\ny = 2'), ("1\nprint", "2\nprint"), ("é", "\\t")])
def test_an_edit_of_a_notebook_changes_the_cell_as_it_was_shown(notebook, old, new):
    assert "x = 1\nprint('é')" in use("read_file", path="a.ipynb").result
    assert use("edit_file", path="a.ipynb", old=old, new=new).status == "ok"
    code, markdown = nbformat.read(notebook, 4).cells
    assert code.source == "x = 1\nprint('é')".replace(old, new)
    assert (code.outputs[0].text, markdown.source) == ("x = 1\n", "Aim")


def test_a_change_that_would_break_a_notebook_is_refused(notebook):
    before, shown = notebook.read_bytes(), use("read_file", path="a.ipynb").result
    refused = [
        *(use("write_file", path=path, content=text) for path in ("a.ipynb", "new.ipynb") for text in (shown, "{}")),
        use("edit_file", path="a.ipynb", old='"nbformat":', new="nbformat"),
        use("edit_file", path="a.ipynb", old="# Cell 2 (markdown)\nAim", new="Goal"),
    ]
    assert all(made.status == "error" and "JSON on disk" in made.result for made in refused)
    assert [path.read_bytes() for path in notebook.parent.iterdir()] == [before]
    assert use("write_file", path="new.ipynb", content=before.decode()).status == "ok"


@pytest.mark.parametrize("after", ["", "0\n", "a\n0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n", "0\n1\n2\n3\nb\n5\n6\n7\n8\n"])
def test_the_diff_is_a_unified_one(folder, after):
    tree(folder, a=(before := "0\n1\n2\n3\n4\n5\n6\n7\n8\n9\n"))
    asked = []
    use("write_file", lambda call: asked.append(call.preview), path="a", content=after)
    expected = difflib.unified_diff(before.split(), after.split(), lineterm="")
    assert asked[0].split("\n")[2:] == list(expected)[2:]


def test_the_diff_of_an_edit_on_many_lines_shows_just_those(folder):
    tree(folder, a="".join(f"{number},old\n{number},kept\n" for number in range(50_000)))
    asked = []  # difflib's matching would outlast the test's time limit
    use("edit_file", lambda call: asked.append(call.preview), path="a", old="old", new="new", everywhere=True)
    assert asked[0].split("\n")[3:] == [
        line for number in range(50_000) for line in (f"-{number},old", f"+{number},new", f" {number},kept")
    ]


@needs_links
def test_a_linked_folder_is_searched_once_or_named(folder):
    tree(folder, store__a="hit", work__b="hit", **{"..__outer__c": "hit"})
    for name, target in {"data": "../store", "twin": "../store", "far": "../../outer", "gone": "nothing"}.items():
        (folder / "work" / name).symlink_to(target)
    left_out = ["work/far", "work/gone", "work/twin"]
    assert found("grep_search", pattern="hit", path="work") == (["work/b:1: hit", "work/data/a:1: hit"], left_out)
    assert found("grep_search", pattern="hit") == (["store/a:1: hit", "work/b:1: hit"], left_out)
    assert found("glob_search", pattern="*/data/*") == (["work/data/a"], [])
    assert use("grep_search", "none", pattern="hit", path="work/far").status == "denied"
    assert use("grep_search", pattern="hit", path="work/far").result.endswith("outer/c:1: hit")


@needs_links
def test_no_write_follows_a_link_to_outside_even_if_all_are_approved(folder):
    tree(folder, **{"..__outer__a": "old"})
    outer = folder.parent / "outer"
    for name, target in {"notes": outer / "a", "new": outer / "b", "data": outer}.items():
        (folder / name).symlink_to(target)
    made = [use("write_file", path=path, content="new") for path in ("notes", "new", "data/c", str(folder / "notes"))]
    made.append(use("edit_file", path="data/a", old="old", new="new"))
    assert all(item.status == "error" and outer.as_posix() in item.result for item in made)
    assert {path.name: path.read_text() for path in outer.iterdir()} == {"a": "old"}
    assert "notes (a link that leads outside)" in use("list_dir").result
    assert use("write_file", path=str(outer / "a"), content="new").status == "ok"


def test_the_journal_and_the_users_own_folders_are_never_read_unasked(folder, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(folder / "config"))
    monkeypatch.setenv("SQUILLA_CACHE_DIR", str(folder / "cache"))
    private = [".squilla/journal.jsonl", "sub/.squilla/journal.jsonl", "config/squilla_nb/model.json", "cache/copy"]
    tree(folder, a="hit", **dict.fromkeys(private, "hit"))
    if not WINDOWS:
        (folder / "link").symlink_to(private[0])
    for path in [*private, *([] if WINDOWS else ["link"])]:
        assert use("read_file", "none", path=path).status == "denied", path
    assert use("list_dir", "none", path="cache").status == "denied"
    assert use("grep_search", "none", pattern="hit", path=".squilla").status == "denied"
    assert found("grep_search", pattern="hit")[0] == ["a:1: hit"]
    assert found("glob_search", pattern="**/*")[0] == ["a", "config/", "sub/"]
    assert use("grep_search", pattern="hit", path="cache").result == "cache/copy:1: hit"


def test_the_files_in_which_tools_keep_keys_need_approval_and_data_does_not(folder):
    keys = "kaggle.json .my.cnf .odbc.ini _netrc .cdsapirc token.json openai_api_key.txt client_secret_1.json .env.bak"
    data = "tokens.json credentials.csv keys.txt secretary.txt history.csv .env.example config.yaml"
    names = [*keys.split(), *data.split()]
    tree(folder, **dict.fromkeys(names, "a"))
    made = calls_of([call("read_file", path=name) for name in names], tools.builtin(), approve="none")
    assert [item.arguments["path"] for item in made if item.status == "denied"] == keys.split()


@not_on_windows("a file is not sparse there unless it is marked so")
def test_each_size_limit_refuses_and_is_stated(folder):
    import PIL.Image

    with (folder / "a.ipynb").open("wb") as file:
        file.truncate(10**11)
    PIL.Image.new("1", (8_000, 8_000)).save(folder / "a.png")
    tree(folder, a="a" * 100_000)
    assert "limit of 100 MB" in use("read_file", path="a.ipynb").result
    (folder / "b.ipynb").write_text(json.dumps({"cells": [{"cell_type": "raw"}] * 20_001}))
    assert "limit of 20,000 cells" in use("read_file", path="b.ipynb").result
    assert "limit of 50,000,000 pixels" in use("read_file", path="a.png").result
    assert "40,000,000 characters" in use("edit_file", path="a", old="a", new="b" * 10**6, everywhere=True).result
    assert (folder / "a").read_text() == "a" * 100_000
