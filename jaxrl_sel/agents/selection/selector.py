"""Planners on the states of representations."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp

from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.agent_traits import check_names, has_method
from jaxrl_sel.core.descriptions import Described, Description, describe
from jaxrl_sel.core.planner import Plan, Planner, Selector, StateMap, TableGrowth, checked_plan
from jaxrl_sel.core.protocols import Spec
from jaxrl_sel.core.stop_rules import StopRule
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.size_buckets import cropped
from jaxrl_sel.representations.fitting import fit
from jaxrl_sel.representations.model import Representation, check_models


@pytree
class OverModels(Selector, Described):
    """What all selectors share: candidate representations, and a planner to run on them."""

    models: tuple[Representation, ...]
    base: Any

    def state_map(self, world: Any, growth: TableGrowth) -> StateMap:
        return fit(self.models, world, growth)

    def bases(self, spec: Spec) -> Any:
        """[J] the base learner's first state, for each model."""
        return jax.tree.map(
            lambda leaf: jnp.broadcast_to(leaf, (len(self.models), *jnp.shape(leaf))),
            self.base.init(spec),
        )

    def settings(self) -> dict[str, Any]:
        base = describe(self.base)
        return {"models": [m.name for m in self.models], "base": base.label, **base.settings}


def plan_on(
    base: Planner,
    own: Any,
    model_counts: ModelCounts,
    model: Number,
    key: jax.Array,
    t: Array,
    ignored: Counts | None = None,
) -> tuple[Any, Plan]:
    """`base.plan` from its `own` state, on a model's counts less any that are `ignored`."""

    def work(counts: Counts) -> tuple[Any, Plan]:
        spec = Spec(*counts.transitions.shape)
        if ignored is not None:
            counts = counts.since(cropped(ignored, counts.tallies))
        return checked_plan(base, cropped(own, jax.eval_shape(base.init, spec)), counts, key, t)

    if any(map(jnp.ndim, jax.tree.leaves(base))):  # it holds tables of its own, such as classes
        return work(model_counts.counts(model))
    return model_counts.on_unpadded(model, work)


def with_selector_rules(
    plan: Plan, model: Array, rules: tuple[StopRule, ...], notes: dict[str, Array]
) -> Plan:
    """A base learner's `plan` on `model`, with a selector's further `rules` and `notes`."""
    check_names("a Plan's notes", plan.notes or {}, notes)
    notes = {**(plan.notes or {}), **notes}
    return dataclasses.replace(plan, rules=(*plan.rules, *rules), model=model, notes=notes)


@pytree
class On(OverModels):
    """The base learner on model number `choice` alone. All choices share one program."""

    choice: int

    def state_map(self, world: Any, growth: TableGrowth) -> StateMap:
        model_stack = fit(self.models, world, growth)
        return model_stack if len(self.models) == 1 else model_stack.only(self.choice)

    def init(self, spec: Spec) -> Any:
        return self.base.init(spec)

    def plan(
        self, state: Any, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[Any, Plan]:
        return plan_on(self.base, state, model_counts, 0, key, t)

    def describe(self) -> Description:
        base, name = describe(self.base), self.models[self.choice].name
        return dataclasses.replace(
            base,
            label=f"{base.label} on {name}",
            settings={**base.settings, "models": [name]},
            proof=False,  # the base's bound holds only if the model is Markov
        )


def on(model: Representation, base: Planner) -> On:
    """Run the planner `base` on the states of `model`, as if they were Markov.

    It sees only the states that can occur in a finite world, or those seen so far in another.
    """
    return On(check_models([model]), check_base(base), 0)


def check_base(base: Any) -> Planner:
    """`base`, if it is a planner over one set of states."""
    if not has_method(base, "plan") or has_method(base, "act") or isinstance(base, Selector):
        raise TypeError(
            f"the base learner must be a planner such as ucrl2(), not {describe(base).label}"
        )
    return base
