"""Secrets and people's details, planted at random, reach no request, saved output, journal or export."""

import json
import random
import string

import pytest
from support.analysis import python

CELLS = [
    "password = '{}'",
    "import os\nos.environ['PGPASSWORD'] = '{}'",
    "%env API_TOKEN={}",
    "url = 'postgresql://ana:{}@db.example.org/lab'",
    "settings = dict(db=dict(user='ana', passwd='{}'))",
    "import types\nclient = types.SimpleNamespace(api_key='{}')",
    "headers = {{'Authorization': 'Bearer {}'}}",
    "def connect(**_): pass\nconnect(host='db', password='{}')",
]
FILES = {
    "config.yaml": "db:\n  password: {}\n",
    "settings.json": '{{"client_secret": "{}"}}',
    "db.ini": "[db]\npassword = {}\n",
    "run.sh": "export AWS_SECRET_ACCESS_KEY={}\n",
}
LOOK_AT_ALL = "for name in ('password', 'url', 'settings', 'client', 'headers'): print(globals().get(name))"


def word(draw, length):
    return "".join(draw.choices(string.ascii_letters, k=length - 4)) + str(draw.randint(1_000, 9_999))


@pytest.mark.parametrize("seed", range(3))
def test_what_is_planted_is_found_nowhere_that_it_does_not_belong(page, server, kernel, folder, seed):
    draw = random.Random(seed)
    secrets = [word(draw, draw.randint(12, 40)) for _ in range(8)]
    cells = [cell.format(secret) for cell, secret in zip(draw.sample(CELLS, 5), secrets, strict=False)]
    files = dict(zip(draw.sample(sorted(FILES), 3), secrets[5:], strict=True))
    for name, secret in files.items():
        (folder / name).write_text(FILES[name].format(secret))
    emails = [f"{word(draw, 9).lower()}@example.org" for _ in range(3)]
    (folder / "people.csv").write_text("email,score\n" + "".join(f"{email},1\n" for email in emails))
    hidden = word(draw, 20)  # in the middle of a long result, which the output doesn't show
    (folder / "long.txt").write_text(f"{'row ' * 3_000}{hidden}{' row' * 3_000}")

    reads = [("read_file", {"path": name}) for name in files]
    inspections = [("inspect_variable", {"name": name}) for name in ("people", "settings", "client")]
    server.script([*reads, *inspections], python(LOOK_AT_ALL, "print(open('long.txt').read())"), "Seen.")
    nb = page(*cells, "import pandas as pd\npeople = pd.read_csv('people.csv')\npeople", "%agent -y Look at it all.")
    try:
        nb.run_all(), nb.restart(), nb.run_all(), nb.add("%agent And now?"), nb.add("%squilla export chat.md")
    finally:
        kernel.run("for name in ('PGPASSWORD', 'API_TOKEN'): os.environ.pop(name, None)")

    turns = json.dumps(nb.cells[len(cells) + 1 :])
    sent, export = json.dumps(server.requests), (folder / "chat.md").read_text()
    journal = (folder / ".squilla" / "journal.jsonl").read_text()
    assert "row row" in turns and "score" in sent and all(name in export for name in files)
    for place, text in {"requests": sent, "outputs": turns, "export": export, "journal": journal}.items():
        assert [value for value in [*secrets, *emails] if value in text] == [], place
    assert hidden in journal and hidden not in turns
