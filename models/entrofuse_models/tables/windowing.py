"""A file of any length and order, cut into windows in bounded memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from entrofuse_models.tables.binding import Measure, bind
from entrofuse_models.tables.notes import counted, listed
from entrofuse_models.tables.numbers import NumberReader
from entrofuse_models.tables.options import ReadOptions
from entrofuse_models.tables.reader import Parameter, Reader, about
from entrofuse_models.tables.shape import TIME
from entrofuse_models.tables.spool import Spool
from entrofuse_models.tables.table import DEFAULTS, refuse_several_stations
from entrofuse_models.tables.text_file import ROW, Progress
from entrofuse_models.tables.writing import write_frames
from entrofuse_models.windows import STATISTICS, summarise, window_start

MAX_STATIONS = 100_000
_SPOOL_IN_MEMORY = 16 << 20
_READING_SHARE = 0.4  # of the whole time, for the progress bar


@dataclass(frozen=True, eq=False)
class Windows:
    time: NDArray[np.float64]  # the starts of those that hold a row
    names: list[str]
    channels: list[str]
    units: list[str | None]
    stats: NDArray[np.float64]  # [windows, columns, STATISTICS]
    notes: list[str]


class _Cut(NamedTuple):
    time: NDArray[np.float64]
    station: NDArray[np.int64]
    columns: list[int]
    stats: NDArray[np.float64]


def read_windows(
    path: Path, seconds: float, options: ReadOptions = DEFAULTS, progress: Progress | None = None
) -> Windows:
    """One station's windows. Memory goes to the result, not to the rows."""
    with _spooled(path, seconds, options, progress) as file:
        refuse_several_stations(file.reader.station_values())
        times, stats = [], []
        for cuts in file.cuts():
            times.append(np.unique(np.concatenate([cut.time for cut in cuts])))
            stats.append(np.full((len(times[-1]), len(file.names), len(STATISTICS)), np.nan))
            stats[-1][:, :, 0] = 0
            for cut in cuts:
                stats[-1][np.searchsorted(times[-1], cut.time)[:, None], cut.columns] = cut.stats
        channels, units = [b.channel for b in file.bindings], [b.unit for b in file.bindings]
        return Windows(np.concatenate(times), file.names, channels, units, np.concatenate(stats), file.notes)


def summarize(
    path: Path, seconds: float, out: Path, options: ReadOptions = DEFAULTS, progress: Progress | None = None
) -> list[str]:
    """Write a CSV row for each window, station and column that has samples; return the notes."""
    with _spooled(path, seconds, options, progress) as file:
        labels = {"channel": pl.Series(file.names)}
        if any(binding.converts for binding in file.bindings):
            labels["unit"] = pl.Series([binding.unit for binding in file.bindings], dtype=pl.String)
        places = file.reader.station_values()
        varying = [at for at, values in enumerate(places.values()) if len(values) > 1]
        stations = pl.Series([" / ".join(station[at] or "" for at in varying) for station in file.stations])
        if varying:
            names = listed([list(places)[at] for at in varying])
            file.notes.append(
                f"it holds {len(stations):,} stations (by {names}), kept apart in the column 'station'; "
                "--where chooses one, and --station-column none pools them"
            )

        def frame(cuts: list[_Cut]) -> pl.DataFrame:
            rows = pl.concat(map(_long, cuts)).sort("time", "place", "column")
            rows = rows.with_columns(**{name: cells.gather(rows["column"]) for name, cells in labels.items()})
            rows = rows.with_columns(station=stations.gather(rows["place"])) if varying else rows
            extras = [name for name in ("station", "unit") if name in rows.columns]
            return rows.select("time", "channel", *STATISTICS, *extras)

        write_frames(out, map(frame, file.cuts()))
        return file.notes


def _long(cut: _Cut) -> pl.DataFrame:
    window, column = np.nonzero(cut.stats[:, :, 0])
    statistics = dict(zip(STATISTICS, cut.stats[window, column].T, strict=True))
    index = {"time": cut.time[window], "place": cut.station[window], "column": np.array(cut.columns)[column]}
    return pl.DataFrame(index | statistics).cast({"count": pl.Int64})


@contextmanager
def _spooled(path: Path, seconds: float, options: ReadOptions, progress: Progress | None) -> Iterator["_SpooledFile"]:
    if seconds < 0.001:
        raise ValueError("a window must be at least 1ms long")
    notes: list[str] = []
    with about(path, notes), SpooledTemporaryFile(_SPOOL_IN_MEMORY) as scratch:
        yield _SpooledFile(path, seconds, options, notes, scratch, progress or (lambda share: None))


class _SpooledFile:
    """Reads the whole file once, so that any fault in it shows before a result is written."""

    def __init__(
        self, path: Path, seconds: float, options: ReadOptions, notes: list[str], scratch: IO[bytes], progress: Progress
    ) -> None:
        self.notes, self._seconds, self._progress = notes, seconds, progress
        self.reader = reader = Reader(path, options, notes, lambda share: progress(share * _READING_SHARE))
        if not reader.clock:
            raise ValueError(reader.no_times)
        wide = [key for key in reader.names if key not in reader.time_keys and key not in reader.stations]
        self._keys = [reader.long_form.value] if reader.long_form else wide
        self.stations: dict[tuple[str | None, ...], int] = {}
        # Columns whose cells share rows form a part: all of a wide table, or one parameter of a long one.
        self._parts: dict[Parameter | None, list[NumberReader]] = {}
        self._spool = Spool(scratch, 2 + len(self._keys))  # time, series (part and station), values
        for block in reader.blocks():
            parts = reader.by_parameter(block).items() if reader.long_form else [(None, block)]
            self._spool.add(np.concatenate([self._rows(parameter, rows) for parameter, rows in parts]))
        self._settle_columns()

    def cuts(self) -> Iterator[list[_Cut]]:
        """The windows, in batches that follow one another in time."""
        done = repeats = 0
        for rows in self._spool.batches(self._seconds):
            done += len(rows)
            if len(self._parts) > 1 or len(self.stations) > 1:
                rows = rows[np.argsort(rows[:, 1], kind="stable")]
            repeats += int(np.count_nonzero((rows[1:, 0] == rows[:-1, 0]) & (rows[1:, 1] == rows[:-1, 1])))
            edges = np.searchsorted(rows[:, 1], np.arange(len(self._parts) + 1) * MAX_STATIONS)
            parts = [(part, rows[edges[part] : edges[part + 1]]) for part in self._kept]
            if cuts := [self._cut(part, its_rows) for part, its_rows in parts if len(its_rows)]:
                yield cuts
            self._progress(_READING_SHARE + (1 - _READING_SHARE) * done / self._spool.rows)
        if repeats:
            self.notes.append(f"an earlier row's time comes again in {counted(repeats, 'row')}; all are counted")

    def _rows(self, parameter: Parameter | None, block: pl.DataFrame) -> NDArray[np.float64]:
        reader = self.reader
        if parameter not in self._parts:
            named = (
                [(parameter[0] or "", parameter[1])]
                if parameter
                else [(reader.names[k], reader.units[k]) for k in self._keys]
            )
            self._parts[parameter] = [reader.numbers(name, unit) for name, unit in named]
        rows = np.empty((block.height, 2 + len(self._keys)))
        rows[:, 0] = block[TIME].to_numpy()
        rows[:, 1] = list(self._parts).index(parameter) * MAX_STATIONS + self._station_numbers(block)
        for at, (key, numbers) in enumerate(zip(self._keys, self._parts[parameter], strict=True), 2):
            rows[:, at] = numbers.read(block[key], block[ROW])
        return rows[~np.isnan(rows[:, 0])] if block[TIME].has_nulls() else rows

    def _station_numbers(self, block: pl.DataFrame) -> NDArray[np.int64] | int:
        keys = self.reader.station_keys
        if not keys:
            return self.stations.setdefault((), 0)
        distinct = block.select(keys).unique(maintain_order=True)
        numbers = [self.stations.setdefault(station, len(self.stations)) for station in distinct.rows()]
        if len(self.stations) > MAX_STATIONS:
            raise ValueError(f"it holds over {MAX_STATIONS:,} stations, the limit; see --where and --station-column")
        numbered = distinct.with_columns(number=pl.Series(numbers, dtype=pl.Int64))
        return (
            block.select(keys)
            .join(numbered, keys, "left", nulls_equal=True, maintain_order="left")["number"]
            .to_numpy()
        )

    def _settle_columns(self) -> None:
        self._kept: dict[int, dict[int, int]] = {}  # part -> place in the spool's rows -> column of the result
        measures: list[Measure] = []
        others = []
        for part, (parameter, readers) in enumerate(self._parts.items()):
            for at, numbers in enumerate(readers, 2):
                name = self.reader.parameter_name(parameter) if parameter else numbers.name
                if numbers.is_numeric and numbers.count:
                    numbers.finish(self.notes)
                    self._kept.setdefault(part, {})[at] = len(measures)
                    measures.append(Measure(name, numbers.unit, numbers.mean))
                else:
                    others.append(name)
        if not measures:
            raise ValueError("none of its columns holds numbers")
        if others:
            self.notes.append(f"left out {listed(others)}, for want of numbers")
        self.names = [measure.name for measure in measures]
        self.bindings = bind(measures, self.reader.options, self.notes)

    def _cut(self, part: int, rows: NDArray[np.float64]) -> _Cut:
        kept = self._kept[part]
        times, series = window_start(rows[:, 0], self._seconds), rows[:, 1]
        starts = np.flatnonzero(np.append(True, (times[1:] != times[:-1]) | (series[1:] != series[:-1])))
        values = np.column_stack([self.bindings[column].convert(rows[:, at]) for at, column in kept.items()])
        stats = summarise(values, [self.bindings[column].channel for column in kept.values()], starts)
        return _Cut(times[starts], series[starts].astype(np.int64) % MAX_STATIONS, list(kept.values()), stats)
