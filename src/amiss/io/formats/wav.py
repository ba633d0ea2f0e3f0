"""Read a WAV file as a table of channels, with its time in seconds."""

import io
import re
import struct
import warnings

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io.table import Table

# A program that writes to a pipe cannot go back to fill in the sizes. It states 0 (flac), or about the largest
# signed or unsigned 32-bit number: 0x7FFF0000 (GStreamer), 0x7FFFF000 (sox, espeak), 0x80000000 (arecord) or
# 0xFFFFFFFF (ffmpeg).
PLACEHOLDER_MARGIN = 2**17  # bytes: how far from 2³¹ or 2³² a placeholder may lie
TRAILER_BYTES = 2**16  # how far from the end of a stream its tags are looked for
RF64_SIZES = 20  # where an RF64 file states the sizes of the whole and of the samples, in 64 bits each
FIRST_CHUNK = 12  # its position, after `RIFF`, the size and `WAVE`
CHUNK_HEADER = 8  # bytes: a chunk's name and its size, which that size does not count
BLOCK_ALIGN = 12  # where the `fmt ` chunk states the bytes in a frame


def is_wav(data: bytes) -> bool:
    return data[:4] in (b"RIFF", b"RIFX", b"RF64") and data[8:12] == b"WAVE"


def read(data: bytes, name: str) -> Table:
    """Samples of any depth are scaled to lie within ±1, so that recordings of different depths compare."""
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(action="ignore"):  # of chunks that hold no sound
            warnings.filterwarnings("error", "Reached EOF prematurely")
            rate, samples = wavfile.read(io.BytesIO(_with_true_sizes(data, name)))
    except (ValueError, ZeroDivisionError, UnboundLocalError, struct.error, wavfile.WavFileWarning) as error:
        raise AmissError(f"cannot read {name}: {error}; save it again as an uncompressed WAV") from error
    values = samples.astype(float)
    if samples.dtype.kind in "iu":
        values /= 2 ** (8 * samples.dtype.itemsize - 1)
    if samples.dtype.kind == "u":  # silence is half of full scale
        values -= 1
    frame = pd.DataFrame(values).rename(columns=lambda channel: f"x{channel}")
    return Table(frame.assign(time=np.arange(len(frame)) / max(rate, 1)), name, kind="signal", is_recording=True)


def _with_true_sizes(data: bytes, name: str) -> bytes:
    """The file as its writer would have left it on a disk: with the true sizes in place of any placeholders."""
    order = ">" if data[:4] == b"RIFX" else "<"
    start, frame_bytes = _find_samples(data, order)
    if data[:4] == b"RF64":
        size_format = "<Q"
        places = (RF64_SIZES, RF64_SIZES + 8)
    else:
        size_format = order + "I"
        places = (4, start - 4)  # after `RIFF`, and after `data`
    riff_size, data_size = (struct.unpack_from(size_format, data, place)[0] for place in places)

    if _is_placeholder(data_size) and riff_size + CHUNK_HEADER != len(data):
        data_size = _streamed_size(data, start, frame_bytes, order)
    elif start + data_size > len(data):
        raise AmissError(
            f"{name} is cut short: it holds {len(data) - start:,} of the {data_size:,} bytes of sound "
            "that its header states; copy or record it again"
        )
    elif not _is_placeholder(riff_size):
        return data
    header = bytearray(data[:start])
    for place, size in zip(places, (start + data_size - CHUNK_HEADER, data_size), strict=True):
        struct.pack_into(size_format, header, place, size)
    return b"".join([header, memoryview(data)[start : start + data_size]])


def _find_samples(data: bytes, order: str) -> tuple[int, int]:
    """The position of the first sample, and the bytes in a frame, which is one sample of every channel."""
    position = FIRST_CHUNK
    frame_bytes = 0
    while position + CHUNK_HEADER <= len(data):
        chunk, size = struct.unpack_from(order + "4sI", data, position)
        position += CHUNK_HEADER
        if chunk == b"fmt " and position + size <= len(data):
            (frame_bytes,) = struct.unpack_from(order + "H", data, position + BLOCK_ALIGN)
        elif chunk == b"data" and frame_bytes:
            return position, frame_bytes
        position += size + size % 2
    raise ValueError("its header is incomplete")


def _is_placeholder(size: int) -> bool:
    return size == 0 or any(abs(size - limit) <= PLACEHOLDER_MARGIN for limit in (2**31, 2**32))


def _streamed_size(data: bytes, start: int, frame_bytes: int, order: str) -> int:
    """The bytes of whole frames in a stream of unknown length, without what its writer put after them."""
    end = len(data)
    trailers = re.compile(rb"LIST|cue |id3 ").finditer(data, max(start, end - TRAILER_BYTES), end - 4)
    for trailer in reversed(list(trailers)):  # a chunk of tags is told from sound by a size that leads to the end
        (size,) = struct.unpack_from(order + "I", data, trailer.end())
        if end - (trailer.end() + 4 + size) in (0, size % 2):
            end = trailer.start()
    size = end - start
    # A zero byte pads an odd size. In 8-bit mono it would pass for a frame, and read as a click at full scale.
    is_padded = frame_bytes == 1 and size > 0 and size % 2 == 0 and data[end - 1] == 0
    return size - 1 if is_padded else size - size % frame_bytes
