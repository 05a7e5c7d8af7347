import atexit
import gc
import os
import tempfile

import hypothesis
import matplotlib

os.environ.setdefault("JAX_PLATFORMS", "cpu")  # "cuda,cpu" runs the tests on a GPU
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # which the workers then share

# Compiling takes most of the time, so all workers, commands and notebooks share one fresh cache.
if "PYTEST_XDIST_WORKER" not in os.environ:
    _cache = tempfile.TemporaryDirectory()
    atexit.register(_cache.cleanup)
    os.environ["XDG_CACHE_HOME"] = os.environ["JAX_COMPILATION_CACHE_DIR"] = _cache.name
    os.environ["JAX_COMPILATION_CACHE_MAX_SIZE"] = str(2**32)  # with which JAX locks it
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.3"
gc.set_threshold(100_000)  # tracing makes many objects that last

matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
