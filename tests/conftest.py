import atexit
import os
import tempfile

import hypothesis
import matplotlib

os.environ.setdefault("JAX_PLATFORMS", "cpu")  # "cuda,cpu" runs the tests on a GPU
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # which the workers then share
_cache = tempfile.TemporaryDirectory()  # for the command line's compilations
os.environ["XDG_CACHE_HOME"] = _cache.name
atexit.register(_cache.cleanup)
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
