"""A PDF's text, by page."""

import functools
import logging
import unicodedata
from typing import IO, Any

from .parts import DocumentPart, FileDocument, Text, Unreadable, encrypted, stream_of

_LIGATURES = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)}


def open_pdf(file: IO[bytes]) -> FileDocument:
    import pypdf

    logging.getLogger("pypdf").setLevel(logging.CRITICAL)  # this runs in a process of its own
    try:
        reader = pypdf.PdfReader(file)
        if reader.is_encrypted and not reader.decrypt(""):  # one that only forbids printing opens with no password
            raise encrypted()
        count = len(reader.pages)
    except pypdf.errors.DependencyError:
        raise _needs_cryptography() from None
    numbers = range(1, count + 1)
    pages = [DocumentPart(str(n), f"page {n} of {count}", functools.partial(_page, reader, n - 1)) for n in numbers]
    return FileDocument(pages, "page")


def _page(reader: Any, index: int, _: int) -> Text:
    import pypdf

    page = reader.pages[index]
    try:
        text = page.extract_text().strip()
    except pypdf.errors.DependencyError:
        raise _needs_cryptography() from None
    except pypdf.errors.LimitReachedError:
        raise Unreadable("expands past pypdf's limit for one page.") from None
    if text:
        return Text(stream_of([text.translate(_LIGATURES), "\n"]))
    if len(page.images):
        raise Unreadable("has only pictures, as a scan does. Its text needs OCR, such as ocrmypdf.")
    raise Unreadable("has no text. It is blank, only drawn, or damaged.")


def _needs_cryptography() -> Unreadable:
    return Unreadable('is encrypted, which needs the package cryptography. Run "%pip install cryptography".')
