"""A map through each provider's batch service, on loopback."""

import asyncio
import dataclasses
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support import until, wait_until
from support.batches import BROKEN, EXPIRED, REFUSED, SERVICES, AnthropicBatches, GeminiBatches, OpenAIBatches
from support.server import status

from squilla_nb import Agent, AgentConfig, errors
from squilla_nb.journal.store import Journal

ROWS = ["a", "bb", "cc", "dd"]  # the shortest is tried the ordinary way
ANSWERS = [row.upper() for row in ROWS]


@pytest.fixture(params=SERVICES)
def service(request, folder, monkeypatch, no_backoff):
    monkeypatch.setattr("squilla_nb.mapping.batch_jobs.FIRST_POLL", 0.005)
    with request.param() as service:
        yield service
        assert not service.faults


one_service = pytest.mark.parametrize("service", [AnthropicBatches], indirect=True)


def agent_for(service, **options):
    """Return an agent as after a restart. An ordinary request costs $1."""
    config = AgentConfig(prices={"m": (1e5, 0, 1e5)})
    return Agent(service.spec, base_url=service.url, api_key="k" * 12, journal="j.jsonl", config=config, **options)


def run(service, rows=ROWS, **options):
    return agent_for(service).map_sync("$`item`", rows, **{"batch": True, **options})


async def interrupt_the_wait(service, rows=ROWS, **options):
    service.is_over, polls = False, service.calls.count(service.poll)
    agent = agent_for(service)
    task = asyncio.create_task(agent.map("$`item`", rows, batch=True, **options))
    await until(lambda: service.calls.count(service.poll) > polls or task.done())
    agent.interrupt()
    with pytest.raises(errors.Cancelled):
        await task


@dataclasses.dataclass
class Count:
    n: int


def test_one_row_goes_first_and_the_rest_cost_half_with_the_same_request(service):
    service.answer = service.ordinary = lambda row: json.dumps({"n": len(row)})
    agent = agent_for(service, system="Count.", effort="low")
    results = agent.map_sync("$`item`", [*ROWS, "dd"], output_type=Count, batch=True)
    assert [result.n for result in results] == [1, 2, 2, 2, 2]
    assert len(service.requests) == len(service.jobs) == 1 and service.submitted == ["bb", "cc", "dd", "dd"]
    assert results.to_frame().cost.tolist() == [1, 0.5, 0.5, 0.5, 0.5]
    assert "Of the answers, 4 were obtained" in results.methods() and "as a batch job" in results.methods()
    calls = len(service.calls)
    assert agent.map_sync("$`item`", ROWS, output_type=Count, batch=True) == results[:4] and len(service.calls) == calls


@pytest.mark.parametrize("flagged", [True, False])
async def test_after_a_stop_and_a_restart_the_job_is_collected_and_never_submitted_again(service, caplog, flagged):
    await interrupt_the_wait(service)
    assert "(job0)" in caplog.text and 'batch="cancel"' in caplog.text
    await interrupt_the_wait(service)
    service.is_over = True
    assert await agent_for(service).map("$`item`", ROWS[::-1], batch=flagged) == ANSWERS[::-1]
    assert len(service.requests) == len(service.jobs) == 1


@pytest.mark.parametrize("arrived", [True, False])
def test_a_submission_whose_answer_is_lost_is_looked_for_before_another_is_made(service, arrived):
    def lose(exchange, usual):
        if arrived:
            usual()
        exchange.respond(502, {})

    service.mishaps[service.submit] = [lose]
    with pytest.raises(errors.ModelError, match="502"):
        run(service)
    assert run(service) == ANSWERS and len(service.jobs) == 1


def test_failed_and_expired_rows_go_by_the_usual_rules_and_never_at_the_full_price(service):
    rows = [*ROWS, "ee"]
    service.answer = lambda row: {"bb": REFUSED, "cc": BROKEN, "dd": EXPIRED}.get(row, row.upper())
    first = run(service, rows)
    assert first == ["A", None, None, None, "EE"] and list(first.errors) == [1, 2, 3] and len(service.requests) == 1
    service.answer = str.upper
    assert run(service, rows) == ["A", None, "CC", "DD", "EE"]
    assert run(service, rows, retry=True) == [*ANSWERS, "EE"]


async def test_a_cancelled_job_keeps_what_it_had_finished(service):
    await interrupt_the_wait(service)
    results = await agent_for(service).map("$`item`", ROWS, batch="cancel")
    assert results == ["A", "BB", None, None] and not results.errors and service.jobs["job0"].is_cancelled
    assert await agent_for(service).map("$`item`", ROWS, batch="cancel") == results and len(service.requests) == 1
    assert await agent_for(service).map("$`item`", ROWS) == ANSWERS and len(service.requests) == 3


def test_a_large_map_is_split_and_outlasts_a_lost_connection(service, monkeypatch):
    monkeypatch.setattr(f"squilla_nb.providers.batches.{type(service).__name__}.max_requests", 2)
    service.mishaps[service.poll] = [lambda exchange, _: exchange.respond(503, {}), lambda exchange, _: 1 / 0]
    assert run(service, repeat=2) == ANSWERS
    assert [len(job.prompts) for job in service.jobs.values()] == [2, 2, 2, 1]


@one_service
def test_a_pilots_projection_and_a_budget_count_the_discount(service, caplog):
    rows = [f"r{number}" for number in range(10)]
    assert run(service, rows, sample=1) and "all would cost about $5.50" in caplog.text
    Path("j.jsonl").unlink()
    assert sum(map(bool, run(service, rows, budget=3))) == 5 and len(service.submitted) == 4
    assert sum(map(bool, run(service, rows, budget=3))) == 5 and len(service.jobs) == 1


@one_service
def test_an_answer_that_does_not_fit_its_type_is_corrected_the_ordinary_way(service):
    service.answer, service.ordinary = lambda row: "many" if row == "cc" else "2", lambda row: "7"
    results = run(service, output_type=int)
    assert results == [7, 2, 7, 2] and results.to_frame().cost.tolist() == [1, 0.5, 1.5, 0.5]


@one_service
async def test_a_row_that_left_the_table_is_collected_when_it_comes_back(service):
    await interrupt_the_wait(service)
    service.is_over = True
    assert await agent_for(service).map("$`item`", ROWS[:2], batch=True) == ANSWERS[:2]
    assert await agent_for(service).map("$`item`", ROWS, batch=True) == ANSWERS and len(service.jobs) == 1


@one_service
async def test_a_stopped_fresh_batch_is_finished_and_not_begun_again(service):
    await agent_for(service).map("$`item`", ROWS, batch=True)
    service.answer = service.ordinary = lambda row: "new"
    await interrupt_the_wait(service, fresh=True)
    service.is_over = True
    assert await agent_for(service).map("$`item`", ROWS, batch=True, fresh=True) == ["new"] * 4
    assert len(service.jobs) == len(service.requests) == 2


@one_service
async def test_a_job_that_the_service_does_not_know_is_not_silently_paid_for_again(service):
    await interrupt_the_wait(service)
    service.jobs.clear()
    with pytest.raises(errors.ModelError, match="knows no batch job0"):
        await agent_for(service).map("$`item`", ROWS, batch=True)
    await agent_for(service).map("$`item`", ROWS, batch="cancel")
    service.is_over = True
    assert await agent_for(service).map("$`item`", ROWS, batch=True) == ANSWERS


@one_service
def test_nothing_is_submitted_if_the_first_rows_fail_or_the_id_could_not_be_saved(service, monkeypatch):
    service.script(*[status(400)] * 3)
    with pytest.raises(errors.ModelError, match="No batch was submitted"):
        run(service)
    monkeypatch.setattr(Journal, "append", lambda *_: open("no/such/folder"))  # noqa: SIM115
    with pytest.raises(errors.UsageError, match="journal can't be written"):
        run(service)
    assert not service.calls


def look():
    pass


@pytest.mark.parametrize(
    ("model", "options", "says"),
    [
        ("openai-chat:m", {}, "has no batch service"),
        ("anthropic:m", {"tools": [look]}, "can't use tools"),
        ("anthropic:m", {"journal": "j.jsonl", "replay": "off"}, "neither collected later nor cancelled"),
    ],
)
def test_a_map_that_cannot_be_batched_says_so_before_anything_is_sent(server, folder, model, options, says):
    with pytest.raises(errors.UsageError, match=says):
        Agent(model, base_url=server.url, **options).map_sync("$`item`", ROWS, batch=True)
    assert not server.requests


def by_anthropics_sdk(service):
    import anthropic

    batches = anthropic.Anthropic(base_url=service.address, api_key="k").messages.batches
    params = {"model": "m", "max_tokens": 9, "messages": [{"role": "user", "content": "bb"}]}
    id = batches.create(requests=[{"custom_id": "a", "params": params}]).id
    anthropic.types.messages.MessageBatch.model_validate(service.described(service.jobs[id]))
    assert id in [job.id for job in batches.list()] and batches.cancel(id).id == id
    return [line.result.message.content[-1].text for line in batches.results(id)]


def by_openais_sdk(service):
    import openai

    client = openai.OpenAI(base_url=service.url, api_key="k")
    body = {"model": "m", "input": [{"role": "user", "content": "bb"}]}
    line = json.dumps({"custom_id": "a", "method": "POST", "url": "/v1/responses", "body": body})
    file = client.files.create(file=("a.jsonl", line.encode()), purpose="batch")
    id = client.batches.create(input_file_id=file.id, endpoint="/v1/responses", completion_window="24h").id
    openai.types.Batch.model_validate(service.described(service.jobs[id]))
    assert id in [job.id for job in client.batches.list()] and client.batches.cancel(id).id == id
    result = json.loads(client.files.content(client.batches.retrieve(id).output_file_id).text)
    return [openai.types.responses.Response.construct(**result["response"]["body"]).output_text]


def by_googles_sdk(service):
    from google import genai

    ours = service.last_submission["inputConfig"]["requests"]["requests"][0]
    client = genai.Client(api_key="k", http_options={"base_url": service.address, "api_version": "v1"})
    source = [{"contents": ours["request"]["contents"], "metadata": ours["metadata"]}]
    name = client.batches.create(model="m", src=source, config={"display_name": "a"}).name
    assert service.last_submission["inputConfig"]["requests"]["requests"] == [ours]
    assert name in [job.name for job in client.batches.list()]
    client.batches.cancel(name=name)
    return [result.response.text for result in client.batches.get(name=name).dest.inlined_responses]


async def test_we_make_the_calls_that_the_vendors_sdk_makes_and_it_reads_this_service(service):
    service.mishaps[service.submit] = [lambda exchange, usual: (usual(), exchange.respond(502, {}))]
    service.is_over = False
    with pytest.raises(errors.ModelError):
        await agent_for(service).map("$`item`", ROWS, batch=True)
    await agent_for(service).map("$`item`", ROWS, batch="cancel")
    ours, service.calls = set(service.calls), []
    by_sdk = {AnthropicBatches: by_anthropics_sdk, OpenAIBatches: by_openais_sdk, GeminiBatches: by_googles_sdk}
    assert by_sdk[type(service)](service) == ["BB"] and ours == set(service.calls)


def test_a_cell_asks_about_the_cost_says_how_to_cancel_and_resumes_from_its_output(page, kernel, folder):
    with AnthropicBatches() as service:
        service.is_over = False
        source = f"%%agent -m anthropic:m --base-url {service.url} --each range(100, 120) -o labels --batch\n$`item`"
        setup = "%config Squilla.prices = {'m': (1e5, 0, 1e5)}\n%env ANTHROPIC_API_KEY=kkkkkkkkkkkk"
        notebook = page(setup, source)
        notebook.run(0)
        with ThreadPoolExecutor() as user:
            user.submit(lambda: wait_until(lambda: service.poll in service.calls) and kernel.interrupt())
            stopped = notebook.run(1, check=False, answers=["y"])
        assert "about $9.50" in stopped.prompts[0] and "--cancel-batch" in stopped.text and "job0" in stopped.text
        notebook.save()
        (folder / ".squilla" / "journal.jsonl").unlink()
        notebook.restart()
        notebook.run(0)
        service.is_over = True
        assert "Done · 20 items" in notebook.run(1).text and len(service.jobs) == len(service.requests) == 1
        kernel.run("del os.environ['ANTHROPIC_API_KEY']")
