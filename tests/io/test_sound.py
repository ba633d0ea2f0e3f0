import struct

import numpy as np
import pytest

from amiss import AmissError
from amiss.io.formats import wav

FRAMES = 101
# The sizes of the whole and of the samples, as each program states them when it writes to a pipe.
PLACEHOLDERS = {
    "ffmpeg": (0xFFFFFFFF, 0xFFFFFFFF),
    "sox and espeak": (0x7FFFF024, 0x7FFFF000),
    "sox, rounded to whole frames": (0x7FFFF048, 0x7FFFEFFF),
    "arecord": (0x80000024, 0x80000000),
    "GStreamer": (0x7FFF0024, 0x7FFF0000),
    "flac": (0, 0),
    "the largest signed number": (0x7FFFFFFF, 0x7FFFFFFF),
    "the header of an empty file": (36, 0),
}
TAGS = b"LIST\4\0\0\0INFO"


def recording(depth="i2", channels=1, form=b"RIFF", sizes=None):
    """A WAV file, by default with true sizes, and the values that it holds."""
    order, width, is_float = ">" if form == b"RIFX" else "<", int(depth[1]), depth[0] == "f"
    steps = np.random.default_rng(0).integers(-127, 128, (FRAMES, channels))
    if is_float:
        samples = (steps / 128).astype(order + depth).tobytes()
    else:
        numbers = (steps + 128 if width == 1 else steps * 256 ** (width - 1)).ravel().tolist()
        samples = b"".join(n.to_bytes(width, "big" if order == ">" else "little", signed=width > 1) for n in numbers)
    frame = width * channels
    chunks = struct.pack(
        order + "4sIHHIIHH", b"fmt ", 16, 3 if is_float else 1, channels, 8000, 8000 * frame, frame, 8 * width
    )
    chunks += struct.pack(order + "4sI6s", b"JUNK", 5, b"data")  # of an odd size, and so padded
    whole, size = sizes or (len(chunks) + len(samples) + (48 if form == b"RF64" else 12), len(samples))
    if form == b"RF64":
        chunks = struct.pack("<4sIQQQI", b"ds64", 28, whole, size, 0, 0) + chunks
        whole = size = 0xFFFFFFFF
    header = struct.pack(order + "4sI4s", form, whole, b"WAVE") + chunks + struct.pack(order + "4sI", b"data", size)
    return header + samples, steps / 128


def values(data):
    return wav.read(data, "pump.wav").frame.drop(columns="time").to_numpy()


@pytest.mark.parametrize("channels", [1, 2, 3])
@pytest.mark.parametrize("depth", ["u1", "i2", "i3", "i4", "f4", "f8"])
def test_a_piped_recording_has_the_samples_of_a_clean_one(depth, channels):
    clean, expected = recording(depth, channels)
    np.testing.assert_array_equal(values(clean), expected)
    for writer, sizes in PLACEHOLDERS.items():
        piped, _ = recording(depth, channels, sizes=sizes)
        for extra in range(int(depth[1]) * channels):  # the writer was stopped within a frame
            np.testing.assert_array_equal(values(piped + b"\x55" * extra), expected, writer)


@pytest.mark.parametrize(
    ("form", "sizes"), [(b"RIFX", None), (b"RIFX", (0x7FFFF024, 0x7FFFF000)), (b"RF64", None), (b"RF64", (0, 0))]
)
def test_big_endian_and_64_bit_headers_are_read(form, sizes):
    data, expected = recording("i3", 2, form, sizes)
    np.testing.assert_array_equal(values(data), expected)


@pytest.mark.parametrize(
    ("depth", "ending"), [("u1", b"\0"), ("i2", TAGS), ("u1", b"\0" + TAGS), ("i2", b"cue \4\0\0\0\0\0\0\0" + TAGS)]
)
def test_padding_and_tags_after_a_stream_are_no_sound(depth, ending):
    data, expected = recording(depth, sizes=PLACEHOLDERS["GStreamer"])
    np.testing.assert_array_equal(values(data + ending), expected)


def test_samples_that_spell_the_name_of_a_chunk_are_sound():
    data, _ = recording(sizes=PLACEHOLDERS["ffmpeg"])
    assert len(values(data + b"LISTLISTLIST")) == FRAMES + 6


def test_a_true_size_of_the_samples_is_kept_beside_a_placeholder_for_the_whole():
    data, expected = recording(sizes=(0xFFFFFFFF, 2 * FRAMES))
    np.testing.assert_array_equal(values(data + b"no sound"), expected)


@pytest.mark.parametrize("form", [b"RIFF", b"RIFX", b"RF64"])
def test_a_file_with_true_sizes_that_is_cut_anywhere_is_refused(form):
    data, _ = recording("i2", 2, form)
    for length in range(12, len(data)):
        with pytest.raises(AmissError, match=r"pump\.wav( is cut short|: its header is incomplete)"):
            values(data[:length])


def test_a_size_of_gigabytes_is_not_by_itself_a_placeholder():
    data, _ = recording(sizes=(3_000_000_050, 3_000_000_000))
    with pytest.raises(AmissError, match="holds 202 of the 3,000,000,000 bytes"):
        values(data)
