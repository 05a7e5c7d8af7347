"""Radii and confidence sets, each with its inner maximisation. All are pure functions."""

from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.l1 import l1_ball
from jaxrl_sel.confidence.radii import (
    hoeffding_radius,
    jaksch_reward_radius,
    jaksch_transition_radius,
    weissman_radius,
)
from jaxrl_sel.confidence.sets import Bounds, ConfidenceSet, jaksch, l1_bounds, laplace

__all__ = [
    "Bounds",
    "ConfidenceSet",
    "Estimate",
    "hoeffding_radius",
    "jaksch",
    "jaksch_reward_radius",
    "jaksch_transition_radius",
    "l1_ball",
    "l1_bounds",
    "laplace",
    "weissman_radius",
]
