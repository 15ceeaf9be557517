"""``livegp accept``."""

import click

from livegp.cli.options import command
from livegp.runtime import accepting


@command(example="livegp accept pump.lgp\nlivegp accept pumps.lgp --key pump-2")
@click.argument("state")
@click.option("--key", metavar="VALUE", help="The machine, if the watch has several.")
def accept(state: str, key: str | None) -> None:
    """Take a machine's present state as healthy, which ends its alarm.

    STATE is the --state of `livegp watch`, which may be running. Use this after a recalibration, or at a new
    operating point that is known to be sound.
    """
    sentence = accepting.accept(state, key)
    if sentence is None:
        raise click.ClickException("No alarm stands, so nothing was changed.")
    click.echo(f"Accepted as healthy: {sentence}", err=True)
