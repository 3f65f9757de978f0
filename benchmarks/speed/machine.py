"""The hardware and the libraries behind the figures."""

import platform
import re
from importlib.metadata import version
from pathlib import Path

import llvmlite.binding
import threadpoolctl

from benchmarks.speed.timing import CORES

LIBRARIES = "numba numpy onnxruntime librosa kaldi-native-fbank sherpa-onnx"


def blas_kernels() -> str:
    pools = (pool for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas")
    return ", ".join(sorted({f"{pool['internal_api']} {pool.get('architecture')}" for pool in pools}))


def describe() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = f"{model[1] if model else platform.machine()} ({llvmlite.binding.get_host_cpu_name()})"
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES.split())
    return f"{processor}, {len(CORES)} cores; Python {platform.python_version()}, {libraries}, {blas_kernels()}."
