"""The saved file: an uncompressed ZIP of a JSON manifest and the arrays' bytes (docs/file-format.md)."""

import json
import os
import zipfile
from dataclasses import dataclass
from typing import Any, BinaryIO

from livegp.storage.atomic import atomic_write
from livegp.storage.codec import Decoder, Encoder
from livegp.storage.registry import StorageError

FORMAT_VERSION = 3
_MANIFEST = "livegp.json"
_ARRAYS = "arrays.bin"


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
    return head.startswith(b"PK") and _MANIFEST.encode() in head


def write_archive(path: str | os.PathLike[str], model: Any, notes: Any = None) -> None:
    """Save `model`, and beside it `notes`, which `load` leaves out. Equal contents give equal bytes."""
    encoder = Encoder()
    manifest = {"format_version": FORMAT_VERSION, "model": encoder.encode(model), "notes": encoder.encode(notes)}
    with atomic_write(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, separators=(",", ":"), allow_nan=False))
        archive.writestr(zipfile.ZipInfo(_ARRAYS), encoder.data)


def read_archive(path: str | os.PathLike[str]) -> Archive:
    """Everything that `write_archive` saved."""
    with open(path, "rb") as file:
        try:
            return _read(file)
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
        version = manifest["format_version"]
        if version > FORMAT_VERSION:
            raise StorageError(
                f"it has format version {version}, and this release reads up to {FORMAT_VERSION}. Upgrade livegp."
            )
        decoder = Decoder(archive.read(_ARRAYS))
    return Archive(decoder.decode(manifest["model"]), decoder.decode(manifest["notes"]), version)
