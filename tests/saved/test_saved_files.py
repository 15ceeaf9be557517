"""Every file saved by any release must open, predict as it did, and go on learning."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from commands import livegp
from saved.make import answers, make, rows, write_log

from livegp import load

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
