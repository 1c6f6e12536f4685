"""A small analysis that the tests of code in its cell share."""

LOAD = "masses = [4000.0, 5000.0]"
HEAVIER = "masses = [4000.0, 7000.0]"
PROMPT = "%%agent\nConvert to kg, and give the mean."
CONVERT = "masses[:] = [m / 1000 for m in masses]\nprint(sum(masses) / len(masses))"


def python(*sources, **more):
    return [("run_python", {"code": source, **more}) for source in sources]


def sent(server, request=-1):
    """Return all the text of a request, its calls' arguments included."""
    return str(server.requests[request]["messages"]).replace("\\\\n", "\n").replace("\\n", "\n")


def numbers(plan):
    """Return the numbers of the cells that a Refresh would run."""
    return [row["number"] for row in plan["cells"]]
