"""What to implement for a new world, agent, planner or stop rule, and the data that they exchange.

Every method is a pure function for one seed, which JAX traces. Every object is a pytree: decorate
its class with `pytree`. For a selector, see `js.selection`.

Axis letters throughout the package: S states, A actions, K next states of a pair, C classes,
J models (representations), G groups of a stop rule, and N checkpoints.
"""

from jaxrl_sel._util.pytrees import pytree, static
from jaxrl_sel.core.agent import Agent, PerStep, Transition
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.stop_rules import (
    ClassDoubling,
    PairDoubling,
    RewardTest,
    StepBudget,
    StopRule,
    Tally,
)
from jaxrl_sel.core.traits import Declared, WorldTraits
from jaxrl_sel.core.world import Outcome, Spec, World
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.ops.fixed_point import Sum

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
