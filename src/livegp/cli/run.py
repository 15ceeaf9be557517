"""``livegp run``."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from typing import Any

import click

from livegp.cli.config import option_names
from livegp.cli.options import (
    check_outputs,
    column_options,
    command,
    key_option,
    overlap_option,
    stream_options,
    table_options,
    tag_options,
)
from livegp.cli.services import Services, service_options
from livegp.connectors import is_url, kind_of
from livegp.connectors.address import Address
from livegp.runtime.batch import MAIN
from livegp.runtime.columns import Request
from livegp.runtime.lab_feeding import PlantFeeder
from livegp.runtime.runner import CHECKPOINT_SECONDS, Runner
from livegp.runtime.settings import engine_class, model_arguments
from livegp.runtime.state import COMPANIONS, EVENTS, State, StateFile
from livegp.runtime.tally import Tally
from livegp.runtime.watching import MachineTally
from livegp.runtime.workers import Workers
from livegp.tables import ReadOptions
from livegp.tables.names import listing
from livegp.tables.writer import output_format


@command(
    example="livegp run log.csv --time timestamp --target pressure --report log.html\n"
    "livegp run log.csv --follow --time timestamp --target pressure --state pump.lgp --out results.csv\n"
    "livegp run export.csv --time t --tag tag --value value --every 1min --lab lab.csv --target purity\n"
    "livegp run mqtt://broker/plant/+ --key topic --target value --out mqtt://broker/results"
)
@click.argument("source", required=False)
@column_options
@key_option
@tag_options
@click.option("--lab", metavar="SOURCE", help="A second table or feed, with the target and when it was sampled.")
@click.option("--lab-delay", metavar="LENGTH", help="Learn each result only so long after its sample, such as 4h.")
@click.option("--out", metavar="FILE", help="A .csv, .jsonl, .json or .parquet file, or a service's address.")
@click.option("--events", metavar="FILE", help="Also list the episodes that are new for a stream, in plain words.")
@click.option("--report", metavar="FILE.html", help="Also write a page of charts that works offline.")
@click.option("--state", metavar="FILE", help="Keep the model here. The same command then resumes where it stopped.")
@click.option(
    "--checkpoint-every",
    metavar="SECONDS",
    type=click.FloatRange(0),
    default=CHECKPOINT_SECONDS,
    show_default=True,
    help="How often the state is saved.",
)
@overlap_option
@click.option("--follow", is_flag=True, help="Keep reading as the file grows or is rotated.")
@click.option("--workers", metavar="N", type=click.IntRange(1), help="Processes for a file's keys. Default: all cores.")
@click.option("--scheduler", metavar="ADDRESS", help="Replay a --key file or Parquet folder on this Dask cluster.")
@service_options
@stream_options
@table_options
def run(
    source: str | None,
    lab: str | None,
    out: str | None,
    events: str | None,
    report: str | None,
    state: str | None,
    checkpoint_every: float,
    overlap: str | None,
    follow: bool,
    workers: int | None,
    scheduler: str | None,
    engine: str | None,
    settings: dict[str, Any],
    reading: ReadOptions,
    request: Request,
    services: Services,
) -> None:
    """Predict each row of a file or live feed, then learn from it.

    SOURCE is a table (CSV and the like, JSON Lines, Parquet, Excel), - for standard input, or the address of a
    service: sqlite:///plant.db, postgresql://host/database, opc.tcp://host:4840 or mqtt://host/topic.
    Each row gives its time and key, if any, then y, mean, std, the 95% band low and high, z, alarm, event
    and bad_inputs.
    """
    has_source = bool(source or lab)
    if not (has_source or (services.serve and state)):
        raise click.UsageError("Missing argument 'SOURCE'.")
    if lab and source == lab:
        raise ValueError("--lab names the SOURCE itself. A target that stands among the inputs needs no --lab.")
    for path in [*filter(None, (source, lab))] or [""]:
        _check_paths(path, out, events, report, state, follow or bool(services.serve))
    # A bar would be torn by results scrolling on the same terminal.
    shows_progress = sys.stderr.isatty() and (out not in (None, "-") or not sys.stdout.isatty())
    tally = (MachineTally if request.is_machine else Tally)(shows_progress)
    with ExitStack() as stack:
        store = stack.enter_context(closing(StateFile(state))) if state else None
        progress = store.read(source) if store else State()
        configure(progress, engine, settings, state)
        if scheduler:
            if follow or source == "-" or is_url(source) or is_url(lab) or services.serve:
                raise ValueError("A cluster replays complete files. A live feed needs one process: omit --scheduler.")
            if not (progress.columns.key if progress.columns else request.key):
                raise ValueError("A cluster shares out the work by sensor. Name the column of sensors with --key.")
            from livegp.cluster.fleet import ClusterWorkers, connect

            sharing: Workers = ClusterWorkers(stack.enter_context(closing(connect(scheduler))), tally.say)
        else:
            sharing = Workers(workers or (_cores() if progress.models.is_fleet or request.key else 1))
        outputs = {MAIN: out or ("-" if has_source else None), EVENTS: events}
        runner = Runner(
            progress, store, tally, {r: to for r, to in outputs.items() if to}, report, checkpoint_every, sharing
        )
        feeder = PlantFeeder(runner, replace(request, has_lab=bool(lab)), reading, overlap, lab=lab)
        serving = services.attach(feeder, has_source)
        with closing(tally), _stopping_on_signals(runner) as signals, runner, serving:
            if has_source:
                feeder.feed(source, follow)
    if tally.source:
        click.echo(tally.summary(progress), err=True)
    has_end = not tally.is_live or (kind_of(source) == "sql" and not (follow or services.serve))
    if runner.was_stopped and tally.source and has_end:
        click.echo("Stopped before the end." + (" The same command goes on from here." if state else ""), err=True)
        sys.exit(128 + signals[0])
    if failed := sharing.failed:
        raise click.ClickException(f"These models failed, and the others are done: {listing(list(map(str, failed)))}.")


def _cores() -> int:
    """Those that this process may use, which in a container are fewer than the machine's."""
    from joblib import cpu_count

    return int(cpu_count())


def configure(state: State, engine: str | None, settings: dict[str, Any], path: str | None) -> None:
    """Give `state` its model's options. A mistyped name may have meant one of the command's own."""
    own_options = option_names(click.get_current_context().command)
    model_arguments(engine_class(engine or state.models.engine), settings, own_options)
    state.configure(engine, settings, path)


def _check_paths(
    source: str, out: str | None, events: str | None, report: str | None, state: str | None, follow: bool
) -> None:
    addresses = [Address.parse(text) for text in (source, out) if text and kind_of(text) == "mqtt"]
    if len(addresses) == 2:
        from livegp.connectors.mqtt import feeds_itself

        if feeds_itself(*addresses):
            raise ValueError("The results' topic is among those read, so they would come back. Publish elsewhere.")
    for path in (path for path in (out, events) if path and not is_url(path)):
        output_format(path, grows=bool(state) or follow or kind_of(source) not in (None, "sql"))
    if any(path == "-" or is_url(path) for path in (state, events, report)):
        raise ValueError("--state, --events and --report need paths of files.")
    if report and os.path.isdir(report):
        raise ValueError(f"{report} is a folder. Give --report a file name.")
    companions = [f"{state}.{kind}" for kind in COMPANIONS] if state else []
    check_outputs([source], [out or "-", events, report, state, *companions])


@contextmanager
def _stopping_on_signals(runner: Runner) -> Iterator[list[int]]:
    received: list[int] = []

    def stop(number: int, frame: Any) -> None:
        if received.count(signal.SIGINT) >= 2:
            raise KeyboardInterrupt  # the user insists, and the last checkpoint stands
        received.append(number)
        runner.stop()

    previous = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
