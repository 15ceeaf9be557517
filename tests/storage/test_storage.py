import copy
import json
import os
import pickle
import re
import subprocess
import sys
import zipfile
from collections import deque
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from enum import Enum
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import pytest

import livegp
from livegp.storage import Saveable, StorageError, load, storable, write_archive


class Box(Saveable):
    def __init__(self, value):
        self.value = value


@storable
@dataclass(frozen=True)
class Frozen:
    a: float


@dataclass(frozen=True, slots=True)
class Slotted(Saveable):
    a: float


@storable
class Pair(NamedTuple):
    left: int
    right: str


@storable
class Colour(Enum):
    RED = 1


class Cached(Saveable):
    def __getstate__(self):
        return {"value": self.value}

    def __setstate__(self, state):
        self.value, self.cache = state["value"], "rebuilt"


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.lgp"


def round_trip(value, path):
    Box(value).save(path)
    return load(path).value


def edit_manifest(path, old, new):
    with zipfile.ZipFile(path) as archive:
        manifest, arrays = archive.read("livegp.json").decode(), archive.read("arrays.bin")
    assert old in manifest
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("livegp.json", manifest.replace(old, new))
        archive.writestr("arrays.bin", arrays)


@pytest.mark.parametrize(
    "value",
    [
        *[None, True, 2**100, 0.1, -0.0, float("nan"), -float("inf"), "°C", b"\x00\xff"],
        *[datetime(2024, 1, 2, 3, tzinfo=UTC), datetime(2024, 1, 2), date(2024, 1, 2), timedelta(1, 2, 3)],
        *[[1, (2, [3])], {"is": 1, (1, 2): {3: None}}, {1, 2}, frozenset([1]), deque([1], 3)],
        *[np.float32(1.5), np.float64(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.datetime64("2024-01", "ns")],
        *[Frozen(1.0), Slotted(2.0), Pair(1, "b"), Colour.RED],
    ],
    ids=repr,
)
def test_values_keep_type_and_value(value, path):
    loaded = round_trip(value, path)
    assert type(loaded) is type(value)
    assert repr(loaded) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        np.arange(12.0).reshape(3, 4)[:, ::2],
        np.asfortranarray(np.arange(6).reshape(2, 3)),
        np.zeros((0, 3)),
        np.array(2.5),
        np.array(["a", "bcd"]),
        np.array(["2024-01-01", "NaT"], "datetime64[s]"),
        np.array([["a", 1], [None, 2.5]], object),
        np.ones(2, np.dtype([("flag", "?"), ("P", "f8", (2, 2)), ("inner", [("n", "i4")], (3,))], align=True)),
    ],
)
def test_arrays_load_ready_for_compiled_code(array, path):
    loaded = round_trip([np.zeros(1, np.uint8), array], path)[1]
    np.testing.assert_array_equal(loaded, array, strict=True)
    assert loaded.dtype.isalignedstruct == array.dtype.isalignedstruct
    assert loaded.flags.writeable and loaded.flags.aligned
    assert loaded.flags.f_contiguous if np.isfortran(array) else loaded.flags.c_contiguous


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_random_generators_continue(make, path):
    generator = make(3)
    generator.normal()
    assert round_trip(generator, path).normal() == generator.normal()


def test_sharing_and_cycles_survive(path):
    array = np.zeros(2)
    box = Box([array, array])
    box.value.append(box)
    loaded = round_trip(box, path)
    assert loaded.value[0] is loaded.value[1]
    assert loaded.value[2] is loaded


def test_getstate_and_setstate_are_used(path):
    cached = Cached()
    cached.value, cached.cache = 1, print
    assert vars(round_trip(cached, path)) == {"value": 1, "cache": "rebuilt"}


def test_failed_save_keeps_the_old_file(path, monkeypatch):
    Box(1).save(path)
    with pytest.raises(TypeError, match="Saveable"):
        Box(object()).save(path)

    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*model\.lgp"):
        Box(2).save(path)
    assert load(path).value == 1
    assert list(path.parent.iterdir()) == [path]


def test_a_moved_class_is_found(path):
    Box(1).save(path)
    edit_manifest(path, Box.__module__, "elsewhere")
    assert type(load(path)) is Box


def test_other_modules_are_never_imported(path):
    Box(1).save(path)
    edit_manifest(path, f"{Box.__module__}:Box", "colorsys:Thing")
    sys.modules.pop("colorsys", None)
    with pytest.raises(StorageError, match="Import the module"):
        load(path)
    assert "colorsys" not in sys.modules


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format_version":3', '"format_version":4', "Upgrade livegp"),
        ('"<f8"', '"|O"', "damaged"),
        ("[3]", "[3000000000000]", "damaged"),
        ("[3]", "[-1]", "damaged"),
    ],
)
def test_wrong_manifests_are_refused(old, new, message, path):
    Box(np.zeros(3)).save(path)
    edit_manifest(path, old, new)
    with pytest.raises(StorageError, match=message):
        load(path)


@pytest.mark.parametrize("content", [b"", b"a,b\n1,2\n", b"PK\x05\x06" + bytes(18)])
def test_foreign_files_are_refused(content, path):
    path.write_bytes(content)
    with pytest.raises(StorageError, match="not a file saved by livegp"):
        load(path)


def test_any_damage_is_refused_or_harmless(path):
    Box(np.arange(5.0)).save(path)
    good = path.read_bytes()
    for position in range(len(good)):
        for damaged in good[:position], good[:position] + bytes([good[position] ^ 0x55]) + good[position + 1 :]:
            path.write_bytes(damaged)
            try:
                loaded = load(path)
            except StorageError:
                continue
            np.testing.assert_array_equal(loaded.value, np.arange(5.0))


def test_equal_contents_give_equal_bytes(path, tmp_path):
    write_archive(path, {"a": np.ones(2)})
    write_archive(tmp_path / "again", load(path))
    assert path.read_bytes() == (tmp_path / "again").read_bytes()


def test_import_is_light():
    code = "import json, sys, livegp.storage; print(json.dumps(list(sys.modules)))"
    modules = json.loads(subprocess.check_output([sys.executable, "-c", code]))
    assert not {"scipy", "numba", "sklearn", "pandas"} & set(modules)


class Tagged(livegp.kernels.RBF):
    """A user's subclass of one of livegp's."""


@pytest.mark.parametrize("again", [lambda value: pickle.loads(pickle.dumps(value)), copy.deepcopy])
def test_pickles_name_no_module_that_could_move_and_carry_what_files_refuse(again):
    kernel = Tagged(2.0) + livegp.kernels.Matern()
    assert set(re.findall(rb"livegp[\w.]*", pickle.dumps(kernel))) == {b"livegp.storage"}
    model = livegp.GPRegressor(kernel)
    model.note = Fraction(1, 3)
    loaded = again(Box([model, Fraction(1, 2)])).value[0]
    assert (type(loaded.kernel.parts[0]), loaded.note) == (Tagged, Fraction(1, 3))


def test_a_later_version_of_one_class_is_refused(path):
    Box(livegp.fixed(1.0)).save(path)
    edit_manifest(path, '"class":"Parameter","version":1', '"class":"Parameter","version":2')
    with pytest.raises(StorageError, match=r"version 2 of a Parameter.*Upgrade"):
        load(path)
