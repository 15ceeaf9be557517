"""``livegp watch``, which is ``livegp run`` with a monitor for a model and no target."""

import os
from typing import Any

import click

from livegp.cli.options import command
from livegp.cli.run import run
from livegp.runtime.machine import Machine
from livegp.runtime.settings import MONITOR
from livegp.runtime.zones import LocalClock

# The options of `run` that speak of a target or of its model. All others are shared.
_RUN_ONLY = {
    "config",
    "target",
    "inputs",
    "no_inputs",
    "engine",
    "period",
    "alarm_rate",
    "settings",
    "lab",
    "lab_delay",
    "lab_table",
}


@command(
    example="livegp watch pump.csv --time timestamp --reference 2000 --out results.csv --report pump.html\n"
    "livegp watch pumps.csv --follow --time timestamp --key pump --reference 2026-03-01 --state pumps.lgp"
)
@click.option("--reference", metavar="ROWS|DATE", help="The first so many rows are healthy, or those before a date.")
@click.option("--sensors", "--inputs", "inputs", metavar="A,B", help="The columns to watch. Default: all numeric ones.")
@click.option("--brief", "is_brief", is_flag=True, help="Leave each sensor's own columns out of the results.")
@click.pass_context
def watch(context: click.Context, reference: str | None, **options: Any) -> None:
    """Learn from healthy rows how a machine's sensors move together, then judge each later row.

    SOURCE is any table or feed that `livegp run` reads, with a column for each sensor. Each row gives its time and
    key, if any, then score, alarm, event, kind, the first, second and third sensor by their part in the score, and
    each sensor's expected value, 95% band, contribution and validated value.
    """
    if reference is None and not (options["state"] and os.path.exists(options["state"])):
        raise click.UsageError("Say which rows are healthy, as in --reference 2000 or --reference 2026-03-01.")
    settings = {} if reference is None else {"reference": _reference(reference.strip(), options["time_zone"])}
    context.invoke(run, engine=MONITOR, settings=settings, is_machine=True, **options)


watch.params += [parameter for parameter in run.params if parameter.name not in _RUN_ONLY]


def _reference(text: str, zone: str | None) -> int | str:
    """A count of rows, or a date in one spelling, which is local like the rows' own."""
    from livegp.online.monitor.model import read_reference

    reference = read_reference(int(text) if text.isdecimal() else text)
    if zone and not isinstance(reference, int) and not reference.tzinfo:
        reference = reference.replace(tzinfo=LocalClock(zone).zone)
    return Machine.spelled(reference)
