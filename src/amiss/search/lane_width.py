"""How wide a row of lanes is on this processor: four of its widest registers."""

import llvmlite.binding
from numba import config

_FEATURES = config.CPU_FEATURES or ("" if config.CPU_NAME else llvmlite.binding.get_host_cpu_features().flatten())
BYTES = 4 * (64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16)
