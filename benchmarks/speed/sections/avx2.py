"""Both sides held to AVX2: Numba compiles for Haswell, OpenBLAS runs its Haswell kernel, NumPy leaves out AVX-512."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_dispatch__, __cpu_features__

from benchmarks.speed.inputs import CACHE, Inputs
from benchmarks.speed.report import Row
from benchmarks.speed.sections import identify, scoring
from benchmarks.speed.timing import module

WIDER = [name for name in __cpu_dispatch__ if name == "X86_V4" or name.startswith("AVX512")]
VARIABLES = {
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "+avx2,+fma",
    "NUMBA_CACHE_DIR": str(CACHE / "avx2"),
    "OPENBLAS_CORETYPE": "Haswell",
    "NPY_DISABLE_CPU_FEATURES": " ".join(WIDER),
}


def run(inputs: Inputs) -> Iterator[Row]:
    """In a child, since each library reads its variable only as it loads."""
    if not __cpu_features__.get("AVX2"):
        raise RuntimeError("this processor has no AVX2")
    for line in module(__name__, inputs.speech, *["--quick"] * inputs.quick, **VARIABLES)().splitlines():
        case, *figures = json.loads(line)
        yield f"AVX2: {case}", *figures


if __name__ == "__main__":
    own = Inputs(Path(sys.argv[1]), quick="--quick" in sys.argv)
    for row in *scoring.run(own), *identify.run(own):
        print(json.dumps(row))
