"""Hashes an output with few allowances. Errors are known by this, as are all results in formats 1 and 2.

It must never change, or stored digests would not match.
"""

import os
import re

from ..types.messages import NO_OUTPUT
from .record import digest

_TIME = r"\d[\d.]*\s?(?:[nuµμm]?s|secs?|seconds?|min|minutes?)\b"
_VARYING = re.compile(
    r"\b0x[0-9a-fA-F]{6,}\b"
    r"|^(?:CPU times|Wall time):.*|^.*per loop \(mean.*"
    r"|\[\d+:[\d:]+(?:<[\d:?]+)?, *[\d.?]+ ?\w+/\w+\]"
    rf"|\b(?:took|elapsed|elapsed time|time elapsed|time taken|runtime|run time)\W{{1,3}}(?:{_TIME}|\d+\.\d+)"
    rf"|\b(?:done|finished|completed|ran|passed|failed|loaded|trained|fitted|built)\b[^\n]{{0,40}}? in {_TIME}",
    re.MULTILINE | re.IGNORECASE,
)
# Warnings are ignored: Python shows each only once per kernel, and with a machine-specific path.
WARNINGS = re.compile(
    r"^(?:\S.*:\d+: \w*Warning: .*(?:\n  .*)?|Matplotlib is building the font cache.*)\n?", re.MULTILINE
)


def steady(text: str) -> str:
    folder = os.getcwd()
    text = WARNINGS.sub("", text.replace(folder, ".") if len(folder) > 3 else text)
    return _VARYING.sub("_", text).strip()


def result_digest(status: str, text: str) -> str:
    """Hash a call's result. Only an error's first line counts, as libraries' line numbers differ between machines."""
    return digest(status, steady(text if status == "ok" else text.partition("\n")[0]) or NO_OUTPUT)
