from pathlib import Path

import click

from entrofuse.commands.service import config_option, on_stop_signal, start_log
from entrofuse_gateway.all_parts import PARTS
from entrofuse_gateway.gateway import Gateway
from entrofuse_gateway.settings import read_gateway_settings


@click.command()
@config_option
def command(config: Path) -> None:
    """Store the nodes' windows, fuse each zone and publish the result."""
    start_log(verbose=False)
    gateway = Gateway(read_gateway_settings(config), PARTS)
    on_stop_signal(gateway.stop)
    gateway.run()
