"""Radii and confidence sets, each with its inner maximisation. All are pure functions."""

from jaxrl_sel._util.jax_defaults import export_under_defaults
from jaxrl_sel.confidence.bounds import Bounds, ConfidenceSet, RememberingSet
from jaxrl_sel.confidence.combinators import Intersection, Pooled
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.intervals import box
from jaxrl_sel.confidence.kl_intervals import kl_interval
from jaxrl_sel.confidence.kl_maximum import kl_ball, kl_balls
from jaxrl_sel.confidence.l1_maximum import l1_ball
from jaxrl_sel.confidence.radii import (
    hoeffding_radius,
    jaksch_reward_radius,
    jaksch_transition_radius,
    union_radii,
    weissman_radius,
)
from jaxrl_sel.confidence.region import BuiltSet, Region
from jaxrl_sel.confidence.rows import Rows, RowSet
from jaxrl_sel.confidence.rowwise import Rowwise
from jaxrl_sel.confidence.sets import jaksch, l1_bounds, laplace, remark_4, section_2
from jaxrl_sel.confidence.tight import Tight, missing_mass
from jaxrl_sel.confidence.variance import bernstein, bernstein_radius, ucrl3_interval, ucrl3_set

__all__ = [
    "Bounds",
    "BuiltSet",
    "ConfidenceSet",
    "Estimate",
    "Intersection",
    "Pooled",
    "Region",
    "RememberingSet",
    "RowSet",
    "Rows",
    "Rowwise",
    "Tight",
    "bernstein",
    "bernstein_radius",
    "box",
    "hoeffding_radius",
    "jaksch",
    "jaksch_reward_radius",
    "jaksch_transition_radius",
    "kl_ball",
    "kl_balls",
    "kl_interval",
    "l1_ball",
    "l1_bounds",
    "laplace",
    "missing_mass",
    "remark_4",
    "section_2",
    "ucrl3_interval",
    "ucrl3_set",
    "union_radii",
    "weissman_radius",
]

export_under_defaults(globals())
