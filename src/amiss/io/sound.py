"""Read a WAV file as a table of channels, with its time in seconds."""

import io
import struct
import warnings

import numpy as np
import pandas as pd

from amiss.errors import AmissError
from amiss.io.table import Table


def is_wav(data: bytes) -> bool:
    return data[:4] in (b"RIFF", b"RIFX", b"RF64") and data[8:12] == b"WAVE"


def read(data: bytes, name: str) -> Table:
    """Samples of any depth are scaled to lie within ±1, so that recordings of different depths compare."""
    from scipy.io import wavfile

    try:
        with warnings.catch_warnings(action="ignore"):  # of chunks that hold no sound
            warnings.filterwarnings("error", "Reached EOF prematurely")
            rate, samples = wavfile.read(io.BytesIO(data))
    except (ValueError, ZeroDivisionError, UnboundLocalError, struct.error, wavfile.WavFileWarning) as error:
        raise AmissError(f"cannot read {name}: {error}; save it again as an uncompressed WAV") from error
    values = samples.astype(float)
    if samples.dtype.kind in "iu":
        values = values / 2 ** (8 * samples.dtype.itemsize - 1) - (samples.dtype.kind == "u")
    frame = pd.DataFrame(values).rename(columns=lambda channel: f"x{channel}")
    return Table(frame.assign(time=np.arange(len(frame)) / max(rate, 1)), name, kind="signal")
