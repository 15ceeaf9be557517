"""Imports run one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import livegp

PACKAGE = Path(livegp.__file__).parent
LAYERS = [
    "storage",
    "core",
    "numerics",
    "kernels likelihoods",
    "inference online",
    "batch optimize",
    "tables",
    "connectors",
    "adapters evaluation examples plots report runtime",
    "cluster server",
    "cli __main__",
]
LAYER = {name: depth for depth, names in enumerate(LAYERS) for name in names.split()}


def imports():
    """For each top-level module or package, the others that it imports, inside functions too."""
    graph = {}
    for path in PACKAGE.rglob("*.py"):
        if path.parent.name == "migrations":  # they convert every layer's state, and are imported only by name
            continue
        name = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == "livegp":
                graph.setdefault(name, set()).update(node.module.split(".")[1:2] or [a.name for a in node.names])
    del graph["__init__"]
    return {name: (others & LAYER.keys()) - {name} for name, others in graph.items()}


@pytest.mark.parametrize(("name", "others"), imports().items(), ids=list(imports()))
def test_nothing_imports_from_a_higher_layer(name, others):
    assert [other for other in others if LAYER[other] > LAYER[name]] == []


def test_there_is_no_cycle():
    assert set(TopologicalSorter(imports()).static_order()) <= LAYER.keys()
