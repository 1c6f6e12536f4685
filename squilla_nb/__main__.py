"""Runs the `squilla` command as `python -m squilla_nb`, where scripts are not on the PATH."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="squilla")
