"""A file's data rows, block by block, with their times and with what the first block shows about their shape."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from itertools import chain
from operator import and_
from pathlib import Path

import polars as pl

from entrofuse_models.tables.clock import Clock
from entrofuse_models.tables.headers import find_name
from entrofuse_models.tables.layout import MAX_COLUMNS
from entrofuse_models.tables.notes import Tally, counted, listed, quoted
from entrofuse_models.tables.numbers import NumberReader, decimal_mark, to_text
from entrofuse_models.tables.options import ReadOptions
from entrofuse_models.tables.parquet_file import PARQUET, ParquetFile
from entrofuse_models.tables.rows import data_rows
from entrofuse_models.tables.shape import TIME, find_long_form, find_stations
from entrofuse_models.tables.text_file import ROW, Progress, TextFile
from entrofuse_models.tables.time_columns import NoTimesError, find_time_columns
from entrofuse_models.tables.workbook import SUFFIXES, Workbook

Parameter = tuple[str | None, str | None]  # in long form: what was measured, and its unit

_TIMELESS_SHARE = 0.01
_TIMELESS_ANYWAY = 2


@contextmanager
def about(path: Path, notes: list[str]) -> Iterator[None]:
    """Name the file in errors and notes, since a command may read many."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    notes[:] = [f"{path.name}: {note}" for note in dict.fromkeys(notes)]


def _open(path: Path, options: ReadOptions) -> ParquetFile | Workbook | TextFile:
    if path.suffix.lower() == PARQUET:
        return ParquetFile(path, options)
    return Workbook(path, options) if path.suffix.lower() in SUFFIXES else TextFile(path, options)


class Reader:
    def __init__(self, path: Path, options: ReadOptions, notes: list[str], progress: Progress | None = None) -> None:
        self.options, self.notes = options, notes
        self._source = _open(path, options)
        self._layout = layout = self._source.layout
        self._blocks = self._source.blocks(progress)
        first = next(self._blocks, None)
        if first is None or first.is_empty():
            raise ValueError("it has a header but no rows")
        if layout.is_doubtful and not options.header_row:
            notes.append(f"its first {layout.start} rows are taken for titles and header; --header-row says otherwise")
        self.names = _column_names(layout.names, first)
        self.units = {key: layout.units[int(key)] for key in self.names}
        self._not_data, self._timeless, self._flagged = Tally(), Tally(), Tally()
        self._rows = 0
        self._where = self._conditions()
        self.clock: Clock | None = None
        self.no_times = ""  # why there is no clock
        try:
            columns = find_time_columns(self.names, layout.titles, first, options)
            self.clock = Clock(columns, layout.titles, first, self._source.blocks(), options, notes)
        except NoTimesError as reason:
            self.no_times = str(reason)
            if reason.is_notable:
                notes.append(f"it is read without times: {reason}")
        self.time_keys = self.clock.columns.keys if self.clock else set()
        untimed = {key: name for key, name in self.names.items() if key not in self.time_keys}
        self._first = self._tidy(first)
        self.long_form = find_long_form(untimed, first) if self.clock else None
        self.stations = find_stations(untimed, self._first, self.long_form, options.station_column)
        self.station_keys = [f"station {key}" for key in self.stations]  # the same cells, each spelled one way
        marks = {decimal_mark(first[key].head(2000)) for key in untimed} - {None}
        self._mark = marks.pop() if len(marks) == 1 else "comma" if self._source.separator == ";" else None
        self._parameters: set[Parameter] = set()
        self._spellings: dict[str, dict[str, str]] = {}

    def blocks(self) -> Iterator[pl.DataFrame]:
        """The data rows; a column `TIME` is null where it could not be read. To be gone through once."""
        for block in chain([self._first], map(self._tidy, self._blocks)):
            if block.height:
                yield block.with_columns(
                    self._as_first_spelled(block[key]).alias(tidy)
                    for key, tidy in zip(self.stations, self.station_keys, strict=True)
                )
        self._finish()

    def numbers(self, name: str, unit: str | None) -> NumberReader:
        return NumberReader(name, unit, self._mark, self.options)

    def by_parameter(self, block: pl.DataFrame) -> dict[Parameter, pl.DataFrame]:
        """A block in long form, divided by what was measured."""
        assert self.long_form
        form = self.long_form
        unit = self._as_first_spelled(block[form.unit]) if form.unit else pl.lit(None, pl.String)
        block = block.with_columns(parameter=self._as_first_spelled(block[form.parameter]), unit=unit)
        if form.flag:
            flagged = block.filter(
                ~pl.col(form.flag).str.contains(r"(?i)^\s*(0|1|ok|v|valid|verified|good|false|)\s*$")
            )
            self._flagged.add(flagged[ROW], flagged[form.flag])
        self._parameters.update(block.select("parameter", "unit").unique().rows())
        if len(self._parameters) > MAX_COLUMNS:
            raise ValueError(f"{quoted(self.names[form.parameter])} names over {MAX_COLUMNS:,} quantities, the limit")
        return {(key[0], key[1]): rows for key, rows in block.partition_by("parameter", "unit", as_dict=True).items()}

    def parameter_name(self, parameter: Parameter) -> str:
        """Valid once all blocks are read: the unit is part of the name where one quantity comes in several."""
        name, unit = parameter
        has_twin = any(other == name and its_unit != unit for other, its_unit in self._parameters)
        return f"{name or 'unnamed'} ({unit})" if has_twin and unit else name or "unnamed"

    def station_values(self) -> dict[str, list[str]]:
        """What each station column holds, once all blocks are read."""
        return {self.names[key]: list(self._spellings[key].values()) for key in self.stations}

    def _as_first_spelled(self, cells: pl.Series) -> pl.Series:
        """Make "Delhi" and "DELHI " one station."""
        distinct = cells.unique(maintain_order=True)
        known = self._spellings.setdefault(cells.name, {})
        texts = to_text(distinct).fill_null("")
        spelled = pl.Series([known.setdefault(text.casefold(), text) or None for text in texts], dtype=pl.String)
        return cells if spelled.equals(distinct) else cells.replace(distinct, spelled)

    def _conditions(self) -> list[pl.Expr]:
        conditions = []
        for wanted, value in self.options.where.items():
            if found := find_name(wanted, list(self.names.values())):
                cells = pl.col(list(self.names)[found[0]]).fill_null("")
                conditions.append(cells.str.strip_chars().str.to_lowercase() == value.strip().lower())
            else:  # no error, since one command line serves several files
                self.notes.append(f"--where does not apply: there is no column {quoted(wanted)}")
        return conditions

    def _tidy(self, block: pl.DataFrame) -> pl.DataFrame:
        if self._where:
            block = block.filter(reduce(and_, self._where))
        if self.clock:
            block = block.with_columns(self.clock.read(block).alias(TIME))
        block, others = data_rows(block, {key: self._layout.names[int(key)] for key in self.names})
        self._not_data.add(*others)
        if self.clock and block[TIME].null_count():
            timeless = block.filter(pl.col(TIME).is_null())
            self._timeless.add(timeless[ROW], self.clock.text(timeless))
        self._rows += block.height
        return block

    def _finish(self) -> None:
        if not self._rows:
            chosen = [f"{name}={value}" for name, value in self.options.where.items()]
            raise ValueError(f"no row has {listed(chosen)}" if self._where else "it has a header but no rows of data")
        if self._not_data.count:
            self.notes.append(f"left out {counted(self._not_data.count, 'row')} with no data ({self._not_data.first})")
        if self.clock and self._timeless.count:
            problem = f"no time can be read in {counted(self._timeless.count, 'row')} ({self._timeless.first})"
            if self._timeless.count > max(min(_TIMELESS_ANYWAY, self._rows - 1), _TIMELESS_SHARE * self._rows):
                raise ValueError(
                    f"{problem}. Mend {listed(self.clock.columns.names)}, or see --time-column and --date-order"
                )
            self.notes.append(f"{problem}; such rows fall in no window")
        if self.long_form and self.long_form.flag and self._flagged.count:
            name = self.names[self.long_form.flag]
            self.notes.append(
                f"{quoted(name)} flags {counted(self._flagged.count, 'row')} ({self._flagged.first}). They are kept; "
                f"--where {quoted(f'{name}=VALUE')} reads only the rows with a good flag"
            )


def _column_names(header: list[str], first: pl.DataFrame) -> dict[str, str]:
    """A distinct name for each column, but for those that have neither heading nor cells."""
    names: dict[str, str] = {}
    taken: set[str] = set()
    for at, heading in enumerate(header):
        if heading or (first[str(at)].str.strip_chars() != "").any():
            name = stem = re.sub(r"^Unnamed: \d+$", "", heading) or f"column {at + 1}"
            number = 1
            while name in taken:
                number += 1
                name = f"{stem} {number}"
            names[str(at)] = name
            taken.add(name)
    return names
