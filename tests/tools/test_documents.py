"""read_file and grep_search on PDFs, workbooks, Word files, Parquet tables and compressed text."""

import bz2
import datetime
import gzip
import json
import lzma
import operator
import sys
import zipfile

import docx
import pyarrow
import pyarrow.parquet
import pytest
import xlwt
from docx.oxml import parse_xml
from support.documents import rewrite, write_pdf, write_workbook
from support.turns import calls_of

from squilla_nb import Agent, errors, tool, tools
from squilla_nb.testing import ScriptedModel, call

W = 'xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"'


def read(*asked, approve="none"):
    """Return read_file's result for each path, or each dict of arguments."""
    calls = [call("read_file", **({"path": item} if isinstance(item, str) else item)) for item in asked]
    return [
        f"{made.status}: {made.result}".removeprefix("ok: ")
        for made in calls_of(calls, tools.builtin(), approve=approve)
    ]


def grep(pattern, **arguments):
    return calls_of([call("grep_search", pattern=pattern, **arguments)], tools.builtin())[0].result


def write_word(path, text):
    document = docx.Document()
    document.add_paragraph(text)
    document.save(path)


@pytest.fixture
def one_of_each(folder):
    write_pdf(folder / "a.pdf", ["first", "second\nQuimby 8731"])
    write_workbook(folder / "b.xlsx", Notes=[["none"]], People=[["name"], [], ["Quimby", 8731]])
    write_word(folder / "c.docx", "Quimby 8731")
    pyarrow.parquet.write_table(pyarrow.table({"name": ["Quimby"], "n": [8731]}), folder / "d.parquet")
    (folder / "e.csv.gz").write_bytes(gzip.compress(b"name\nQuimby,8731\n"))
    return ["a.pdf", "b.xlsx", "c.docx", "d.parquet", "e.csv.gz"]


def test_a_pdf_reads_by_page_and_says_how_to_read_on(folder):
    write_pdf(
        folder / "a.pdf", ["one\ntwo", None, *["word " * 2_000] * 4], user_password="", owner_password="no prints"
    )
    start, page, rest, past, unclear = read(
        "a.pdf",
        {"path": "a.pdf", "part": 1, "lines": 1},
        {"path": "a.pdf", "part": "5-"},
        {"path": "a.pdf", "part": "7"},
        {"path": "a.pdf", "start": 2},
    )
    assert start.startswith("[page 1 of 6]\none\ntwo\n[page 2 of 6 has only pictures, as a scan does.")
    assert start.endswith('word\n[read on with part="5-6"]') and rest.count("word") == start.count("word") == 4_000
    assert page == '[page 1 of 6]\none\n[lines 1 to 1; read on with part="1", start=2]'
    assert past.startswith("error: a.pdf has 6 pages.") and 'part="2"' in unclear


def test_a_workbook_shows_each_sheets_start_and_a_line_is_a_row(folder):
    odd = [["a,b", "two\nlines", 0.1 + 0.2, datetime.datetime(2024, 2, 1)], [], ["=C1*2", "=C1*10", True]]
    write_workbook(folder / "a.xlsx", Odd=odd, Long=[[f"row {n}"] for n in range(1, 101)])
    for old, new in (b"*2</f><v>0", b"*2</f><v>"), (b"*10</f><v>0", b"*10</f><v>3"):  # only one has a saved value
        rewrite(folder / "a.xlsx", "xl/worksheets/sheet1.xml", operator.methodcaller("replace", old, new))
    rewrite(folder / "a.xlsx", "xl/worksheets/sheet2.xml", lambda xml: xml.replace(b"A1:A100", b"A1"))
    overview, end, misspelt = read(
        "a.xlsx", {"path": "a.xlsx", "part": "long", "start": 100}, {"path": "a.xlsx", "part": "Lnog"}
    )
    assert overview.startswith(
        '[2 sheets: "Odd", "Long". Choose one with part.]\n[sheet "Odd", 3 rows × 4 columns]\n'
        '"a,b",two\\nlines,0.3,2024-02-01\n\n=C1*2,3,True\n[sheet "Long", 100 rows × 1 column]\nrow 1\n'
    )
    assert overview.endswith('row 30\n[lines 1 to 30; read on with part="Long", start=31]')
    assert end == '[sheet "Long", 100 rows × 1 column]\nrow 100\n' and misspelt.endswith('Its sheets: "Odd", "Long".')


def test_an_old_workbook_reads_as_a_new_one_does(folder):
    sheet = (book := xlwt.Workbook()).add_sheet("Costs")
    sheet.write(0, 0, "Größe")
    sheet.write(2, 1, 3)
    sheet.write(2, 2, datetime.date(2024, 2, 1), xlwt.easyxf(num_format_str="D/M/YY"))
    book.save(folder / "a.xls")
    assert read("a.xls") == ['[sheet "Costs"]\nGröße\n\n,3,2024-02-01\n']


def test_a_word_file_keeps_its_headings_tables_notes_and_tracked_changes(folder):
    document = docx.Document()
    document.add_heading("Methods", 2)
    document.add_paragraph("Weigh 10", "List Bullet").add_run("3").font.superscript = True
    table = document.add_table(2, 3)
    table.cell(0, 0).merge(table.cell(0, 1)).text, table.cell(0, 2).text, table.cell(1, 2).text = "wide", "n", "7"
    changed = "<w:del><w:r><w:delText>5</w:delText></w:r></w:del><w:ins><w:r><w:t>6 mg</w:t></w:r></w:ins>"
    note = '<w:r><w:footnoteReference w:id="2"/></w:r>'
    document.element.body.append(
        parse_xml(f"<w:sdt {W}><w:sdtContent><w:p>{changed}{note}</w:p></w:sdtContent></w:sdt>")
    )
    document.save(folder / "a.docx")
    notes = f'<w:footnotes {W}><w:footnote w:id="2"><w:p><w:r><w:t>Dry</w:t></w:r></w:p></w:footnote></w:footnotes>'
    rewrite(folder / "a.docx", "word/footnotes.xml", lambda _: notes)
    assert read("a.docx") == [
        "## Methods\n- Weigh 10^3\n| wide |  | n |\n|  |  | 7 |\n6 mg[footnote 2]\n[footnote 2]: Dry\n"
    ]


def test_a_parquet_table_reads_from_any_row(folder):
    rows = range(1, 3_001)
    when = pyarrow.array([86_400 * 10**9 + n - 1 for n in rows], pyarrow.timestamp("ns", "Europe/Oslo"))
    table = pyarrow.table({"n": rows, "x": pyarrow.array([0.1, None] * 1_500, "float32"), "when": when})
    pyarrow.parquet.write_table(table, folder / "a.parquet", row_group_size=1_000)
    first, later, past = read(*({"path": "a.parquet", "start": start, "lines": 2} for start in (1, 2_001, 3_002)))
    assert first.startswith("[3,000 rows; columns: n int64, x float, when timestamp[ns, tz=Europe/Oslo]]\nn,x,when\n")
    assert first.endswith("\n1,0.1,1970-01-02 00:00:00Z\n[lines 1 to 2; read on with start=3]")
    assert later.split("\n")[1:3] == [
        "2000,,1970-01-02 00:00:00.000001999Z",
        "2001,0.1,1970-01-02 00:00:00.000002000Z",
    ]
    assert past == "error: a.parquet has only 3,001 lines."


def test_compressed_text_reads_the_same_however_it_was_saved(folder):
    text = "site;café\nMünchen;5 °C – größer\n"
    (folder / "a.gz").write_bytes(gzip.compress(text.replace("\n", "\r\n").encode("utf-8-sig")))
    (folder / "b.bz2").write_bytes(bz2.compress(text.replace("\n", "\r").encode("utf-16")))
    (folder / "c.zst").write_bytes(pyarrow.compress(text.encode(), "zstd", asbytes=True))
    (folder / "unnamed").write_bytes(lzma.compress(text.encode("cp1252")))
    *known, guessed = read("a.gz", "b.bz2", "c.zst", "unnamed")
    assert known == [text] * 3 and guessed.startswith(f"{text}[read as cp125")


def test_keys_stay_guarded_when_they_are_compressed(folder):
    (folder / "secrets.json.gz").write_bytes(gzip.compress(b"hunter2"))
    with zipfile.ZipFile(folder / "a.zip", "w") as archive:
        archive.writestr("app/.env", "hunter2")
        archive.writestr("app/a.txt", "hunter1")
    alone, packed = read("secrets.json.gz", "a.zip")
    assert alone.startswith("denied") and "may hold keys" in packed and packed.endswith("7 bytes]\nhunter1")
    assert grep("hunter").split("\n") == [
        "a.zip (file app/a.txt):1: hunter1",
        "[Not searched: secrets.json.gz may hold keys. To read it, name it, and the user is asked.]",
        "[Not searched: a.zip (file app/.env) may hold keys, so it is not read from an archive.]",
    ]


def test_a_search_gives_the_page_sheet_and_line(one_of_each, folder):
    (folder / "z.txt").write_text("Quimby")
    assert grep("Quimby").split("\n") == [
        "z.txt:1: Quimby",
        "a.pdf (page 2):2: Quimby 8731",
        "b.xlsx (sheet People):3: Quimby,8731",
        "c.docx:1: Quimby 8731",
        "d.parquet:2: Quimby,8731",
        "e.csv.gz:2: Quimby,8731",
    ]


def test_a_large_data_file_is_searched_only_when_it_is_named(folder):
    (folder / "a.gz").write_bytes(gzip.compress(b"Quimby\n" + b"a\n" * 1_000_000, 0))
    assert grep("Quimby").endswith("[Not searched: a.gz is data of over 2 MB. To search it, give it as path.]")
    assert grep("Quimby", path="a.gz") == "a.gz:1: Quimby"


def test_a_file_that_cannot_be_read_is_named_with_the_cause(one_of_each, folder):
    for name in one_of_each:
        (folder / name).write_bytes((folder / name).read_bytes()[:-25])
    write_pdf(folder / "f.pdf", ["Quimby"], user_password="x")
    write_pdf(folder / "g.pdf", [None, None])
    (folder / "h.xlsx").write_bytes(b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"))
    (folder / "i.doc").write_bytes(b"\xd0\xcf\x11\xe0")
    (folder / "j.docx").write_bytes(bytes(100))
    causes = [*["damaged"] * 5, "password", "scan", "password", "old format", "damaged"]
    first, *notes = grep("Quimby").split("\n")
    assert first == "No line matches."
    for note, path, cause in zip(notes, sorted(folder.iterdir()), causes, strict=True):
        assert note.startswith(f"[Not searched: {path.name} ") and cause in note
    scan, torn = read("g.pdf", "b.xlsx")
    assert scan.startswith("error: g.pdf (pages 1 to 2) has only pictures") and torn.startswith("error: b.xlsx is dam")


def test_a_missing_package_is_named(one_of_each, folder, tmp_path, monkeypatch):
    (hiding := tmp_path / "hiding").mkdir()
    for module in ("openpyxl", "docx", "pyarrow"):
        (hiding / f"{module}.py").write_text("raise ModuleNotFoundError")
    monkeypatch.setattr(sys, "path", [str(hiding), *sys.path])
    found = grep("Quimby")
    assert all(f'Run "%pip install {package}"' in found for package in ("openpyxl", "python-docx", "pyarrow"))
    assert "a.pdf (page 2)" in found and "e.csv.gz:2" in found


def test_what_expands_past_a_limit_is_refused_and_the_search_goes_on(folder):
    (folder / "a.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 60)
    write_word(folder / "b.docx", "x")  # 60 MB of XML, whose tree is far past the limit on memory
    rewrite(folder / "b.docx", "word/document.xml", lambda xml: xml.replace(b"<w:p>", b"<a/>" * 15_000_000 + b"<w:p>"))
    write_word(folder / "c.docx", "Quimby")
    assert grep("Quimby").split("\n") == [
        "c.docx:1: Quimby",
        "[Not searched: a.gz expands past the limit of 500 MB. Read it in pieces with Python code.]",
        "[Not searched: b.docx needs over the limit of 1 GB of memory. Read it in pieces with Python code.]",
    ]
    start, far = read({"path": "a.gz", "lines": 1}, {"path": "a.gz", "start": 10**10})
    assert start.startswith("\n[lines 1 to 1;") and far.startswith("error: a.gz expands past the limit of 500 MB")


def test_a_record_from_before_documents_were_read_still_holds_and_a_new_one_sees_a_change(folder):
    write_pdf(folder / "a.pdf", ["Quimby"])

    def read_file(path: str):
        size = (folder / path).stat().st_size
        raise errors.ToolError(f"Not text: a.pdf is a PDF document ({size:,} bytes). Open it with Python code.")

    def run(prompt, calls, offered):
        return Agent(ScriptedModel([calls, "."]), tools=offered, journal="journal/a.jsonl").run_sync(prompt)

    ours = [item for item in tools.builtin() if item.name in ("read_file", "grep_search")]
    earlier = [tool(read_file), tool(lambda pattern, glob: "No line matches.", name="grep_search")]
    calls = [call("read_file", path="a.pdf"), call("grep_search", pattern="Quimby", glob="*.pdf")]
    run("old", calls, earlier)
    journal = folder / "journal" / "a.jsonl"
    journal.write_text(json.dumps(json.loads(journal.read_text()) | {"rendering": 2}) + "\n")
    assert (turn := run("old", calls, ours)).replayed and not turn.stale
    run("new", search := [call("grep_search", pattern="Ada", glob="*.pdf")], ours)
    write_pdf(folder / "a.pdf", ["Ada"])
    assert run("new", search, ours).stale


def test_at_privacy_schema_nothing_from_a_document_is_sent_unasked(kernel, server, one_of_each, folder):
    write_workbook(folder / "b.xlsx", Quimby=[[8731]])
    reads = [("read_file", {"path": path}) for path in one_of_each]
    server.script([*reads, ("read_file", {"path": "b.xlsx", "part": "x"}), ("grep_search", {"pattern": "Q"})])
    kernel.run("%squilla privacy schema\n%agent -y go")
    assert ["withheld" in result for result in server.said("tool")] == [True] * 7
    assert not any(value in json.dumps(server.requests) for value in ("Quimby", "8731"))


def test_a_sheet_with_a_row_past_excels_limit_is_refused(folder):
    write_workbook(folder / "a.xlsx", May=[[1]])
    rewrite(folder / "a.xlsx", "xl/worksheets/sheet1.xml", lambda xml: xml.replace(b'row r="1"', b'row r="999999999"'))
    assert "past Excel's limit of 1,048,576" in read("a.xlsx")[0]
