"""Helpers for tests that drive the command line."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from livegp.cli import main

LIVEGP = [sys.executable, "-m", "livegp"]
PATIENCE = 120  # seconds; long enough to compile on a busy machine


def log_lines(count, seed=0, with_time=True):
    """A header, then rows of a time, an input x and a target y."""
    rng = np.random.default_rng(seed)
    x = rng.uniform(-2, 2, count).round(4)
    y = (np.sin(2 * x) + 0.1 * rng.standard_normal(count)).round(4)
    times = np.datetime64("2024-01-01T00:00:00") + 600 * np.arange(count)
    lines = ["t,x,y\n", *(f"{t},{a},{b}\n" for t, a, b in zip(times, x, y, strict=True))]
    return lines if with_time else [line.partition(",")[2] for line in lines]


def write(path, lines):
    Path(path).write_text("".join(lines), encoding="utf-8")
    return path


def livegp(command, *arguments, fails=False):
    """Run a command in this process. It must succeed or, with `fails`, end in a message and not a traceback."""
    result = CliRunner().invoke(main, [*command.split(), *map(str, arguments)], catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.stderr
    return result


@contextmanager
def started(command, **options):
    """A running process, with its standard error in the file stderr.txt. It is killed afterwards if need be."""
    with open("stderr.txt", "wb") as errors:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors, "bufsize": 0}
        with subprocess.Popen([*LIVEGP, *command.split()], **pipes | options) as process:
            try:
                yield process
            finally:
                process.kill()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def messages():
    return Path("stderr.txt").read_text(encoding="utf-8") if Path("stderr.txt").exists() else ""


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, messages()
        time.sleep(0.005)


def wait_for_lines(path, count):
    wait_until(lambda: Path(path).exists() and Path(path).read_bytes().count(b"\n") >= count)
