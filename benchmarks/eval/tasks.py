"""All the tasks: those for tuning, and then those that are set aside."""

import dataclasses
import functools

from . import set_aside, tuning


@functools.cache
def tasks():
    return [*tuning.tasks(), *(dataclasses.replace(task, set_aside=True) for task in set_aside.tasks())]
