"""Writes small documents for the tests and the benchmark."""

import io
import zipfile

import pypdf
import xlsxwriter
from PIL import Image
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject


def _names(**entries):
    return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})


def write_pdf(path, pages, **encryption):
    """Write a page for each text. None is a scanned page."""
    writer = pypdf.PdfWriter()
    font = _names(Type=NameObject("/Font"), Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for text in pages:
        if text is None:
            Image.new("RGB", (8, 8)).save(scan := io.BytesIO(), "PDF")
            writer.append(scan)
            continue
        page, content = writer.add_blank_page(600, 800), DecodedStreamObject()
        lines = "".join(f"({line}) Tj T* " for line in text.split("\n"))
        content.set_data(f"BT /F 9 Tf 12 TL 20 780 Td {lines}ET".encode())
        page[NameObject("/Resources")] = _names(Font=_names(F=font))
        page.replace_contents(content)
    if encryption:
        writer.encrypt(**encryption)
    writer.write(path)


def write_workbook(path, **sheets):
    """Write the sheets as Excel does, with all of their text in one shared table."""
    with xlsxwriter.Workbook(path, {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)


def rewrite(path, member, change):
    """Change one file within an Office document."""
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members[member] = change(members.get(member, b""))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
