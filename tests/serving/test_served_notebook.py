"""The official MCP client uses a real kernel through `squilla mcp`."""

import contextlib

import pytest
from support.confinement import CONFINES
from support.kernel import needs_clicks

from squilla_nb.serving.finding import serving_now

pytest.importorskip("mcp")
pytestmark = needs_clicks
FOREVER = "mark('began')\nwhile True: time.sleep(0.01)"
GATE = "mark('began')\nwhile not os.path.exists('go'): time.sleep(0.01)\n"


@pytest.fixture
def serve(page, kernel):
    """Opens a notebook whose last cell serves, runs it, and connects an agent."""
    from support.mcp_agent import mcp_agent

    with contextlib.ExitStack() as stack:

        def start(*cells, wait=45, **options):
            notebook = page(*cells, "%squilla serve", **options)
            notebook.save()
            kernel.show_widgets()
            notebook.run_all()
            return notebook, stack.enter_context(mcp_agent(kernel, "--wait", wait))

        yield start
    kernel.run("%squilla serve off")


def test_lasting_work_is_approved_in_the_notebook_and_becomes_cells_that_undo_and_run_all_know(serve, kernel):
    notebook, agent = serve("masses = [1000, 3000]\nAPI_KEY = 'sk-live-0123456789abcdefghij'")
    tools = agent.tools()
    assert {"read_notebook", "run_python", "edit_cell", "wait_for_call"} <= tools.keys()
    assert not {"sessions_spawn", "ask_user", "propose_cell"} & tools.keys()
    kernel.until(lambda: "Tester &lt;b&gt; is connected" in kernel.screen)
    overview = agent.call("read_notebook")
    assert "- masses: list" in overview and notebook.id(0)[:8] in overview and "0123456789" not in overview
    assert agent.call("run_python", cod="1").startswith("Error: ")
    if CONFINES:
        assert "4000" in agent.run("masses.append(0); sum(masses)", scratch=True)
        agent.run("display({'text/html': '<p></p>', 'text/plain': 'A ' + 'table'}, raw=True)", scratch=True)
        kernel.until(lambda: "A table" in kernel.screen.rpartition("</details>")[2])

    denied = agent.start("run_python", code="masses.clear()")
    kernel.click("Reason, if you deny", "keep them")
    assert agent.finish(denied) == "Error: The user denied this call: keep them"
    kernel.until(lambda: "Waiting for you" not in kernel.screen)
    approved = agent.start("run_python", code="masses[:] = [m / 1000 for m in masses]\nprint(masses, API_KEY)")
    kernel.click("Always")
    assert "[1.0, 3.0] [masked:API_KEY]" in agent.finish(approved)
    assert "NameError" in agent.run("total = sum(masses)\nnope\nnever = 1")
    assert agent.run("total") == "Result: 4.0"
    assert notebook.sources[2:] == [
        "masses[:] = [m / 1000 for m in masses]\nprint(masses, API_KEY)",
        "total = sum(masses)",
    ]
    assert notebook.cells[2]["outputs"][0]["text"] == "[1.0, 3.0] [masked:API_KEY]\n"

    notebook.run_all()
    assert agent.run("masses, total") == "([1.0, 3.0], 4.0)"
    agent.run("masses.append(9)")
    agent.run("masses.append(10)")
    notebook.add("%squilla undo 2")
    assert notebook.sources[3:] == ["total = sum(masses)", "%squilla undo 2"]
    told = agent.run("masses")
    assert told.startswith("[1.0, 3.0]") and "undone" in told


# The agent has its answer, and makes its next move, before the thread that answered can go on.
DAWDLING = """
from squilla_nb.notebook.serving.clients import ServedCall
answer = ServedCall.answer
ServedCall.answer = lambda *args, answer=answer, sleep=time.sleep: (answer(*args), sleep(0.3))
"""


def test_a_call_that_follows_an_answer_at_once_is_undone_by_itself(serve, kernel):
    notebook, agent = serve("%squilla approve all", "masses = []", DAWDLING)
    try:
        for mass in (1, 2, 3):
            agent.run(f"masses.append({mass})")
        notebook.add("%squilla undo")
    finally:
        kernel.run("ServedCall.answer = answer")
    assert notebook.sources[4:] == ["masses.append(1)", "masses.append(2)", "%squilla undo"]
    told = agent.run("masses")
    assert told.startswith("[1, 2]") and "undone" in told


def test_cells_are_edited_only_as_the_agent_saw_them_and_a_deleted_serving_cell_ends_it(serve, kernel):
    notebook, agent = serve("%squilla approve all", "rate = 2")
    agent.call("read_notebook")
    notebook.edit(1, "2", "3")
    assert "has changed" in agent.call("edit_cell", cell=notebook.id(1), source="rate = 5", run=True)
    agent.call("read_cell", cell=notebook.id(1))
    agent.call("edit_cell", cell=notebook.id(1), source="rate = 5", run=True)
    agent.call("add_cell", source="Doubled:", kind="markdown")
    assert agent.call("add_cell", source="2 * rate", run=True).endswith("10")
    assert notebook.sources[1:] == ["rate = 5", "%squilla serve", "Doubled:", "2 * rate"]
    notebook.delete(2)
    assert "its cell was deleted" in agent.run("rate = 0")
    assert (kernel.value("rate"), serving_now()) == (5, [])


def test_a_long_call_gives_a_handle_and_a_forgotten_approval_expires(serve, kernel):
    notebook, agent = serve(wait=0.4)
    assert "wait_for_call(id=1)" in agent.run("late = 1")
    kernel.until(lambda: "skipped" in kernel.screen or "expired" in kernel.screen)
    assert "expired" in agent.call("wait_for_call", id=1)
    assert "No open call" in agent.call("wait_for_call", id=1)

    notebook.add("%squilla approve all")
    assert "wait_for_call(id=2)" in agent.run(GATE + "6 * 7")
    while not (kernel.folder / "began").exists():  # or it would expire on a slow machine
        assert "has not ended" in agent.call("wait_for_call", id=2)
    (kernel.folder / "go").touch()
    assert kernel.until(lambda: "has not ended" not in (said := agent.call("wait_for_call", id=2)) and said)[:2] == "42"
    assert kernel.value("'late' in globals()") is False


def test_its_code_waits_for_the_users_cell_and_an_interrupt_ends_its_calls_but_not_the_serving(serve, kernel):
    _, agent = serve("%squilla approve all")
    users = kernel.start(GATE + "order = ['user']")
    kernel.until_file("began")
    queued = agent.start("run_python", code="order + ['agent']")
    kernel.until(lambda: "is connected" in kernel.screen)
    (kernel.folder / "go").touch()
    kernel.finish(users)
    assert agent.finish(queued) == "['user', 'agent']"

    command = "import pathlib, time; pathlib.Path('began').touch(); time.sleep(60)"
    for name, arguments in (("run_python", {"code": FOREVER}), ("exec_command", {"command": f'python -c "{command}"'})):
        (kernel.folder / "began").unlink()
        running = agent.start(name, **arguments)
        kernel.until_file("began")
        kernel.interrupt()
        assert agent.finish(running).startswith("Error: Interrupted.")
    assert agent.run("len(order)") == "Result: 1"


def test_the_stop_button_ends_a_call_and_the_agent_comes_back_when_the_cell_runs_again(serve, kernel):
    notebook, agent = serve("%squilla approve all")
    running = agent.start("run_python", code=FOREVER)
    kernel.until_file("began")
    kernel.click("Stop")
    assert "stopped in the notebook" in agent.finish(running)
    assert "a.ipynb is not serving" in agent.run("1")
    notebook.run(1)
    assert agent.run("1") == "Result: 1"


def test_a_private_output_waits_for_the_user(serve, kernel):
    _, agent = serve("%squilla approve all\n%squilla privacy schema", "salary = 70000 + 1234\nsalary")
    overview = agent.call("read_notebook")
    assert "salary" in overview and "71234" not in overview
    asked = agent.start("run_python", code="salary")
    kernel.click("Deny")
    said = agent.finish(asked)
    assert "withheld" in said and "71234" not in said


def test_without_the_link_its_code_is_offered_when_serving_ends(serve):
    notebook, agent = serve("%squilla approve all", source="file")
    assert "edit_cell" not in agent.tools()
    assert "No cell could be made" in agent.run("a = 1")
    agent.run("b = a + 1")
    notebook.add("%squilla serve off")
    assert notebook.sources[-1] == "a = 1\n\nb = a + 1"


def test_an_agent_may_start_first_choose_among_notebooks_and_outlast_a_restart(kernel, new_kernel, folder):
    from support.mcp_agent import mcp_agent

    def serve(kernel, name):
        (folder / name).write_text("{}")
        kernel.run(f"__session__ = {str(folder / name)!r}\n%squilla approve all\nname = {name!r}")
        kernel.run("%squilla serve", stdin=True)

    assert "nobody is here" in kernel.run("%squilla serve").printed
    with mcp_agent(kernel) as agent:
        usual = agent.tools()
        assert '"%squilla serve"' in agent.run("name")
        serve(kernel, "a.ipynb")
        serve(new_kernel(), "b.ipynb")
        assert "b.ipynb" in agent.run("name")
        agent.call("use_notebook", path="b.ipynb")
        assert agent.run("name") == "'b.ipynb'"
        assert all(usual[name] == tool for name, tool in agent.tools().items())

        running = agent.start("run_python", code="os._exit(1)")
        assert "restarted or shut down" in agent.finish(running)
        assert "b.ipynb is not serving" in agent.run("name")
        serve(kernel, "b.ipynb")
        assert agent.run("name") == "'b.ipynb'"
    kernel.run("%squilla serve off")
