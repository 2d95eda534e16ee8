from pathlib import Path

import click

from entrofuse.commands.site_options import reload_broker, role_option, site_option, trust_option
from entrofuse.site.register import Role
from entrofuse.site.site import Site

_NEXT_STEP = {
    "node": "Copy it to the node, add the sensors to node.toml, and run `entrofuse doctor --config node.toml` there.",
    "operator": "Copy it to the operator's machine, and run `entrofuse status --config operator.toml` there.",
    "reader": "Give the subscriber ca.crt, reader.crt and reader.key. The broker's address is in reader.toml.",
    "gateway": "Copy it to the gateway's machine. Give each gateway its own 'zones', the first one too.",
}


@click.command()
@click.argument("names", metavar="NODE...", nargs=-1, required=True)
@click.option("--zone", default="", help="The zone whose air the node measures.")
@role_option
@trust_option
@site_option
def command(names: tuple[str, ...], zone: str, role: Role, trust: tuple[Path, ...], folder: Path) -> None:
    """Make one folder to copy to NODE, with its key, certificate and settings, and let it into the broker."""
    if role == "node" and not zone:
        raise click.UsageError("a node needs --zone, the name of the place whose air it measures")
    if role in ("operator", "reader") and (zone or trust):
        raise click.UsageError(f"--zone and --trust are for nodes and gateways; the {role}'s account covers all zones")
    site = Site(folder)
    shared = site.enroll(names, zone, role, trust)
    for name in names:
        click.echo(f"Enrolled {name}: {site.folder_of(role, name)}")
    click.echo(_NEXT_STEP[role])
    if role == "node" and not shared.trust:
        click.echo("It trusts no signing key, so it takes no model over the air until you set 'trust' in node.toml.")
    reload_broker(site)
