"""Fast seed sweeps for average-reward reinforcement learning, in JAX."""

from importlib.metadata import version

from jaxrl_sel import (
    agents,
    confidence,
    core,
    envs,
    equivalence,
    planning,
    problems,
    representations,
)
from jaxrl_sel.core import Counts
from jaxrl_sel.engine.run import Run, key, simulate
from jaxrl_sel.exact import diameter, solve
from jaxrl_sel.results import Results, load
from jaxrl_sel.sweeps import sweep

__version__ = version("jaxrl_sel")
__all__ = [
    "Counts",
    "Results",
    "Run",
    "agents",
    "confidence",
    "core",
    "diameter",
    "envs",
    "equivalence",
    "key",
    "load",
    "planning",
    "problems",
    "representations",
    "simulate",
    "solve",
    "sweep",
]
