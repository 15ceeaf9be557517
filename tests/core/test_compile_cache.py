"""The disk cache, from second processes on a copy of the package."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import livegp

CALLER = """
from livegp.callee import value
from livegp.numerics.jit import compiled

@compiled
def entry():
    return value()
"""
CALLEE = "from livegp.numerics.jit import inner\n\n@inner\ndef value():\n    return {}\n"


def python(code, **environment):
    command = [sys.executable, "-c", code]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return done.stdout.strip(), "compiling" in done.stderr


@pytest.fixture
def package(tmp_path):
    folder = shutil.copytree(Path(livegp.__file__).parent, tmp_path / "livegp", ignore=lambda *_: ["__pycache__"])
    (folder / "caller.py").write_text(CALLER)
    (folder / "callee.py").write_text(CALLEE.format(1))
    return folder


def call(package, first="", **environment):
    return python(
        f"{first}from livegp.caller import entry; print(entry())", PYTHONPATH=str(package.parent), **environment
    )


def test_the_cache_hits_until_an_imported_file_changes(package):
    assert call(package) == ("1", True)
    assert call(package) == ("1", False)
    (package / "callee.py").write_text(CALLEE.format(22))
    assert call(package) == ("22", True)


def test_an_upgrade_may_rename_the_class_of_an_argument(package):
    (package / "caller.py").write_text(CALLER.replace("entry()", "entry(row)"))
    for name in "Before", "Afterwards":
        (package / "rows.py").write_text(f"from collections import namedtuple\n{name} = namedtuple('{name}', 'a')")
        code = f"from livegp import caller, rows; print(caller.entry(rows.{name}(1)))"
        assert python(code, PYTHONPATH=str(package.parent))[0] == "1"


@pytest.mark.parametrize("pattern", ["*.nbi", "*.nbc"])
@pytest.mark.parametrize("kept", [0, 100])
def test_a_file_cut_short_by_a_power_cut_is_compiled_again(package, pattern, kept):
    call(package)
    (file,) = package.rglob(pattern)
    os.truncate(file, kept)
    assert call(package)[0] == "1"
    assert call(package) == ("1", False)


@pytest.mark.skipif(sys.platform != "linux", reason="relies on a limit to the size of files")
def test_a_full_disk_never_leaves_old_code_running(package):
    call(package)
    (package / "callee.py").write_text(CALLEE.format(22))
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)); "
    assert call(package, full)[0] == call(package, full)[0] == call(package)[0] == "22"
    assert len(list(package.rglob("*.nbc"))) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="relies on XDG_CACHE_HOME")
def test_code_runs_where_no_cache_can_be_written(package):
    blocker = package / "__pycache__"
    blocker.write_text("a file where the folder would go")
    assert call(package, XDG_CACHE_HOME=str(blocker), NUMBA_CACHE_DIR="") == ("1", True)


def test_streaming_starts_from_the_cache_and_imports_nothing_heavy():
    code = (
        "import sys, numpy, livegp\n"
        "x = numpy.linspace(0, 9, 300); model = livegp.StreamGP(); model.learn_many(x, numpy.sin(x))\n"
        "model.predict_one(1.0).interval()\n"
        "print([name for name in ('sklearn', 'pandas', 'matplotlib') if name in sys.modules])"
    )
    python(code)
    assert python(code) == ("[]", False)


def test_a_run_that_compiles_and_one_that_reads_the_cache_agree_to_the_bit(tmp_path):
    code = (
        "import numpy, livegp\n"
        "X = numpy.random.default_rng(0).normal(size=(400, 2)); y = numpy.sin(X).sum(axis=1).round(1)\n"
        "print(livegp.StreamGP().learn_many(X, y).mean.tolist())"
    )
    (first, compiled), (second, compiled_again) = (python(code, NUMBA_CACHE_DIR=str(tmp_path)) for _ in range(2))
    assert (compiled, compiled_again) == (True, False)
    assert first == second
