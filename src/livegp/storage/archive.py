"""The saved file: an uncompressed ZIP of a JSON manifest and the arrays' bytes (docs/file-format.md)."""

import json
import os
import zipfile
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from livegp.storage.atomic import atomic_write
from livegp.storage.codec import FORMAT_VERSION, Decoder, Encoder, check_version
from livegp.storage.registry import StorageError
from livegp.storage.shelf import MAGIC
from livegp.storage.shelved import read_head

_MANIFEST = "livegp.json"
_ARRAYS = "arrays.bin"
_FILLED = "filled.bin"
_BLOCK = np.dtype("V64")  # of the arrays' bytes. Those that are all zeros are left out
_LEAST_BLOCKS = 256  # below which that saves too little to pay for its list


@dataclass(frozen=True)
class Archive:
    """What a saved file holds: a model, and what a command recorded beside it."""

    model: Any
    notes: Any
    format_version: int


def load(path: str | os.PathLike[str]) -> Any:
    """Open a file written by `save` or by a command. It runs no code from the file.

    Raises
    ------
    StorageError
        If the file is damaged, foreign, or from a newer format.
    """
    return read_archive(path).model


def is_archive(path: str | os.PathLike[str]) -> bool:
    """Whether `path` starts like a saved file. It may still be damaged."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = file.read(64)
    return head.startswith(MAGIC) or (head.startswith(b"PK") and _MANIFEST.encode() in head)


def write_archive(path: str | os.PathLike[str], model: Any, notes: Any = None) -> None:
    """Save `model`, and beside it `notes`, which `load` leaves out. Equal contents give equal bytes."""
    encoder = Encoder()
    manifest = {"format_version": FORMAT_VERSION, "model": encoder.encode(model), "notes": encoder.encode(notes)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        text = json.dumps(manifest, separators=(",", ":"), allow_nan=False, check_circular=False)
        for name, contents in {_MANIFEST: text, **_without_zeros(encoder)}.items():
            archive.writestr(zipfile.ZipInfo(name), contents)


def _without_zeros(encoder: Encoder) -> dict[str, Any]:
    if len(data := encoder.joined(multiple=_BLOCK.itemsize)) < _LEAST_BLOCKS * _BLOCK.itemsize:
        return {_ARRAYS: data}
    is_filled = (np.frombuffer(data, np.uint64) != 0).view(np.uint64) != 0  # eight words' flags make one word
    return {_ARRAYS: np.frombuffer(data, _BLOCK)[is_filled].view(np.uint8).data, _FILLED: np.packbits(is_filled).data}


def _with_zeros(data: bytes, filled: bytes) -> Any:
    is_filled = np.unpackbits(np.frombuffer(filled, np.uint8)).view(bool)
    blocks = np.zeros(len(is_filled), _BLOCK)
    blocks[is_filled] = np.frombuffer(data, _BLOCK)
    return blocks


def read_archive(path: str | os.PathLike[str]) -> Archive:
    """Everything that `write_archive` saved."""
    with open(path, "rb") as file:
        try:
            if file.read(len(MAGIC)) != MAGIC:
                return _read(file)
            head = read_head(os.fspath(path))
            return Archive(head.loadable(), head, FORMAT_VERSION)
        except StorageError as error:
            raise StorageError(f"Cannot load {path}: {error}") from None
        except Exception as error:  # arbitrary bytes can fail in any way inside zipfile, json or NumPy
            if is_archive(path):
                raise StorageError(f"Cannot load {path}: it is damaged ({error}). Restore it from a backup.") from error
            raise StorageError(f"Cannot load {path}: it is not a file saved by livegp. Check the path.") from error


def _read(file: BinaryIO) -> Archive:
    with zipfile.ZipFile(file) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("compressed members")  # their size in memory would have no bound
        manifest = json.loads(archive.read(_MANIFEST))
        check_version(version := manifest["format_version"])
        data = archive.read(_ARRAYS)
        decoder = Decoder(_with_zeros(data, archive.read(_FILLED)) if _FILLED in archive.namelist() else data)
    return Archive(decoder.decode(manifest["model"]), decoder.decode(manifest["notes"]), version)
