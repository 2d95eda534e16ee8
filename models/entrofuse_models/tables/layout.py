"""Finding the table in a file's first rows: the separator, titles, the header and a row of units."""

import csv
import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

from entrofuse_models.files import unguard_text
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
    data = _first_data_row(rows)
    head = _header_row(rows[:data]) if header_row is None else header_row - 1
    names = [unguard_text(" ".join(name.split())) for name in _names(rows[head])]
    start, units = head + 1, []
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
    return 2 * sum(len(cell) > 1 and parse_unit(cell) is not None or cell in "%CF" for cell in cells) >= len(cells) > 0


def _first_data_row(rows: list[list[str]]) -> int:
    """The first row that has values where the last rows have them, and no header just below it."""
    filled = [at for at, row in enumerate(rows) if any(row)]
    last = [rows[at] for at in filled if any(map(is_value, rows[at]))][-20:]
    if not last:
        return filled[0] + 1
    values = Counter(column for row in last for column, cell in enumerate(row) if is_value(cell))
    columns = {column for column, count in values.items() if 2 * count >= len(last)} or set(values)
    wordy = {at: sum(_is_text(cell) for column, cell in enumerate(rows[at]) if column in columns) for at in filled}
    header_seen = False
    for place, at in enumerate(filled):
        is_data = wordy[at] < sum(is_value(cell) for column, cell in enumerate(rows[at]) if column in columns)
        # Above the header, "Latitude,12.9" can pass for data.
        header_below = not header_seen and any(wordy[below] == len(columns) for below in filled[place + 1 : place + 30])
        if is_data and not header_below:
            return at
        header_seen |= wordy[at] == len(columns) and len(rows[at]) > max(columns) and sum(map(bool, rows[at])) > 1
    return len(rows)


def _header_row(above: list[list[str]]) -> int:
    """The fullest row above the data; of equals the last, unless it holds units or lies just below them."""
    filled = [at for at, row in enumerate(above) if any(row)]
    if not filled:
        raise ValueError("it has no header row. Add one that names the columns, or give --header-row 1 if it is there")
    units = next((at for at in filled[1:] if _is_units(above[at]) and at in filled[-2:]), len(above))
    candidates = [at for at in filled if at < units]
    worded = [at for at in candidates if not any(map(is_value, above[at]))]
    best = max(worded or candidates, key=lambda at: (_width(above[at]), at))
    nearest = candidates[-1]  # a header may name some columns by numbers, such as particle sizes
    return nearest if _width(above[nearest]) > _width(above[best]) + 1 else best


def _names(row: list[str]) -> list[str]:
    """A header may be written as a comment, and then with a separator of its own."""
    if not row[0].startswith("#"):
        return row
    own = re.split("[,;]", " ".join(row))
    if len(own) > 1 and len(own) >= sum(map(bool, row)) - 2:  # split at spaces, "#" and "Columns:" are two cells
        row = own
    return [_COMMENTED_HEADER.sub("", row[0]), *row[1:]]


def _width(row: list[str]) -> int:
    return sum(map(bool, _names(row)))
