"""Runs a planner, the base learner, on the states of a representation."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Int

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.descriptions import Described, describe
from jaxrl_sel.core.internal.model_planner import ModelPlanner, checked_plan
from jaxrl_sel.core.internal.state_map import StateMap, TableGrowth
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.size_buckets import cropped
from jaxrl_sel.representations.fitting import fit
from jaxrl_sel.representations.model import Representation, check_models


@pytree
class OverModels(ModelPlanner, Described):
    """What `on` and every selector hold: representations, and a planner to run on them."""

    models: tuple[Representation, ...]
    base: Planner

    def state_map(self, world: World, growth: TableGrowth) -> StateMap:
        check_base(self.base)
        return fit(check_models(self.models), world, growth)


def is_planner(thing: Any) -> bool:
    """Whether it is a planner over one set of states, and so neither an agent nor a selector."""
    plans = has_method(thing, "plan") and not has_method(thing, "act")
    return plans and not isinstance(thing, ModelPlanner | type)


def check_base(base: Any) -> Planner:
    """`base`, if it is a planner."""
    if not is_planner(base):
        name = getattr(base, "__name__", None) or describe(base).label
        raise TypeError(f"the base learner must be a planner such as ucrl2(), not {name}")
    return base


def plan_on(
    base: Planner,
    state: Any,
    model_counts: ModelCounts,
    model: Int[Array, ""] | int,
    key: jax.Array,
    t: Int[Array, ""],
    ignored: Counts | None = None,
) -> tuple[Any, Plan]:
    """`base.plan` from its `state`, on a model's counts less any that are `ignored`.

    All tables are padded for the largest model, so a small one plans on only their first rows.
    """

    def plan(counts: Counts) -> tuple[Any, Plan]:
        spec = Spec(*counts.transitions.shape)
        if ignored is not None:
            counts = counts.since(cropped(ignored, counts.tallies))
        return checked_plan(base, cropped(state, jax.eval_shape(base.init, spec)), counts, key, t)

    if any(map(jnp.ndim, jax.tree.leaves(base))):  # it holds tables of full size, such as classes
        return plan(model_counts.counts(model))
    return model_counts.on_unpadded(model, plan)
