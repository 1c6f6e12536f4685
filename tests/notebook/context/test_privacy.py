"""Privacy levels and masks. Every key here is made up."""

import json

import pytest
from support.kernel import needs_clicks
from support.server import status
from support.turns import calls_of, served

from squilla_nb import tool, tools
from squilla_nb.testing import call

KEY = "zq9" + "Xv81Lm20" * 4
PATIENTS = "import pandas as pd\ndf = pd.read_csv('p.csv'); by_name = dict(df.values); first = df.name[0]"


@pytest.fixture
def patients(kernel, folder):
    (folder / "p.csv").write_text("name,age\nQuimby,8731\n")
    kernel.run(PATIENTS)
    kernel.run("import matplotlib.pyplot as plt\nplt.plot(df.age); indexed = df.set_index('name'); df")
    kernel.attempt("plt.plot(df.age); int(first)")


def leaks(server):
    return [words for words in ("Quimby", "8731", "data:image") if words in json.dumps(server.requests)]


def test_schema_sends_code_names_and_columns_but_no_value(kernel, server, patients):
    kernel.run("%squilla privacy schema")
    server.script([("inspect_variable", {"name": name}) for name in ("df", "df['age']", "by_name", "first", "indexed")])
    kernel.run("%agent go")
    for words in ["pd.read_csv", "'age' int64", "Raised ValueError"]:
        assert words in server.said("user")[0]
    assert "'age' int64" in server.said("tool")[0] and not leaks(server)


def test_none_sends_only_the_prompt(kernel, server, patients, folder):
    (folder / "AGENTS.md").write_text("Quimby")
    kernel.run("%squilla privacy none\n%agent go")
    assert server.said("user") == ["go"] and not leaks(server)


@pytest.mark.parametrize("levels", [["schema"], ["none"], ["schema", "none"]])
def test_a_stricter_level_holds_back_what_earlier_turns_were_sent(kernel, server, patients, levels):
    server.script([("read_file", {"path": "p.csv"}), ("inspect_variable", {"name": "df"})], "It has one row.")
    kernel.run("%agent How many rows?")
    assert len(leaks(server)) == 3
    for level in levels:
        assert "still sent" in kernel.run(f"%squilla privacy {level}").printed
        server.requests.clear()
        kernel.run(f"%agent And at {level}?")
        sent = json.dumps(server.requests)
        assert not leaks(server) and "It has one row." in sent
        assert ("'age' int64" in sent) == (level == "schema")


READS = [("run_python", {"code": "plt.plot(df.age); int(first)"}), ("exec_command", {"command": "cat p.csv"})]
READS += [("read_file", {"path": "p.csv"}), ("grep_search", {"pattern": "Q"})]


@needs_clicks
def test_below_samples_each_output_is_shown_first_even_with_yes(kernel, server, patients):
    server.script(READS)
    kernel.answers.extend(["n"] * 4)
    cell = kernel.run("%squilla privacy schema\n%agent -y go", stdin=True)
    assert len(cell.prompts) == 4 and cell.printed.count("Quimby") >= 4
    assert "Quimby" in cell.html and not leaks(server)
    server.script(READS[2:3])
    kernel.show_widgets()
    cell = kernel.start("%agent go", stdin=True)
    kernel.click("Send")
    kernel.finish(cell)
    assert "Quimby" in server.said("tool")[-1]


def test_an_output_is_withheld_when_nobody_is_there_or_the_turn_is_stopped(kernel, server, patients):
    server.script(READS, ".", [("run_python", {"code": "print(first); mark('began'); time.sleep(600)"})])
    kernel.run("%squilla privacy schema\n%agent -y go")
    cell = kernel.start("%agent -y go", stdin=True)
    kernel.until_file("began")
    kernel.interrupt()
    kernel.finish(cell)
    kernel.run("%agent next")
    assert all("withheld" in result for result in server.said("tool")) and not leaks(server)


def test_a_key_is_in_no_request_and_no_output_of_ours(new_kernel, server):
    keys = [f"{n}{KEY}" for n in range(6)]
    kernel = new_kernel(LAB_TOKEN=keys[0])
    kernel.run(f"api_key = '{keys[1]}'; settings = {{'db': {{'password': '{keys[2]}'}}}}; copy = 'x' * 70 + api_key")
    kernel.run(f"secret = '{keys[3]}'; print(secret); del secret; db_password = 'hunter2'")
    show = "from IPython.display import HTML\n"
    show += "print(os.environ['LAB_TOKEN'], settings, flush=True); time.sleep(1.3)\nHTML(api_key)"
    load = f"new_token = {keys[4][::-1]!r}[::-1]; new_token"
    calls = [("run_python", {"code": show}), ("run_python", {"code": load}), ("exec_command", {"command": "env"})]
    server.script([*calls, ("inspect_variable", {"name": "api_key"}), ("inspect_variable", {"name": "settings"})])
    server.script(status(401, {"error": {"message": f"Bad key {keys[0]}"}}))
    cells = [kernel.attempt(f"%agent -y use $`api_key` or {keys[1]}", stdin=True)]
    cells += [kernel.run(f"%squilla {command}") for command in ("context", "history")]
    kernel.run("%agent next")
    ours = [message["content"] for cell in cells for message in cell.messages if message["msg_type"] != "execute_input"]
    for where in (json.dumps(server.requests), json.dumps(ours)):
        assert KEY[:8] not in where and "hunter2" not in where and "[masked:$LAB_TOKEN]" in where


def through_a_tool(text, **options):
    return calls_of([call("give")], [tool(lambda: text, name="give")], **options)[0].result


@pytest.mark.parametrize(
    "key",
    [
        "sk-" + KEY,
        "sk-ant-" + KEY,
        "ghp_" + KEY,
        "hf_" + KEY,
        "AIza" + KEY,
        "AKIA" + "A1B2" * 4,
        f"eyJ{KEY}.eyJ{KEY}.{KEY}",
    ],
    ids=lambda key: key[:6],
)
def test_well_known_formats_are_masked(key):
    assert through_a_tool(f"use {key}, now") == "use [masked:key], now"
    assert through_a_tool(key, mask_secrets=False) == key


def test_private_keys_passwords_in_urls_and_settings_are_masked():
    pem = f"-----BEGIN RSA PRIVATE KEY-----\n{KEY}\n{KEY}==\n-----END RSA PRIVATE KEY-----"
    assert through_a_tool(f"a\n{pem}\nnext line") == "a\n[masked:key]\nnext line"
    assert (
        through_a_tool(f"postgres://me:pw1@db/x API_KEY={KEY}")
        == "postgres://me:[masked:password]@db/x API_KEY=[masked:key]"
    )


def test_ordinary_names_and_text_are_left_alone(kernel, server):
    code = "key = 'patient_identifier'; batch_key = 'sample_batch_2'\n"
    code += "pad_token = '<|endoftext|>'; tokens = 'many many words'"
    kernel.run(code)
    kernel.run("pwd = os.getcwd()\n%agent first\ndel pwd\n%squilla reset")
    kernel.run("%agent risk-assessment-for-2020-and-2021 token = tokenizer_for_language")
    assert (
        code in server.said("user")[0]
        and "masked" not in server.said("user")[0]
        and "secret" not in server.said("user")[0]
    )


def test_a_mask_is_never_written_over_a_key(server, folder, monkeypatch):
    monkeypatch.setenv("SERVICE_KEY", KEY)
    (folder / "settings.ini").write_text(f"auth = {KEY}\nretries = 1\n")

    def write_back(exchange):
        content = server.said("tool")[0].replace("1\n", "2\n")
        edit = {"path": "settings.ini", "old": "retries = 1", "new": "retries = 2"}
        exchange.stream(
            server.chunks_of([("write_file", {"path": "settings.ini", "content": content}), ("edit_file", edit)])
        )

    server.script([("read_file", {"path": "settings.ini"})], write_back)
    _, written, edited = served(server, tools.builtin()).run_sync("go").calls
    assert (written.status, edited.status) == ("error", "ok") and 'os.environ["SERVICE_KEY"]' in written.result
    assert (folder / "settings.ini").read_text() == f"auth = {KEY}\nretries = 2\n"


def test_a_key_is_masked_before_a_long_result_is_cut():
    assert KEY[:6] not in through_a_tool("x" * 14_785 + f" sk-{KEY} " + "y" * 30_000)


def test_words_in_a_variable_named_token_and_ids_in_a_column_of_keys_arrive(page, server):
    ids = ["9f86d081884c7d659a2feaa0", "S-2024-A1B2C3-0007"]
    nb = page(
        f"import pandas as pd\ndf = pd.DataFrame({{'sample_key': {ids}, 'token': ['characterization', 'the']}})",
        "for token in df.token[::-1]: key = df.sample_key[1]",
        "%agent --out word Define characterization, for $`key`.",
        "%agent --each df -j 1 --out labels Label $`item`",
    )
    server.script("characterization", *ids)
    for _ in range(2):  # the second time is a replay
        shown = "".join(cell.text for cell in nb.run_all())
        assert nb.kernel.value("word, list(labels)") == ("characterization", ids) and "masked" not in shown
        nb.restart()
    sent = json.dumps(server.requests)
    assert len(server.requests) == 3 and "masked:" not in sent.replace("[masked:NAME]", "")
    assert all(id in json.dumps(server.requests[0]) and sent.count(id) > 2 for id in ids) and "Replayed" in shown


def test_a_note_names_what_was_masked_and_a_credentials_host_is_not(kernel, server):
    kernel.run(f"creds = {{'host': 'warehouse.example.org', 'word': '{KEY}'}}; print(*creds.values())")
    first, second = kernel.run("%agent go"), kernel.run("%agent again")
    assert "» What looks like a secret was replaced by [masked:creds], [masked:creds.word]. If" in first.text
    assert "masked" not in second.text and "warehouse.example.org [masked:creds.word]" in server.said("user")[0]


def test_passwords_that_cells_spell_out_or_print_are_not_sent(page, server, folder):
    (folder / "db.ini").write_text("[db]\nuser = ann\npassword = Heron7blue\n")
    (folder / "config.yaml").write_text("db:\n  password: moonlight\n")
    nb = page(
        "url = 'postgresql://ann:Winter2024#lab@db/x'; dsn = 'UID=ann;PWD=sunshine;'\nprint(url[17:31])",
        "os.environ['DB_PASS'] = 'srohtcerroc'[::-1]; print('Using', os.environ['DB_PASS'])",
        "import configparser\nini = configparser.ConfigParser(); ini.read('db.ini'); print(ini['db']['password'])",
        "%agent -y Hello",
    )
    reads = [("read_file", {"path": "config.yaml"}), ("grep_search", {"pattern": "pass", "glob": "*.yaml"})]
    server.script([*reads, ("run_python", {"code": "open('config.yaml').read()"})], "Hello.")
    turn = nb.run_all()[-1]
    nb.kernel.run("del os.environ['DB_PASS']")
    for where in (json.dumps(server.requests), turn.html, (folder / ".squilla" / "journal.jsonl").read_text()):
        assert [word for word in ("Winter", "sunshine", "correcthors", "Heron7", "moonlight") if word in where] == []


def test_data_under_a_secrets_name_is_bound_and_a_models_example_replays_unchanged(page, server):
    nb = page(
        "credentials = ['Registered Nurse', 'Nurse Practitioner']",
        "%agent --each credentials -j 1 --out labels Repeat $`item`",
        "%agent -y Make a test's settings.",
    )
    code = "made = dict(password='example' + '1', passwd='example2')"
    server.script("Registered Nurse", "Nurse Practitioner", [("run_python", {"code": code})], "Done.")
    for _ in range(2):  # the second time is a replay
        nb.run_all()
        assert nb.kernel.value("list(labels) == credentials, made['passwd']") == (True, "example2")
        nb.restart()
    assert "Nurse Practitioner" in json.dumps(server.requests[1]) and len(server.requests) == 4
