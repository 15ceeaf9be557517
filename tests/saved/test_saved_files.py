"""Every file saved by any release must open, predict as it did, and go on learning."""

import gzip
import json
import pickle
import shutil
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from commands import livegp
from saved.make import answers, kept_answers, make, rows, seasonal_stream, write_log

from livegp import load
from livegp.storage.migrations import STEPS
from livegp.storage.migrations.names import TAGS
from livegp.storage.registry import find_class
from livegp.storage.tags import HOMES

RELEASES = sorted(path.parent for path in Path(__file__).resolve().parent.glob("*/expected.json"))


@pytest.mark.parametrize("folder", [None, *RELEASES], ids=lambda folder: folder.name if folder else "fresh")
def test_saved_files_still_work(folder, tmp_path, in_empty_folder):
    if folder is None:
        make(folder := tmp_path / "fresh")
    X, y, t = rows(120)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        model = load(folder / name)
        np.testing.assert_allclose(answers(model), expected, rtol=1e-6, err_msg=name)
        assert type(model).__name__ in livegp("inspect", folder / name).stdout
        if hasattr(model, "learn_many"):
            assert np.std(model.learn_many(X[100:], y[100:], t[100:]).mean - y[100:]) < 0.5 * y.std()
    shutil.copy(folder / "run.lgp", "state")
    write_log("log.csv", 120)
    assert "20 learned, 100 already learned" in livegp("run log.csv --state state").stderr


@pytest.mark.parametrize("path", sorted(RELEASES[0].parent.glob("*/kept.pickle.gz")), ids=lambda path: path.parent.name)
def test_pickles_still_work_and_pickle_again(path):
    old = pickle.loads(gzip.decompress(path.read_bytes()))
    X, y, t = seasonal_stream(2600)
    for kept in pickle.loads(pickle.dumps(old)), old:
        for found, expected in zip(kept_answers(kept), kept["answers"], strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-6)
        for name, expected in json.loads(path.with_name("expected.json").read_text()).items():
            np.testing.assert_allclose(answers(kept["models"][name]), expected, rtol=1e-6, err_msg=name)
        for model in kept["streams"].values():
            assert np.std(model.learn_many(X[2400:], y[2400:], t[2400:]).mean - y[2400:]) < 0.5
        assert set(kept["optimizer"].ask()) == {"a", "b"}


@pytest.mark.parametrize("tag", HOMES)
def test_each_tag_leads_to_its_class(tag):
    cls = find_class(tag)[0]
    assert f"{cls.__module__}:{cls.__qualname__}" == f"livegp.{HOMES[tag]}"


@pytest.mark.parametrize("name", TAGS)
def test_an_old_pickle_finds_each_class_and_its_steps(name):
    """A module that still exists answers for itself, so it must keep the name, and cannot run steps."""
    module, _, bare_name = name.partition(":")
    found, (cls, tag) = getattr(import_module(module), bare_name), find_class(name)
    assert (found is not cls or hasattr(cls, "save")) if tag in STEPS else found is cls
