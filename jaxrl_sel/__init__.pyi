from . import (
    agents,
    confidence,
    core,
    envs,
    equivalence,
    pictures,
    planning,
    problems,
    representations,
)
from .agents import selection
from .conformance import check_agent, check_env
from .core import Counts
from .engine.simulation import Run, key, simulate, trajectory
from .engine.stepping import by_hand, replay
from .exact import diameter, solve
from .exact.lower_bound import lower_bound
from .problems.judged import problem
from .results import Results, Study, load, merge
from .sweeping.ranking import Ranking, rank
from .sweeping.sweeps import study, sweep
from .sweeping.varying import vary
from .version import __version__

__all__ = [
    "Counts",
    "Ranking",
    "Results",
    "Run",
    "Study",
    "__version__",
    "agents",
    "by_hand",
    "check_agent",
    "check_env",
    "confidence",
    "core",
    "diameter",
    "envs",
    "equivalence",
    "key",
    "load",
    "lower_bound",
    "merge",
    "pictures",
    "planning",
    "problem",
    "problems",
    "rank",
    "replay",
    "representations",
    "selection",
    "simulate",
    "solve",
    "study",
    "sweep",
    "trajectory",
    "vary",
]
