"""Fast seed sweeps for average-reward reinforcement learning, in JAX."""

import lazy_loader

import jaxrl_sel.version  # noqa: F401  # which notes the time, before any other module is read

# The public names are listed in __init__.pyi. Each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
