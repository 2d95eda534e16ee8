"""A Parquet file's table as blocks of text cells, like a text file's."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from entrofuse_models.tables.layout import find_layout
from entrofuse_models.tables.options import ReadOptions
from entrofuse_models.tables.text_file import KEPT_EMPTY, ROW, Progress

PARQUET = ".parquet"


class ParquetFile:
    separator = None

    def __init__(self, path: Path, options: ReadOptions) -> None:
        path.stat()  # a missing file is reported like any other
        try:
            table = pl.read_parquet(path, glob=False)
            cells = table.select(pl.nth(at).cast(pl.String).alias(str(at)) for at in range(table.width))
        except pl.exceptions.PolarsError as error:
            raise ValueError(f"it is not a readable Parquet table ({str(error).splitlines()[0]})") from None
        self._cells = (cells.fill_null(KEPT_EMPTY) if options.keep_empty_rows else cells).with_row_index(ROW, 1)
        self.layout = find_layout([table.columns], 1)

    def blocks(self, progress: Progress | None = None) -> Iterator[pl.DataFrame]:
        yield self._cells
        if progress:
            progress(1.0)
