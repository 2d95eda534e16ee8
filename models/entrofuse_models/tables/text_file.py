"""A text file as blocks of text cells. A block's columns are the row's number and "0", "1", ..."""

import codecs
import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import polars as pl

from entrofuse_models.tables.layout import SAMPLE_ROWS, find_layout, find_separator, split_lines
from entrofuse_models.tables.options import ReadOptions

Progress = Callable[[float], None]  # takes the share done, from 0 to 1

ROW = "row"
KEPT_EMPTY = ""  # every cell of an empty row that is to be kept; other empty rows have nulls
BLOCK_CHARACTERS = 4 << 20
MAX_LINE = 1 << 20


class TextFile:
    def __init__(self, path: Path, options: ReadOptions) -> None:
        if path.exists() and not path.is_file():
            raise ValueError("it is not a plain file; save the data to one first")
        self._path, self._encoding, self._keep_empty_rows = path, options.encoding, options.keep_empty_rows
        with self._open() as stream:
            lines = list(islice(_lines(stream), SAMPLE_ROWS))
            if any("\0" in line.strip("\0\n") for line in lines[:1]):
                raise UnicodeError
            self.separator = find_separator(lines)
            self.layout = find_layout(list(split_lines(lines, self.separator)), options.header_row)
        mark = re.escape(self.separator)
        self._well_quoted = re.compile(rf'(?:[^"]*+(?<![^{mark}\n])"[^"]*+(?:""[^"]*+)*+"(?![^{mark}\n]))*+[^"]*+')
        # One spare column shows rows that have more cells than the header.
        self._schema = {str(at): pl.String for at in range(len(self.layout.names) + 1)}

    def blocks(self, progress: Progress | None = None) -> Iterator[pl.DataFrame]:
        size, row = self._path.stat().st_size, self.layout.start + 1
        with self._open() as stream:
            for _ in islice(split_lines(_lines(stream), self.separator), self.layout.start):
                pass
            while text := stream.read(BLOCK_CHARACTERS):
                text += next(_lines(stream), "")
                block = self._read_regular(text)
                if block is None or (self._keep_empty_rows and _has_empty_row(block)):
                    block = self._read_irregular(text, stream, row)
                yield block.with_row_index(ROW, row)
                row += block.height
                if progress:
                    progress(stream.buffer.tell() / size)

    def _read_regular(self, text: str) -> pl.DataFrame | None:
        """polars is quick, but knows no runs of spaces, overlong rows, or quotes in the middle of a cell."""
        if self.separator == " " or ('"' in text and not self._well_quoted.fullmatch(text)):
            return None
        data = f"{self.separator.join(self._schema)}\n{text}".encode()
        try:
            return pl.read_csv(data, separator=self.separator, infer_schema=False, truncate_ragged_lines=False)
        except pl.exceptions.PolarsError:
            return None

    def _read_irregular(self, text: str, rest: TextIO, first_row: int) -> pl.DataFrame:
        lines, width = io.StringIO(text).readlines(), len(self._schema)
        rows: list[list[str | None]] = []
        reader = split_lines(chain(lines, _lines(rest)), self.separator)
        while reader.line_num < len(lines):
            before = reader.line_num
            cells = next(reader)
            swallowed = (line for cell in cells for line in cell.split("\n")[1:])
            if reader.line_num > before + 1 and any(line.count(self.separator) >= width - 2 for line in swallowed):
                raise ValueError(f"row {first_row + len(rows)} opens a quote that it does not close; mend that row")
            cells[width - 1 :] = [cell for cell in cells[width - 1 :] if cell.strip()][:1]
            if self._keep_empty_rows and cells and not any(cells):  # unlike polars, this tells ",," from a blank line
                rows.append([KEPT_EMPTY] * width)
            else:
                rows.append([cell or None for cell in cells] + [None] * (width - len(cells)))
        return pl.DataFrame(rows, schema=self._schema, orient="row")

    @contextmanager
    def _open(self) -> Iterator[TextIO]:
        try:
            is_utf8 = codecs.lookup(self._encoding).name == "utf-8"
            stream = self._path.open(encoding="utf-8-sig" if is_utf8 else self._encoding)
        except LookupError:
            raise ValueError(f"--encoding {self._encoding} is unknown; try utf-8, cp1252 or utf-16") from None
        try:
            with stream:
                yield stream
        except UnicodeError:
            raise ValueError(
                f"it is not {self._encoding} text. Name its encoding, such as --encoding cp1252 (Excel's CSV) or "
                "--encoding utf-16 (Excel's Unicode text); unpack it first if it is compressed"
            ) from None
        except csv.Error as error:
            raise ValueError(f"it is not a table ({error}); look for a quote that is never closed") from None


def _has_empty_row(block: pl.DataFrame) -> bool:
    return bool(block.select(pl.all_horizontal(pl.all().fill_null("") == "").any()).item())


def _lines(stream: TextIO) -> Iterator[str]:
    while line := stream.readline(MAX_LINE):
        if len(line) == MAX_LINE:
            raise ValueError(f"it has a line of over {MAX_LINE:,} characters, so it is not a table")
        yield line
