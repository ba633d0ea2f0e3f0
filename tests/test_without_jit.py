"""With `NUMBA_DISABLE_JIT=1` kernels run as Python, for a debugger to step through. The answers are the same."""

import os
import pickle
import subprocess
import sys

import interpreted
import pandas as pd
import pytest

pytestmark = pytest.mark.xdist_group("without-jit")


@pytest.fixture(scope="module")
def without_jit(tmp_path_factory):
    path = tmp_path_factory.mktemp("interpreted") / "results.pickle"
    call = [sys.executable, "-W", "error", interpreted.__file__, path]
    subprocess.run(call, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("name", interpreted.RUNS)
def test_every_method_gives_the_same_result(without_jit, name):
    compiled = interpreted.RUNS[name]()
    assert compiled["amiss"].any()
    pd.testing.assert_frame_equal(without_jit[name], compiled, rtol=1e-4, atol=1e-6)
