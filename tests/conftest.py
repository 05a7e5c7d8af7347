import atexit
import ctypes
import gc
import os
import sys
import tempfile
from importlib.metadata import version

import hypothesis
import matplotlib
import psutil
import pytest

os.environ.setdefault("JAX_PLATFORMS", "cpu")  # "cuda,cpu" runs the tests on a GPU
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # which the workers then share

# Compiling takes most of the time, so all workers, commands and notebooks share one fresh cache.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    atexit.register(_cache.cleanup)
    os.environ["XDG_CACHE_HOME"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**32)  # with which JAX locks it
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
    # These make the programs' many small kernels compile sooner. Newer lines of JAX run without.
    if version("jax").startswith("0.10."):
        os.environ.setdefault(
            "XLA_FLAGS",
            "--xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1",
        )
gc.set_threshold(100_000)  # tracing makes many objects that last

matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")

_MAX_BYTES = 1.2e9  # of a worker's memory, beyond which it drops the programs that it holds


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """Choose how a test is compiled. Most runs are too short to repay optimising."""
    import jax  # which reads the variables that are set above

    quick = jax.default_backend() == "cpu" and not item.get_closest_marker("optimised")
    # The two kinds of program round differently, and `jit` would reuse one for the other.
    changed = quick != jax.config.values["jax_disable_most_optimizations"]
    jax.config.update("jax_disable_most_optimizations", quick)
    os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = str(quick)  # for commands and notebooks
    if changed or psutil.Process().memory_info().rss > _MAX_BYTES:
        jax.clear_caches()
        gc.collect()
        if sys.platform == "linux":  # whose allocator would otherwise keep the memory
            getattr(ctypes.CDLL(None), "malloc_trim", int)(0)
