"""Masking hides secrets, leaves data alone, and says what it did. Every key here is made up."""

import base64
import json
import logging
import random
import string

import pytest
from support.turns import calls_of

from benchmarks.masking import credentials, harmless
from benchmarks.masking.__main__ import is_missed
from squilla_nb import Agent, tool
from squilla_nb.features.masking import Masker, Suspect
from squilla_nb.features.secrets import is_secret
from squilla_nb.testing import ScriptedModel, call

HEX, MIXED = "9f86d081884c7d659a2feaa0c55ad015", "zq9Xv81Lm20Pa7Rt55Wc3Kd8"
UUID = "3f2b8c1e-9d4a-4e7b-a1c5-6f0e2d9b7a34"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("token", word) for word in ("internationalization", "covid19-related", "getElementsByTagName", "Größe1")),
        *(("token", other) for other in (7, ["a"], "https://example.org/a1b2c3d4e5f6", "two words 1234567890")),
        *(("key", id) for id in ("TCGA-A1-A0SB-01A-11R-A144-07", "Sample_A1_Rep2_Day3", UUID, "raw/2024/a1.csv")),
        *((name, HEX) for name in ("sample_key", "rowKey", "cache_key", "monkey", "tokens", "key_file")),
    ],
)
def test_words_and_ids_are_no_secrets(name, value):
    assert not is_secret(name, value)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *((name, HEX) for name in ("key", "token", "census_key", "SLACK_TOKEN")),
        *(("token", value) for value in (UUID, "made-up-value-0123456789", "a8Fk29Lm03Qz")),
        *((name, "only letters") for name in ("password", "apiKey", "access_token", "client_secret", "pwd")),
    ],
)
def test_a_secrets_name_or_a_random_value_makes_a_secret(name, value):
    assert is_secret(name, value)


@pytest.mark.parametrize("name", ["key", "token"])
def test_generated_keys_are_told_from_words(name):
    chance = random.Random(0)
    keys = [chance.randbytes(16).hex() for _ in range(500)]
    keys += [base64.urlsafe_b64encode(chance.randbytes(32)).decode() for _ in range(500)]
    keys += ["".join(chance.choices(string.ascii_letters, k=32)) for _ in range(500)]
    assert [key for key in keys if not is_secret(name, key)] == []


@pytest.mark.parametrize(
    "text",
    [f'{{"{name}": "{id}"}}' for name in ("sample_key", "plate_key", "key") for id in (HEX, UUID, "A1B2C3D4E5F6")]
    + [f"sample_key = '{HEX}'", "key: TCGA-A1-A0SB-01A-11R", f"cache_key={MIXED}"],
)
def test_an_id_after_a_keys_name_arrives(text):
    assert calls_of([call("give")], [tool(lambda: text, name="give")])[0].result == text != Masker().for_digest(text)


@pytest.mark.parametrize(
    "form", ["token: {}", "FRED_KEY={}", '"api_key": "{}"', "PGPASSWORD={}", "x-api-key: {}", "?a=1&appkey={}"]
)
def test_a_setting_that_holds_a_secret_is_masked(form):
    assert [Masker()(form.format(key)) for key in (HEX, MIXED)] == [form.format("[masked:key]")] * 2


def test_a_map_sends_each_rows_key_and_keeps_the_rows_apart(tmp_path):
    rows = [{"sample_key": f"{number}{HEX}"} for number in range(3)]

    def mapped(items, replies, replay):
        model = ScriptedModel(replies)
        agent = Agent(model, journal=tmp_path / "j.jsonl", replay=replay)
        return list(agent.map_sync("Label $`item`", items, concurrency=1))

    assert mapped(rows, ["a", "b", "c"], "auto") == ["a", "b", "c"]
    assert mapped(rows[::-1], [], "strict") == ["c", "b", "a"]


def test_masking_is_announced_once_and_only_when_it_happens(monkeypatch, caplog):
    monkeypatch.setenv("LAB_TOKEN", MIXED)
    with caplog.at_level(logging.WARNING):
        Agent(ScriptedModel(["ok"])).run_sync("Nothing secret.")
        assert not caplog.messages
        Agent(ScriptedModel(["ok"] * 3)).map_sync(f"Is $`item` {MIXED}?", ["a", "b", "c"])
    assert len(caplog.messages) == 1 and "replaced by [masked:$LAB_TOKEN]" in caplog.text


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        (f"Use postgres://me:example@db with token: {HEX}", None),
        (f"It is sk-{MIXED}.", "It is [masked:key]."),
    ],
)
def test_a_replay_gives_the_value_that_the_model_gave(server, tmp_path, reply, value):
    server.script(json.dumps([reply]))
    agents = (Agent("openai-chat:m", base_url=server.url, journal=tmp_path / "j.jsonl") for _ in range(2))
    first, second = (agent.run_sync("Show one.", output_type=list[str]) for agent in agents)
    assert second.replayed and first.value == second.value == [value or reply]
    assert MIXED not in (tmp_path / "j.jsonl").read_text("utf-8")


def test_credentials_are_masked_in_the_forms_that_people_type():
    assert [text for text in credentials.TUNED if is_missed(Masker(), text)] == []
    masked = [Masker()(text.replace("«", "").replace("»", "")) for text in credentials.TUNED]
    assert list(map(Masker(), masked)) == masked  # a message is masked again when it is sent


def test_code_and_data_that_resemble_them_are_left_alone():
    assert [text for text in harmless.TUNED if Masker()(text) != text] == []


@pytest.mark.parametrize(
    ("secret", "text", "left"),
    [
        ("Winter24#ab", "It is Winter24#ab, or Winter24%23ab.", "It is *, or *."),
        ("correcthors", "pw correcthors", "pw *"),
        ("tiger", "tiger\na tiger", "*\na tiger"),
        ("48291357", "48291357 0.48291357 148291357", "* 0.48291357 148291357"),
        ("postgres", "postgres", "postgres"),
        (MIXED, f"{MIXED[:21]}...", "*..."),
    ],
)
def test_a_known_secret_is_masked_where_it_is_unlikely_to_be_data(secret, text, left):
    masker = Masker()
    masker.consider(Suspect("pw", secret, True))
    assert masker(text).replace("[masked:pw]", "*") == left


def test_an_answer_that_happens_to_be_a_password_is_still_the_answer(monkeypatch):
    monkeypatch.setenv("DB_PASSWORD", "international")
    assert Agent(ScriptedModel(["international"])).run_sync("Which kind?", output_type=str).value == "international"
