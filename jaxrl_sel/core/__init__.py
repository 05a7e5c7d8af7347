"""The protocols, and the data that passes between worlds, agents and the engine.

Axis letters throughout the package: S states, A actions, K next states of a pair, C classes,
J models, G groups of a stop rule, and N checkpoints.
"""

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.planner import Plan, Planner, Selector
from jaxrl_sel.core.protocols import Agent, Outcome, PerStep, Spec, Transition, World
from jaxrl_sel.core.rules import (
    ClassDoubling,
    PairDoubling,
    RewardTest,
    StepBudget,
    StopRule,
    Tally,
)
from jaxrl_sel.core.sums import Sum
from jaxrl_sel.core.traits import Declared, WorldTraits
from jaxrl_sel.core.trees import pytree, static

__all__ = [
    "Agent",
    "ClassDoubling",
    "Counts",
    "Declared",
    "Description",
    "Outcome",
    "PairDoubling",
    "PerStep",
    "Plan",
    "Planner",
    "RewardTest",
    "Selector",
    "Spec",
    "StepBudget",
    "StopRule",
    "Sum",
    "Tally",
    "Transition",
    "World",
    "WorldTraits",
    "pytree",
    "static",
]
