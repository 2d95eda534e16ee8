"""Finding the table in a file's first rows: the separator, titles, the header and a row of units."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable
from functools import lru_cache
from itertools import islice
from statistics import median_high
from typing import NamedTuple

from entrofuse_models.spreadsheet import as_written
from entrofuse_models.tables.headers import parse_unit
from entrofuse_models.tables.numbers import NO_NUMBER
from entrofuse_models.tables.stamps import is_time_of_day, match_stamp

SAMPLE_ROWS = 300
MAX_COLUMNS = 5000

_NUMBER = re.compile(r"[+−-]?(?:\d+(?:[\s.,]\d{3})*(?:[.,]\d*)?|[.,]\d+)(?:e[+-]?\d+)?(?: ?(?:%|°[CF]))?", re.I)
_COMMENTED_HEADER = re.compile(r"^#+\s*(?:(?:columns?|fields)\s*:\s*)?(?!of )(?=\S)", re.I)


class Layout(NamedTuple):
    titles: list[str]
    names: list[str]  # "" where the header has none
    units: list[str | None]
    start: int  # how many rows come before the data


def split_lines(lines: Iterable[str], separator: str) -> "csv._reader":  # type: ignore[name-defined]
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str]) -> str:
    """The separator that yields the most numbers and dates; spaces only if no other divides the rows."""
    scores = {}
    for separator in "\t;,|":
        rows = [row for row in split_lines(lines, separator) if row][-50:]
        if 2 * sum(len(row) > 1 for row in rows) >= len(rows) > 0:
            scores[separator] = sum(is_value(cell.strip()) for row in rows for cell in row), sum(map(len, rows))
    if scores:
        return max(scores, key=lambda separator: scores[separator])
    last = next((line.strip() for line in reversed(lines) if line.strip()), "")
    return " " if not is_value(last) and any(map(is_value, last.split())) else ","


def find_layout(sample: list[list[str]], header_row: int | None) -> Layout:
    rows = [[cell.strip() for cell in row] for row in sample]
    if not any(map(any, rows)):
        raise ValueError("it is empty")
    if header_row is not None and not (0 < header_row <= len(rows) and any(rows[header_row - 1])):
        raise ValueError(f"--header-row {header_row} is not a filled row among the first {SAMPLE_ROWS}")
    last = list(islice((row for row in reversed(rows) if any(map(is_value, row))), 20))
    data = _first_data_row(rows, last)
    width = median_high(sum(map(bool, row)) for row in last or rows)
    head = _header_row(rows[:data], width) if header_row is None else header_row - 1
    names = [as_written(" ".join(name.split())) for name in _names(rows[head])]
    start = head + 1
    units: list[str] = []
    while start < data and not any(map(is_value, rows[start])):
        if not units and _is_units(rows[start]):
            units = rows[start]
        start += 1
    if len(names) > MAX_COLUMNS:
        raise ValueError(f"it has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}")
    titles = [" ".join(filter(None, row)) for row in rows[:head] + rows[head + 1 : start] if any(row)]
    units = (units + [""] * len(names))[: len(names)]
    return Layout(titles, names, [unit.strip("()[]") if _is_text(unit) else None for unit in units], start)


@lru_cache(maxsize=4096)
def is_value(cell: str) -> bool:
    """Whether a cell is a number, a date or a time."""
    return bool(_NUMBER.fullmatch(cell) or match_stamp(cell) or is_time_of_day(cell))


def _is_text(cell: str) -> bool:
    return cell.lower() not in NO_NUMBER and not is_value(cell)


def _is_units(row: list[str]) -> bool:
    cells = [cell.strip("()[]") for cell in row if _is_text(cell)]
    return (
        2 * sum(parse_unit(cell) is not None and (len(cell) > 1 or cell in "%CF") for cell in cells) >= len(cells) > 0
    )


def _first_data_row(rows: list[list[str]], last: list[list[str]]) -> int:
    """The first row that has times and numbers where the last rows have them."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    if not last:
        return filled[0] + 1
    values = Counter(column for row in last for column, cell in enumerate(row) if is_value(cell))
    columns = {column for column, count in values.items() if 2 * count >= len(last)} or set(values)
    stamps = Counter(column for row in last for column, cell in enumerate(row) if match_stamp(cell))
    dated = {column for column, count in stamps.items() if 2 * count > len(last)}

    def count(test: Callable[[str], object], at: int, among: set[int] = columns) -> int:
        return sum(bool(test(cell)) for column, cell in enumerate(rows[at]) if column in among)

    header = next((at for at in filled[:30] if count(_is_text, at) == len(columns) and _width(rows[at]) > 1), -1)
    for at in filled:
        # Above the header, "Latitude,12.9" can pass for data.
        if at > header and count(is_value, at) > count(_is_text, at) and (not dated or count(match_stamp, at, dated)):
            return at
    return len(rows)


def _header_row(above: list[list[str]], width: int) -> int:
    """The last row above the data that names all `width` columns, else the fullest; never a row of units."""
    filled = [at for at, row in enumerate(above) if any(row)]
    if not filled:
        raise ValueError("it has no header row. Add one that names the columns, or give --header-row 1 if it is there")
    units = next((at for at in filled[1:] if _is_units(above[at]) and at in filled[-2:]), len(above))
    candidates = [at for at in filled if at < units]
    worded = [at for at in candidates if not any(map(is_value, above[at]))]
    best = max(worded or candidates, key=lambda at: (min(_width(above[at]), width), at))
    nearest = candidates[-1]  # a header may name some columns by numbers, such as particle sizes
    return nearest if min(_width(above[nearest]), width) > _width(above[best]) + 1 else best


def _names(row: list[str]) -> list[str]:
    """A header may be written as a comment, and then with a separator of its own."""
    if not row[0].startswith("#"):
        return row
    own = re.split("[,;]", " ".join(row))
    if len(own) > 1 and len(own) >= sum(map(bool, row)) - 2:  # split at spaces, "#" and "Columns:" are two cells
        row = own
    return [_COMMENTED_HEADER.sub("", row[0]), *row[1:]]


def _width(row: list[str]) -> int:
    return len(set(_names(row)) - {""})
