"""The file that grows by what changes."""

import os
import struct
import zlib

import numpy as np
import pytest

from livegp.storage import shelf as shelves
from livegp.storage.shelf import Shelf
from livegp.storage.shelved import pack, unpack


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "shelf")


def contents(shelf):
    return {name: (shelf.read(name), entry[2]) for name, entry in shelf.index.items()}


def test_random_commits_match_a_dict_in_a_bounded_file(path, monkeypatch):
    monkeypatch.setattr(shelves, "_SLACK_BYTES", 1000)
    rng, shelf, expected = np.random.default_rng(0), Shelf(), {}
    for step in range(60):
        changed = {str(name): (rng.bytes(500), [step]) for name in rng.integers(0, 10, 2)}
        dropped = [name for name in expected if name not in changed and rng.random() < 0.05]
        shelf.commit(path, changed, dropped)
        expected = {name: entry for name, entry in (expected | changed).items() if name not in dropped}
        shelf = Shelf(path) if step % 3 else shelf
        assert list(contents(shelf).items()) == list(expected.items())
        assert os.path.getsize(path) <= 2 * 500 * len(expected) + 1000


def test_a_crash_at_any_byte_of_a_commit_leaves_the_one_before(path, tmp_path):
    shelf, file = Shelf(), tmp_path / "shelf"
    shelf.commit(path, {"a": (b"old", 1)}, [])
    before = file.read_bytes()
    shelf.commit(path, {"a": (b"new", 2), "b": (b"more", 3)}, [])
    appended = file.read_bytes()[len(before) :]
    for length in range(len(appended) + 1):
        file.write_bytes(before + appended[:length])
        assert contents(Shelf(path)) == {"a": (b"old", 1)}
    Shelf(path).commit(path, {"c": (b"later", 4)}, [])
    assert contents(Shelf(path)) == {"a": (b"old", 1), "c": (b"later", 4)}


def test_a_file_cut_short_is_not_taken_for_an_earlier_one(path):
    shelf = Shelf()
    for value in b"first", b"second":
        shelf.commit(path, {"a": (value, None)}, [])
    os.truncate(path, os.path.getsize(path) - 1)
    with pytest.raises((ValueError, zlib.error)):
        Shelf(path)


def test_a_reader_keeps_its_view_and_a_writer_outlives_its_file(path):
    writer = Shelf()
    writer.commit(path, {"a": (b"old", None), "b": (b"kept", None)}, [])
    reader = Shelf(path)
    writer.commit(path, {"a": (b"new", None)}, [])
    assert reader.read("a") == b"old"
    if os.name == "posix":
        os.remove(path)
        writer.commit(path, {}, [])
        assert contents(Shelf(path)) == {"a": (b"new", None), "b": (b"kept", None)}


def test_an_entry_under_zlib_opens():
    text = b'{"format_version":3,"value":{"is":"scalar","shape":[],"dtype":"<f8","order":"C","start":0}}'
    assert unpack(zlib.compress(struct.pack("<Q", len(text)) + text + struct.pack("<d", 1.5))) == 1.5


def test_damage_to_any_byte_of_an_entry_is_noticed():
    good = pack({"values": np.random.default_rng(0).random(20)})
    for at in range(len(good)):
        for damaged in good[:at], good[:at] + bytes([good[at] ^ 0x55]) + good[at + 1 :]:
            with pytest.raises((ValueError, zlib.error)):
                unpack(damaged)
