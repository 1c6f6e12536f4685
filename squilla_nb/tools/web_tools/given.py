"""Remembers which addresses and queries were given to the model. One that it made up may carry the user's data."""

import itertools
import re
import threading
from collections import OrderedDict
from collections.abc import Iterator

MAX_TEXTS = 1_000  # the latest prompts
MAX_LINKS = 50_000  # the latest links of fetched pages
_LINKS_PER_PAGE = 5_000
_LONGEST_PHRASE = 2_000  # characters
_CHARACTER = r"""[^\s<>"`\[\]，。；、）」]"""
_LINK = re.compile(rf"https?://{_CHARACTER}{{1,2000}}")
_WORD = re.compile(rf"{_CHARACTER}+")
_VALUE = re.compile(r"<value>\n.*?(?:\n</value>|\Z)", re.DOTALL)  # a variable's content, which is data


class Given:
    """What the user wrote, what they approved, and the links of fetched pages. Any thread may use it."""

    def __init__(self) -> None:
        self._texts: OrderedDict[str, None] = OrderedDict()
        self._links: OrderedDict[str, None] = OrderedDict()
        self._lock = threading.Lock()

    def add_text(self, text: str) -> None:
        self._keep(self._texts, [text], MAX_TEXTS)

    def add_address(self, url: str) -> None:
        self._keep(self._links, [_comparable(url)], MAX_LINKS)

    def add_links_in(self, page: str) -> None:
        links = itertools.islice(_LINK.finditer(page), _LINKS_PER_PAGE)
        self._keep(self._links, [reading for link in links for reading in _readings(link[0])], MAX_LINKS)

    def has_address(self, url: str) -> bool:
        """Return whether this very address was given. One that only starts like it was not."""
        wanted = _comparable(url)
        if wanted in self._links:
            return True
        texts = (text for text in self._latest_texts() if wanted in text)
        words = (word for text in texts for word in [*_LINK.findall(text), *_WORD.findall(text)])
        return any(wanted in _readings(word) for word in words)

    def has_phrase(self, phrase: str) -> bool:
        """Return whether these words stand together in a given text, whatever their case and spacing."""
        if len(phrase) > _LONGEST_PHRASE:
            return False
        words = r"\s+".join(map(re.escape, phrase.split()))
        pattern = re.compile(rf"(?<![A-Za-z0-9]){words}(?![A-Za-z0-9])", re.IGNORECASE)
        return any(pattern.search(_VALUE.sub("", text)) for text in self._latest_texts())

    def _latest_texts(self) -> list[str]:
        with self._lock:
            return list(reversed(self._texts))

    def _keep(self, kept: OrderedDict[str, None], new: list[str], limit: int) -> None:
        with self._lock:
            for item in new:
                kept[item] = None
                kept.move_to_end(item)
            while len(kept) > limit:
                kept.popitem(last=False)


def _comparable(url: str) -> str:
    """Return an address without its scheme, its last slash, and its fragment, which is never sent."""
    return re.sub(r"^https?://", "", url.strip()).partition("#")[0].removesuffix("/")


def _readings(word: str) -> Iterator[str]:
    """Yield the addresses that a word of prose may mean, as punctuation around one may or may not belong to it."""
    word = word.lstrip("('*")
    bare = word.rstrip(".,;:!?'*")
    yield from map(_comparable, {word, bare, bare.removesuffix(")"), word.partition(")")[0]})
