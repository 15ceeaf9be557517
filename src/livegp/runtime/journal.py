"""Batches on disk, for rows that their source cannot give again."""

import json
import struct
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from livegp.runtime.batch import Batch
from livegp.storage.codec import Decoder, Encoder

_FRAME = struct.Struct("<QIII")  # generation, lengths of the JSON and of the arrays, CRC-32 of both


def frame(batch: Batch, generation: int) -> bytes:
    """One record. `generation` names the checkpoint that it follows."""
    encoder = Encoder()
    text = json.dumps(encoder.encode(batch)).encode()
    body = text + encoder.data
    return _FRAME.pack(generation, len(text), len(encoder.data), zlib.crc32(body)) + body


def read_frames(file: BinaryIO, generation: int) -> Iterator[Batch]:
    """Yield the records of `generation`, up to one that a kill or a full disk cut short."""
    while len(header := file.read(_FRAME.size)) == _FRAME.size:
        written_in, text_size, data_size, checksum = _FRAME.unpack(header)
        if written_in != generation or not text_size:
            return
        body = file.read(text_size + data_size)
        if zlib.crc32(body) != checksum:
            return
        yield Decoder(body[text_size:]).decode(json.loads(body[:text_size]))
