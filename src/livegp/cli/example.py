"""``livegp example``."""

import os
import shutil
import tempfile
from importlib.resources import as_file, files

import click

from livegp.cli.options import command

# By name: what the data are, and the command that is run on them, with {0} for their path.
_EXAMPLES = {
    "co2": (
        "Weekly CO2 at Mauna Loa, 1958-2001, in ppm (C. D. Keeling and T. P. Whorf, Scripps; public domain).",
        "run {0} --time date --target co2",
    ),
    "plant": (
        "A made-up plant: two weeks of six tags from its historian, and a lab result every hour.",
        "run {0}/export.csv --lab {0}/lab.csv --time time --tag tag --value value --quality quality --every 1min "
        "--lab-delay 2h --target purity",
    ),
    "tank": (
        "A made-up tank: four weeks of its level, with a spike, a frozen gauge and a shift.",
        "run {0} --time time --target level",
    ),
    "pump": (
        "A made-up pump: five sensors, of which the flow meter goes wrong near the end.",
        "watch {0} --time time --reference 1000",
    ),
    "reactor": ("A made-up reactor: the yield of 40 trial runs.", "fit {0} --target yield"),
}


@command(example="livegp example --report co2.html\nlivegp example plant --save-data plant")
@click.argument("name", type=click.Choice(list(_EXAMPLES)), default="co2")
@click.option("--out", metavar="FILE", help="Write the results here, or for reactor the fitted model.")
@click.option("--report", metavar="FILE.html", help="Also write a page of charts that works offline.")
@click.option("--save-data", metavar="PATH", help="Also put the data here: a folder for plant, and else a file.")
@click.pass_context
def example(context: click.Context, name: str, out: str | None, report: str | None, save_data: str | None) -> None:
    """Try a job on bundled data: co2 (a series), plant (a soft sensor), tank (alarms), pump (a machine) or reactor.

    It prints the summary alone, unless --out is given (- is standard output).
    """
    credit, line = _EXAMPLES[name]
    if report and line.startswith("fit"):
        raise ValueError(f"The {name} example fits a table, which has no report. Leave --report out.")
    with tempfile.TemporaryDirectory(prefix="livegp-") as folder:
        path = save_data or os.path.join(folder, name if name == "plant" else f"{name}.csv")
        _write(name, path)
        job, *arguments = (word.format(path) for word in line.split())
        shown = " ".join(argument.removeprefix(folder + os.sep) for argument in arguments)
        click.echo(f"{credit}\n$ livegp {job} {shown}\n", err=True)
        arguments += ["--out", out or os.devnull, *(["--report", report] if report else [])]
        chosen = context.find_root().command.get_command(context, job)  # type: ignore[attr-defined]
        with chosen.make_context(job, arguments) as inner:
            chosen.invoke(inner)


def _write(name: str, path: str) -> None:
    from livegp.examples import made_up, plant

    if name == "co2":
        with (
            as_file(files("livegp.examples") / "co2.csv") as data,
            open(data, "rb") as source,
            open(path, "xb") as copy,
        ):
            shutil.copyfileobj(source, copy)
    elif name == "plant":
        os.makedirs(path, exist_ok=True)
        plant.write_plant(path)
    else:
        made_up.write_csv(path, getattr(made_up, name)())
