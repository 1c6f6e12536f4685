"""The tests that can't apply on Windows or under Wine, each with its reason."""

import fnmatch

import pytest

from .system import WINDOWS

SKIPPED = {}


def pytest_collection_modifyitems(items):
    for item in items if WINDOWS else ():
        for pattern, reason in SKIPPED.items():
            if fnmatch.fnmatchcase(item.name, pattern):
                item.add_marker(pytest.mark.skip(reason=reason))
