"""How much amiss takes. Each limit is far above ordinary use, and keeps a mistake from filling the memory."""

import math
from contextlib import suppress
from pathlib import Path

from amiss.errors import AmissError

COLUMNS = 200_000  # The most columns of a table in a file.
METRICS = 2_500  # The most columns of metrics.
GROUPS = 100_000  # The most groups of a model.
LINE_BYTES = 2**24  # The longest line of a file.
ANY_UNPACKED = 2**28  # Any packed file may unpack to so many bytes.
PACKING = 250  # Beyond that, it may unpack to so many times its own size.
WORKING_ROOM = 12  # Reading an input whole takes about this many times its size.
# Where a container finds its memory limit, under cgroup v2 and v1.
CONTAINER_LIMITS = Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")


def most_unpacked(packed: int) -> int:
    """The bytes to which a file of `packed` bytes may unpack."""
    return max(ANY_UNPACKED, PACKING * packed)


def check_unpacked(name: object, packed: int, unpacked: int) -> None:
    """Refuse a packed file that unpacks to too many bytes."""
    if unpacked > most_unpacked(packed):
        raise AmissError(
            f"{name} unpacks to more than {most_unpacked(packed) >> 20:,} MB, which is the limit for a file "
            "of its size; if you trust it, unpack it first"
        )


def check(count: int, most: int, what: str, way_out: str) -> None:
    """Refuse a count above `most`. `what` begins the message, and has a `{}` for the count."""
    if count > most:
        raise AmissError(f"{what.replace('{}', f'{count:,}')}, and the limit is {most:,}; {way_out}")


def free_memory() -> float:
    """The bytes that this process can still take: of the machine's memory, its container's and its address space."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    address_space = math.inf
    if hasattr(psutil, "RLIMIT_AS"):
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit > 0:
            address_space = limit - used.vms
    return float(min(psutil.virtual_memory().available, _container_limit() - used.rss, address_space))


def _container_limit() -> float:
    """The container's memory limit in bytes, or infinity outside one. psutil reports the host's memory even inside."""
    for path in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # there is no such file, or it says `max`
            return int(path.read_text())
    return math.inf


def fits_in_memory(size: float) -> bool:
    """Whether an input with so many bytes of values can be read whole."""
    return WORKING_ROOM * size <= free_memory()
