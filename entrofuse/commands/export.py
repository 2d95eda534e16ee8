import csv
from pathlib import Path

import click

from entrofuse.commands.options import OUTPUT_FILE
from entrofuse.commands.service import config_option
from entrofuse_gateway.export import COLUMNS, window_rows
from entrofuse_gateway.settings import read_gateway_settings
from entrofuse_gateway.store import reading, refuse_writing_over
from entrofuse_models.files import refuse_overwriting, replacing


@click.command()
@config_option
@click.option("--out", type=OUTPUT_FILE, required=True, help="The CSV file to write.")
def command(config: Path, out: Path) -> None:
    """Write every stored window, a row for each channel. The gateway may be running."""
    folder = read_gateway_settings(config).state_dir
    refuse_overwriting(out, config)
    refuse_writing_over(folder, out)
    with reading(folder) as database, replacing(out) as temporary, temporary.open("w", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(COLUMNS)
        writer.writerows(window_rows(database))
