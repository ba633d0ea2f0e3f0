"""How wide a row of lanes is on this processor: four of its widest registers."""

import llvmlite.binding
from numba import config

REGISTERS = 4  # in a row of lanes


def _register_bytes() -> int:
    """The size of the widest register of the processor that numba compiles for."""
    features = config.CPU_FEATURES or ""
    if not features and not config.CPU_NAME:
        features = llvmlite.binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 64
    if "+avx" in features:
        return 32
    return 16


BYTES = REGISTERS * _register_bytes()
