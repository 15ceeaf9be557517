"""Print livegp beside its peers: ``python -m benchmarks [AREA ...]``, by default ``streaming``.

Parts on real data need LIVEGP_DATA, a folder laid out as docs/benchmarks.md describes.
"""

import argparse
from importlib import import_module
from pathlib import Path

AREAS = sorted(
    path.stem for path in Path(__file__).parent.glob("[a-z]*.py") if "\ndef main(" in path.read_text("utf-8")
)

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=f"all, or any of: {', '.join(AREAS)}")
    areas = parser.parse_args().areas or ["streaming"]
    if unknown := set(areas) - {"all", *AREAS}:
        parser.error(f"no such area: {', '.join(sorted(unknown))}. Choose from all, {', '.join(AREAS)}")
    for area in AREAS if "all" in areas else areas:
        print(f"\n===== {area} =====", flush=True)
        import_module(f"benchmarks.{area}").main()
