"""What a command costs before it does any work: the first run's compiling, and a warm start."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir

from common import peak_memory, print_table

from amiss import samples

FIT = sys.executable, "-m", "amiss", "fit", "normal.csv", "-o", "model"
CHECK = sys.executable, "-m", "amiss", "check", "model", "today.csv"
LIBRARIES = sys.executable, "-c", "import pandas, pyarrow.parquet, numba"


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["NUMBA_CACHE_DIR"] = folder
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        for name, frame in zip(("normal.csv", "today.csv"), samples.metrics(), strict=True):
            frame.to_csv(name, index=False)
        rows = [("The first `fit`", f"{seconds(FIT):.1f}", ""), ("The first `check`", f"{seconds(CHECK):.1f}", "")]
        for name, command in (("A later `check` of 864 rows", CHECK), ("Importing its libraries alone", LIBRARIES)):
            rows.append((name, f"{min(seconds(command) for _ in range(5)):.2f}", f"{peak_memory(command):.0f}"))
    print_table(["Run", "Seconds", "Peak MB"], rows)
