"""``livegp inspect``."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

import click
import numpy as np

from livegp.cli.options import command
from livegp.runtime.batch import MAIN
from livegp.runtime.reasons import input_lines
from livegp.runtime.state import State
from livegp.runtime.tally import errors, headed
from livegp.runtime.watching import described
from livegp.storage import read_archive
from livegp.tables.names import listing, matches
from livegp.tables.options import quoted

_MOST_LISTED = 1000  # models of a fleet, each of which takes milliseconds to load and judge

_EVENTS = 5  # the latest are shown


@command(example="livegp inspect pump.lgp\nlivegp inspect fleet.lgp --key boiler-2")
@click.argument("file")
@click.option("--key", metavar="VALUE", help="Show this sensor's model in full.")
def inspect(file: str, key: str | None) -> None:
    """Show what a saved model or state holds. It is safe to use on the state of a live run."""
    archive = read_archive(file)
    click.echo(_line("File", f"{file}, {os.path.getsize(file):,} bytes, format version {archive.format_version}"))
    if isinstance(archive.notes, State):
        click.echo("\n".join(_describe_run(archive.notes)))
    model = archive.model
    if key is not None:
        keys = list(model) if isinstance(model, dict) else []
        found = matches(key, keys)
        if not found:
            raise ValueError(f"{file} has no model for {quoted(key)}. Its keys are: {listing(keys) or 'none'}.")
        model = model[keys[found[0]]]
    has_time = not (isinstance(state := archive.notes, State) and state.columns) or state.columns.has_time
    click.echo("\n".join(_describe_fleet(model) if isinstance(model, dict) else _describe_model(model, has_time)))


def _line(name: str, text: str) -> str:
    return headed([(name, text)])


def _describe_run(state: State) -> Iterator[str]:
    if columns := state.columns:
        if columns.target is not None:
            yield _line("Target", columns.target)
        yield _line("Time", ", ".join(columns.time) or "the row count")
        if columns.time_zone:
            yield _line("Zone", columns.time_zone)
        yield _line("Inputs" if columns.target else "Sensors", ", ".join(columns.inputs) or "none")
        if columns.key:
            yield _line("Key", columns.key)
    models, seen = state.models, state.ledger.seen
    yield _line("Engine", ", ".join([models.engine, *(f"{name}={value}" for name, value in models.settings.items())]))
    yield _line("Saved", f"{np.datetime64(state.generation, 'ns').astype('datetime64[s]')} UTC")
    yield _line("Rows", f"{state.results:,}")
    if np.isfinite(seen.latest):
        ends = np.array([seen.earliest(), seen.latest])
        dated = columns and columns.is_dated
        first, last = ends.astype(np.int64).astype("datetime64[us]").astype("datetime64[s]") if dated else ends
        yield _line("Period", f"{first} to {last}")
    if bookmark := state.ledger.current(MAIN):
        yield _line("Source", f"{bookmark.rows:,} rows read")
    if mark := state.sinks.get(MAIN, {}).get("mark"):
        yield _line("Results", f"{mark.length:,} bytes of {mark.path}")


def _describe_fleet(models: dict[str, Any]) -> Iterator[str]:
    yield _line("Models", f"{len(models):,} (--key shows one in full)")
    for key, model in islice(models.items(), _MOST_LISTED):
        faults = ", ".join(sign.name for sign in model.health() if not sign.ok)
        yield f"  {key}: {_scores(model)}" + (f"; check {faults}" if faults else "")
    if len(models) > _MOST_LISTED:
        yield f"  and {len(models) - _MOST_LISTED:,} more"


def _scores(model: Any) -> str:
    if hasattr(model, "accept"):
        return "{reference:,} reference rows, {judged:,} judged, {alarms:,} with an alarm".format(**model.counts())
    scores = model.scores()
    if not scores.rows:
        return "no readings yet"
    return f"{scores.rows:,} readings, {errors(scores.rmse, scores.crps, model)}, coverage {scores.coverage:.1%}"


def _describe_model(model: Any, has_time: bool) -> Iterator[str]:
    yield _line("Model", " ".join(repr(model).split()))
    if hasattr(model, "scores"):
        yield _line("Scores", _scores(model))
    if hasattr(model, "accept"):
        yield _line("Counts", _scores(model))
        yield from (_line("Event", described(event)) for event in model.events()[-_EVENTS:])
    if names := list(getattr(model, "feature_names_in_", ())):
        yield _line("Inputs", ", ".join(names))
    yield from headed(input_lines(model, has_time)).splitlines()
    names = model.column_names() if hasattr(model, "column_names") else []
    if hyperparameters := getattr(model, "hyperparameters", None) or getattr(model, "hyperparameters_", None):
        yield "\nHyperparameters"
        width = max(map(len, hyperparameters))
        for name, value in hyperparameters.items():
            text = np.array2string(np.asarray(value), formatter={"float_kind": "{:.4g}".format}, max_line_width=10**6)
            if np.ndim(value) == 1 and "lengthscale" in name and len(value) <= len(names):
                own = names[-len(value) :] if name.endswith("_derived") else names
                text = ", ".join(f"{column} {size:.4g}" for column, size in zip(own, value, strict=False))
            yield f"  {name:{width}}  {text}"
    if hasattr(model, "health") and any(hasattr(model, name) for name in ("scores", "accept", "n_features_in_")):
        yield "\nHealth"
        yield from (f"  {line}" for line in str(model.health()).splitlines())
