"""The `squilla` command. Each subcommand imports what it needs when it runs, so that the command starts quickly."""

import sys
from pathlib import Path

import click

FORMATS = ("html", "md", "qmd", "ipynb")
PROBLEMS = ("stale", "failed", "unanswered", "secret", "people")
_FOUND_PROBLEMS, _BAD_INPUT = 1, 2


class BadInput(click.ClickException):
    exit_code = _BAD_INPUT


def _say(line: str, *, err: bool = False) -> None:
    """Print a line. A notebook's words may hold characters that the terminal's encoding lacks."""
    encoding = (sys.stderr if err else sys.stdout).encoding or "utf-8"
    click.echo(line.encode(encoding, "backslashreplace").decode(encoding), err=err)


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="squilla-nb", message="%(package)s %(version)s")
def main() -> None:
    """Hand over notebooks that were made with %%agent, and connect them to other programs."""


@main.command()
@click.argument("notebooks", metavar="NOTEBOOK...", nargs=-1, required=True, type=Path)
@click.option("--ignore", multiple=True, type=click.Choice(PROBLEMS), help="Pass over this kind. It can be repeated.")
def check(notebooks: tuple[Path, ...], ignore: tuple[str, ...]) -> None:
    """Say what should not be shared or committed.

    It names, by cell: stale, failed and unanswered turns; secrets; and values that identify people. It prints no such
    value, and runs nothing. Unsourced numbers, and agent code that stands only in an output, are notes and fail
    nothing.

    To pass a cell that you have looked at, tag it squilla-allow-people or squilla-allow-secret.

    Exits with 1 if it found a problem, and with 2 if a file could not be read.
    """
    from .sharing.check import check
    from .sharing.notebook_file import read_notebook
    from .text import plural
    from .types.errors import UsageError

    problems = unread = 0
    for path in notebooks:
        try:
            findings = [finding for finding in check(read_notebook(path)) if finding.kind not in ignore]
        except UsageError as error:
            _say(f"Error: {error}", err=True)
            unread += 1
            continue
        problems += sum(finding.is_problem for finding in findings)
        for finding in findings:
            _say(finding.line(path))
    if checked := len(notebooks) - unread:
        _say(f"Checked {plural(checked, 'notebook')}: {plural(problems, 'problem') if problems else 'no problems'}.")
    sys.exit(_BAD_INPUT if unread else _FOUND_PROBLEMS if problems else 0)


@main.command()
@click.argument("notebook", type=Path)
@click.option("--to", type=click.Choice(FORMATS), help="The format. By default that of --output, or else html.")
@click.option("-o", "--output", metavar="FILE", help="Where to write; - is standard output. By default NAME-report.*")
@click.option("--code", is_flag=True, help="Include the code, yours and the agent's.")
@click.option("-f", "--force", is_flag=True, help="Replace the file if it exists.")
def report(notebook: Path, to: str | None, output: str | None, code: bool, force: bool) -> None:
    """Make a document for readers.

    It has your Markdown, each question and answer, the final tables and figures, and an account of how AI was used.
    It is one file, and holds no record and no undone turn. Nothing is run.

    For Word or PDF, use --to qmd, and give the result to Quarto or Pandoc.

    Exits with 1 if a turn is stale, failed or unanswered, or an output identifies people. Exits with 2 if a file
    could not be read or written.
    """
    from .sharing.notebook_file import read_notebook
    from .sharing.report.document import UnfitNotebook, document_of
    from .sharing.report.saving import destination, save
    from .types.errors import UsageError

    suffix = Path(output or "").suffix.lower().lstrip(".")
    if suffix and not to and suffix not in FORMATS:
        raise BadInput(f"A report can't be a .{suffix} file. Use --to qmd, and convert that with Quarto or Pandoc.")
    to = to or suffix or "html"
    try:
        saved = read_notebook(notebook)
        target = None if output == "-" else destination(notebook, output, to, force=force)
        document = document_of(saved, with_code=code)

        from .sharing.report.exporters import rendered

        text, warnings = rendered(document, to)
        data = text.encode("utf-8", "replace")
        if target:
            save(target, data)
    except UnfitNotebook as error:
        _say(str(error), err=True)
        sys.exit(_FOUND_PROBLEMS)
    except UsageError as error:
        raise BadInput(str(error)) from None
    for warning in warnings:
        _say(f"Warning: {warning}", err=True)
    if target:
        _say(f"Wrote {target}")
    else:
        click.echo(data, nl=False)


@main.command()
@click.argument("notebook", required=False, type=Path)
@click.option(
    "--wait",
    type=click.FloatRange(0.1, 3600),
    default=45,
    show_default=True,
    metavar="SECONDS",
    help="After this long, a call gives a handle. Keep it below the agent's timeout.",
)
def mcp(notebook: Path | None, wait: float) -> None:
    """Let a terminal agent use a notebook that runs "%squilla serve".

    This is an MCP server on standard input and output, which the agent starts. Without NOTEBOOK, it finds the one that
    is serving in the agent's folder.
    """
    from .serving.forwarding import Forwarder
    from .serving.stdio import StdioServer

    if sys.stdin.isatty():
        raise BadInput('Your agent starts this command. Run "%squilla serve" in a notebook to see how to register it.')
    protocol, sys.stdout = sys.stdout.buffer, sys.stderr  # nothing else may print there
    StdioServer(Forwarder(notebook, wait), protocol).serve(sys.stdin.buffer)


@main.command("install-vscode")
@click.option("--editor", metavar="COMMAND", help="By default code, code-insiders, codium or code-server.")
@click.option("-o", "--output", metavar="FILE", type=Path, help="Only write the .vsix file.")
def install_vscode(editor: str | None, output: Path | None) -> None:
    """Install our extension for VS Code.

    With it the agent sees unsaved cells and edits them, its code stands in its cell, and turns have Undo and Refresh.
    Run this on the kernel's machine, and again after an upgrade.
    """
    from . import vsix
    from .types.errors import UsageError

    if output and editor:
        raise BadInput("--output installs nothing. Give it or --editor, and not both.")
    if output and output.suffix != ".vsix":
        raise BadInput("VS Code takes only a name that ends in .vsix, such as squilla.vsix.")
    try:
        if output:
            vsix.write(output)
            _say(f'Wrote {output}. In VS Code, choose "Extensions: Install from VSIX".')
        else:
            _say(f'Installed with {vsix.install(editor)}. In an open window, choose "Developer: Reload Window".')
    except UsageError as error:
        raise BadInput(str(error)) from None
