"""``livegp example``."""

import os
import shutil
from importlib.resources import as_file, files

import click

from livegp.cli.options import command, out_option
from livegp.cli.run import run

_CREDIT = "Weekly CO2 at Mauna Loa, 1958-2001, in ppm (C. D. Keeling and T. P. Whorf, Scripps; public domain)."


@command(example="livegp example --report co2.html\nlivegp example --save-data co2.csv")
@out_option
@click.option("--report", metavar="FILE.html", help="Also write a page of charts that works offline.")
@click.option("--save-data", metavar="FILE", help="Also copy the data here, to try other commands on it.")
def example(out: str | None, report: str | None, save_data: str | None) -> None:
    """Try `run` on a bundled real series: weekly CO2 at Mauna Loa.

    It prints the summary alone, unless --out is given (- is standard output).
    """
    with as_file(files("livegp.examples") / "co2.csv") as data:
        if save_data:
            with open(data, "rb") as original, open(save_data, "xb") as copy:
                shutil.copyfileobj(original, copy)
        click.echo(f"{_CREDIT}\n$ livegp run co2.csv --time date --target co2\n", err=True)
        arguments = [save_data or str(data), "--time", "date", "--target", "co2", "--out", out or os.devnull]
        with run.make_context("run", arguments + (["--report", report] if report else [])) as context:
            run.invoke(context)
