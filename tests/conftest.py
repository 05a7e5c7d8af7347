import os

import hypothesis
import matplotlib

os.environ["JAX_PLATFORMS"] = "cpu"
matplotlib.use("agg")
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis.settings.load_profile("seeded")
