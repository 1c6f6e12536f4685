"""The page's end of a live view, without a browser: it applies the kernel's patches, and finds the controls."""

import html
import json
import re

SLOT = "<!--slot-->"


class LiveScene:
    def __init__(self):
        self.strings, self.number = {}, 0

    def receive(self, patch):
        if not patch["whole"] and patch["number"] != self.number + 1:
            return
        self.number = patch["number"]
        kept = {} if patch["whole"] else self.strings
        self.strings = {key: text for key, text in kept.items() if key not in patch["gone"]}
        for key, (start, end, middle) in patch["edits"].items():
            old = self.strings.get(key, "").encode("utf-16-le")
            new = old[: 2 * start] + middle.encode("utf-16-le") + old[len(old) - 2 * end :]
            self.strings[key] = new.decode("utf-16-le")

    def html(self, parent=""):
        children = self.strings.get(f"{parent}/", "").split()
        return "".join(self.strings[key].replace(SLOT, self.html(key)) for key in children)

    def says(self, label):
        """Return the message of the first button with this text, or of the box with this placeholder."""
        buttons = re.findall(r'<button[^>]* data-says="([^"]*)"[^>]*>(?:<span.*?</span>)?(.*?)</button>', self.html())
        boxes = re.findall(r'<input[^>]* placeholder="([^"]*)"[^>]* data-says="([^"]*)"', self.html())
        found = [*((text, says) for says, text in buttons), *boxes]
        return next((json.loads(html.unescape(says)) for text, says in found if html.unescape(text) == label), None)
