"""`on`: a planner on one given representation."""

import dataclasses
from typing import Any

import jax

from jaxrl_sel._util.pytrees import Array, pytree
from jaxrl_sel.agents.selection.base_learner import OverModels, check_base, plan_on
from jaxrl_sel.core.descriptions import Description, describe
from jaxrl_sel.core.internal.state_map import StateMap, TableGrowth
from jaxrl_sel.core.planner import Plan, Planner
from jaxrl_sel.core.world import Spec, World
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.precision import widened
from jaxrl_sel.representations.fitting import fit
from jaxrl_sel.representations.model import Representation, check_models


@pytree
class On(OverModels):
    """The base learner on model number `choice` alone. All choices share one compiled program.

    It takes no turns, so its state is the base learner's, as `beliefs` and `record` expect.
    """

    choice: int

    def state_map(self, world: World, growth: TableGrowth) -> StateMap:
        model_stack = fit(self.models, world, growth)
        return model_stack if len(self.models) == 1 else model_stack.only(self.choice)

    def first_state(self, spec: Spec, model_counts: ModelCounts, key: jax.Array) -> Any:
        return widened(self.base.init(spec))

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
    """Runs a planner on the states of one representation, as if they were Markov.

    In a finite world the planner's states are those of the model that can occur. In any other they
    are those seen so far. On the smallest Markov model, this is the oracle that a selector is
    compared with.

    Args:
      model: The representation.
      base: The planner, such as `ucrl2()`.

    Returns:
      An agent. After a sweep, `results.policy` gives its last policy.

    Example:
      >>> agent = js.agents.on(js.representations.window(2, 6), js.agents.ucrl2())
      >>> agent.describe().label
      'UCRL2... on last 2 observations'
    """
    return On(check_models([model]), check_base(base), 0)
