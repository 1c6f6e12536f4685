"""The turns of a notebook, and what became of them: undone, kept or run again."""
