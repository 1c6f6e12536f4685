"""Reports what masking misses, what it wrongly masks, and whether its time is linear.

    python -m benchmarks.masking

detect-secrets is measured too if it is installed.
"""

import importlib.util
import re
import time

from squilla_nb.features.masking import Masker

from ..report import table
from . import credentials, harmless

SETS = [
    (credentials.TUNED + credentials.KNOWN_ERRORS, harmless.TUNED + harmless.KNOWN_ERRORS),
    (credentials.HELD_OUT, harmless.HELD_OUT),
]
# Texts that make a careless pattern slow, when they are repeated.
AWKWARD = ["password=", "key=a", 'pwd="', "://a:", "://a:b@", "sk-", "eyJ-", "mysql ", "a,key,", "curl ", "password "]
AWKWARD += ["-----BEGIN PRIVATE" + " KEY-----", "\npassword: a", "<secret", "cookie:", "pass"]


def parts(marked):
    """Return a text without its marks, and the credential in it."""
    return re.sub("[«»]", "", marked), re.search("«(.*)»", marked)[1]


def is_missed(mask, marked):
    """Whether the credential, or its end, is left."""
    text, secret = parts(marked)
    after = text.partition(secret)[2]
    masked = mask(text)
    return secret in masked or secret[-4:] + after[:2] in masked


def detect_secrets():
    """Return a mask that hides each whole text in which its default rules find something, which is generous to it."""
    import tempfile

    from detect_secrets import SecretsCollection
    from detect_secrets.settings import default_settings

    def mask(text):
        with tempfile.NamedTemporaryFile("w", suffix=".txt") as file, default_settings() as settings:
            settings.disable_filters("detect_secrets.filters.common.is_ignored_due_to_verification_policies")
            file.write(text)
            file.flush()
            found = SecretsCollection()
            found.scan_file(file.name)
        return "" if any(found) else text

    return mask


def seconds(text):
    began = time.process_time()
    Masker()(text)
    return time.process_time() - began


def main():
    masks = {"squilla_nb": Masker(), "squilla_nb 0.2.0": Masker().formerly}
    if importlib.util.find_spec("detect_secrets"):
        masks["detect-secrets"] = detect_secrets()
    rows, errors = [], []
    for name, mask in masks.items():
        rows.append([name])
        for secret, plain in SETS:
            missed = [text for text in secret if is_missed(mask, text)]
            changed = [text for text in plain if mask(text) != text]
            rows[-1] += [f"{len(missed)} of {len(secret)}", f"{len(changed)} of {len(plain)}"]
            if name == "squilla_nb":
                errors += [f"Missed: {text!r:.150}" for text in missed]
                errors += [f"Wrongly masked: {mask(text)!r:.150}" for text in changed]
    table(["Rules", "Tuned: missed", "wrongly masked", "Held out: missed", "wrongly masked"], rows)
    print(*errors, sep="\n", end="\n\n")

    times = [[repr(unit), *(seconds(unit * (size // len(unit))) for size in (25_000, 100_000))] for unit in AWKWARD]
    times = [[unit, long, long / short] for unit, short, long in times]
    table(["Repeated text", "Seconds for 100 kB", "Ratio to 25 kB (linear is 4)"], times)


if __name__ == "__main__":
    main()
