"""Set up an environment in .venv, then run a task: ``python tasks.py example|test|docs|benchmark [ARGUMENTS]``."""

import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
HOME = ROOT / ".venv"
PYTHON = HOME / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
DOCS = "sphinx --quiet --fail-on-warning --conf-dir docs . site"
# Each task's extra, and its steps. Further arguments go to the last step.
TASKS = {
    "example": ("", ["livegp example"]),
    "test": (
        "[test]",
        ["ruff check", "ruff format --check", "mypy", DOCS, "pytest -n auto --maxprocesses 4 --dist loadfile"],
    ),
    "docs": ("[docs]", [DOCS]),
    "benchmark": ("[benchmark]", ["benchmarks"]),
}


def run(*arguments: str) -> None:
    if code := subprocess.call([PYTHON, "-m", *arguments], cwd=ROOT):
        sys.exit(code)


def main() -> None:
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("livegp needs Python 3.11 or later.")
    extra, (*steps, last) = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(HOME, with_pip=True)
    print(f"Installing livegp{extra} in {HOME.name}", file=sys.stderr, flush=True)
    run("pip", "install", "--quiet", "--editable", f".{extra}")
    for step in steps:
        run(*step.split())
    run(*last.split(), *sys.argv[2:])


if __name__ == "__main__":
    main()
