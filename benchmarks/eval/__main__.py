"""Runs the tasks, saves each transcript as it ends, and prints the scores. Run again, it does only what is missing."""

import argparse
import contextlib
import json
import pickle
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from tests.support.kernel import Kernel

from ..report import table
from .data import write_files
from .tasks import tasks

ROOT = Path(__file__).parents[2]
ARMS = {"agent": "`%%agent`", "bare": "The bare loop"}
MAX_ROUNDS = 6  # of calls for one prompt, in both arms
DEADLINE = 300  # seconds for one prompt, in both arms, as a small model can write without end
HELPER = "__import__('importlib').import_module('benchmarks.eval.in_kernel')"


def arguments():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.eval", description=__doc__)
    parser.add_argument("model", help="PROVIDER[:NAME]. A server's address goes in SQUILLA_BASE_URL")
    parser.add_argument("--out", type=Path, help="the folder of transcripts; by default under build/eval")
    parser.add_argument("--repeats", type=int, default=3, help="how often the set-aside tasks run (3)")
    parser.add_argument("--tuning", action="store_true", help="leave out the set-aside tasks")
    parser.add_argument("--set-aside", action="store_true", help="leave out the tuning tasks")
    parser.add_argument("--checkout", type=Path, default=ROOT, help="another checkout to score, such as a release")
    parser.add_argument("--arm", choices=ARMS, help="run only this one")
    parser.add_argument("--only", nargs="+", choices=[task.name for task in tasks()], metavar="TASK")
    parser.add_argument("--deadline", type=int, default=DEADLINE, help=f"seconds for one prompt ({DEADLINE})")
    given = parser.parse_args()
    given.out = given.out or ROOT / "build" / "eval" / re.sub(r"[^\w.-]+", "-", given.model)
    return given


def attempts(given):
    """Yield each arm, run and task, with the file for its transcript."""
    for run in range(1, given.repeats + 1):
        for arm in [given.arm] if given.arm else ARMS:
            for task in tasks():
                wanted = not given.tuning if task.set_aside else run == 1 and not given.set_aside
                if wanted and task.name in (given.only or [task.name]):
                    yield arm, run, task, given.out / f"{task.name}.{arm}.{run}.json"


def cpu_seconds():
    """Return the processor time that the kernel and its children, such as the embedded server, have used."""
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])
    return total


def frame_in(kernel, folder):
    """Return the kernel's `df`, or None if it is gone."""
    kernel.run("with open('df.pickle', 'wb') as file: __import__('pickle').dump(globals().get('df'), file)")
    return pickle.loads(Path(folder, "df.pickle").read_bytes())


def ask(kernel, arm, task, deadline):
    """Run one task in an emptied kernel, and return what was said."""

    def cell(code):
        while (ran := kernel.finish(kernel.start(code), 6 * deadline)).status == "aborted":
            pass  # a kernel drops the cells that arrive just after an error
        if ran.reply.get("ename") in ("ModelError", "UsageError") and not re.search("empty reply|too long", ran.error):
            sys.exit(f"{ran.reply['evalue']}\nMend that and run this again. The transcripts so far are kept.")
        return ran

    kernel.run(f"{HELPER}.start_afresh({MAX_ROUNDS})")
    kernel.run("%load_ext squilla_nb")
    kernel.run(task.first_cell)
    failed = cell(task.failing_cell).reply if task.failing_cell else None
    began = time.monotonic()
    used = cpu_seconds()
    if arm == "agent":
        for prompt in task.prompts:
            typed = f" --type {task.answer_type!r}" if task.answer_type else ""
            cell(f"%%agent -y --deadline {deadline}{typed}\n{prompt}")
        report = cell(f"{HELPER}.report_agent({len(task.prompts)})")
    else:
        pasted = f"I ran:\n{task.failing_cell}\nIt raised {failed['ename']}: {failed['evalue']}\n\n" if failed else ""
        prompts = [pasted + task.prompts[0], *task.prompts[1:]]
        report = cell(f"await {HELPER}.run_bare({prompts!r}, {task.answer_type!r}, {MAX_ROUNDS}, {deadline})")
    if report.status != "ok":
        sys.exit(f"{task.name} could not be run: {report.error}")
    times = {"seconds": round(time.monotonic() - began, 1), "cpu_seconds": round(cpu_seconds() - used, 1)}
    return times | json.loads(report.printed.splitlines()[-1])


def run_missing(given):
    missing = [attempt for attempt in attempts(given) if not attempt[-1].exists()]
    if not missing:
        return
    given.out.mkdir(parents=True, exist_ok=True)
    settings = {"SQUILLA_MODEL": given.model, "SQUILLA_REPLAY": "off", "PYTHONPATH": str(given.checkout.resolve())}
    with tempfile.TemporaryDirectory() as folder, Kernel(Path(folder), **settings) as kernel:
        write_files(Path(folder))
        for arm, run, task, path in missing:
            said = json.dumps(ask(kernel, arm, task, given.deadline))
            said = json.loads(said.replace(folder, ".").replace(sys.base_prefix, "…"))
            right = task.expected.is_met_by(said["answer"], said["value"], frame_in(kernel, folder))
            about = {"task": task.name, "kind": task.kind, "set_aside": task.set_aside, "model": given.model}
            transcript = about | {"arm": arm, "run": run, "expected": task.expected.as_json(), "right": right} | said
            partial = path.with_suffix(".part")
            partial.write_text(json.dumps(transcript, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
            partial.replace(path)
            print(f"{'right' if right else 'WRONG'}  {arm:<5}  {task.name}, run {run}: {said['seconds']} s", flush=True)


def print_scores(given):
    groups = {}
    for arm, run, task, path in attempts(given):
        name = f"Set aside, run {run}" if task.set_aside else "Used for tuning"
        groups.setdefault((name, arm), []).append(json.loads(path.read_text(encoding="utf-8")))
    rows = []
    for (name, arm), group in sorted(groups.items(), key=lambda item: (item[0][0].startswith("Set"), item[0])):
        right = [transcript for transcript in group if transcript["right"]]
        tokens = [f"{sum(t['tokens'][kind] for t in group):,}" for kind in ("input", "cached", "output")]
        times = [statistics.median(t[kind] for t in right) if right else "" for kind in ("seconds", "cpu_seconds")]
        rows.append([name, ARMS[arm], len(right), len(group) - len(right), *tokens, *times])
    print(f"\n{given.model}; the transcripts are in {given.out}. Times are the medians of the right answers.\n")
    head = ["Tasks", "Through", "Right", "Wrong", "Tokens in", "Of those, cached", "Tokens out"]
    table([*head, "Seconds", "CPU seconds"], rows)


if __name__ == "__main__":
    given = arguments()
    try:
        run_missing(given)
    except KeyboardInterrupt:
        sys.exit("Interrupted. Run this again to go on.")
    print_scores(given)
