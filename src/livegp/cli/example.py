"""``livegp example``."""

import os
import shutil
import tempfile
from importlib.resources import as_file, files

import click

from livegp.cli.options import command, out_option
from livegp.cli.run import run

_CREDITS = {
    "co2": "Weekly CO2 at Mauna Loa, 1958-2001, in ppm (C. D. Keeling and T. P. Whorf, Scripps; public domain).",
    "plant": "A made-up plant: two weeks of six tags from its historian, and a lab result every hour.",
}
_PLANT = "--time time --tag tag --value value --quality quality --every 1min --lab-delay 2h --target purity"


@command(example="livegp example --report co2.html\nlivegp example plant --save-data plant")
@click.argument("name", type=click.Choice(list(_CREDITS)), default="co2")
@out_option
@click.option("--report", metavar="FILE.html", help="Also write a page of charts that works offline.")
@click.option("--save-data", metavar="PATH", help="Also put the data here: a file for co2, and a folder for plant.")
def example(name: str, out: str | None, report: str | None, save_data: str | None) -> None:
    """Try `run` on weekly CO2 at Mauna Loa, or on a made-up plant's export and lab file.

    It prints the summary alone, unless --out is given (- is standard output).
    """
    with tempfile.TemporaryDirectory(prefix="livegp-") as folder:
        arguments = _co2(save_data or os.path.join(folder, "co2.csv")) if name == "co2" else _plant(save_data or folder)
        shown = " ".join(argument.removeprefix(folder + os.sep) for argument in arguments)
        click.echo(f"{_CREDITS[name]}\n$ livegp run {shown}\n", err=True)
        arguments += ["--out", out or os.devnull, *(["--report", report] if report else [])]
        with run.make_context("run", arguments) as context:
            run.invoke(context)


def _co2(path: str) -> list[str]:
    with as_file(files("livegp.examples") / "co2.csv") as data, open(data, "rb") as original, open(path, "xb") as copy:
        shutil.copyfileobj(original, copy)
    return [path, "--time", "date", "--target", "co2"]


def _plant(folder: str) -> list[str]:
    from livegp.examples.plant import write_plant

    os.makedirs(folder, exist_ok=True)
    write_plant(folder)
    return [os.path.join(folder, "export.csv"), "--lab", os.path.join(folder, "lab.csv"), *_PLANT.split()]
