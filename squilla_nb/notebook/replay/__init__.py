"""Running a recorded turn again: `plan.py` decides what runs, and `dependencies.py` what is stale."""
