"""A Parquet table as CSV, where line 1 has the columns' names."""

import functools
import re
from collections.abc import Iterator
from typing import IO, Any

from ....text import clip, plural
from .parts import FileDocument, Text, csv_line, needing, stream_of, whole

_BATCH = 512  # rows
_MAX_SCHEMA = 3_000  # characters


def open_parquet(file: IO[bytes]) -> FileDocument:
    with needing("pyarrow", "a Parquet table"):
        import pyarrow.parquet

    table = pyarrow.parquet.ParquetFile(file, buffer_size=1 << 20, pre_buffer=False)
    columns = clip(", ".join(f"{field.name} {field.type}" for field in table.schema_arrow), _MAX_SCHEMA)
    return whole(f"{plural(table.metadata.num_rows, 'row')}; columns: {columns}", functools.partial(_open, table))


def _open(table: Any, start: int) -> Text:
    """Open the table at the batch of rows that holds this line. Earlier groups of rows are not read at all."""
    groups, skipped = list(range(table.num_row_groups)), min(1, start - 1)
    while groups and skipped + (size := table.metadata.row_group(groups[0]).num_rows) < start:
        skipped += size
        del groups[0]
    batches = table.iter_batches(_BATCH, groups, use_threads=False) if groups else iter(())
    while (batch := next(batches, None)) is not None and skipped + len(batch) < start:
        skipped += len(batch)

    def lines(batch: Any) -> Iterator[str]:
        yield csv_line(table.schema_arrow.names) if start == 1 else ""
        while batch is not None:
            yield from map(csv_line, zip(*map(_as_texts, batch.columns), strict=True))
            batch = next(batches, None)

    return Text(stream_of(lines(batch)), skipped)


def _as_texts(column: Any) -> list[str]:
    import pyarrow

    kind, zone = column.type, ""
    if pyarrow.types.is_timestamp(kind) and kind.tz:  # in UTC, as Windows has no table of time zones
        column, zone = column.cast(pyarrow.timestamp(kind.unit)), "Z"
    if pyarrow.types.is_timestamp(kind) or pyarrow.types.is_time(kind):  # Python's own types have no nanoseconds
        return [re.sub(r"\.0+$", "", text) + zone if text else "" for text in column.cast("string").to_pylist()]
    values = (column.cast("string") if pyarrow.types.is_float32(kind) else column).to_pylist()
    return ["" if value is None else _as_text(value) for value in values]


def _as_text(value: object) -> str:
    return f"<{plural(len(value), 'byte')}>" if isinstance(value, bytes) else str(value)
