"""A planner on the states of one representation."""

import dataclasses
from typing import Any

from jaxrl_sel.core.planner import Alone, Planner, View
from jaxrl_sel.core.protocols import Description, Representation, describe
from jaxrl_sel.core.trees import pytree
from jaxrl_sel.representations.bank import check_models, fit


@pytree
class On(Alone):
    """Made by `on`."""

    model: Representation

    def view(self, world: Any) -> View:
        return fit((self.model,), world)

    def describe(self) -> Description:
        base = describe(self.base)
        return dataclasses.replace(
            base,
            label=f"{base.label} on {self.model.name}",
            settings={**base.settings, "model": self.model.name},
            proof=False,  # the base's bound holds only if the model is Markov
        )


def on(model: Representation, base: Planner) -> On:
    """Run the planner `base` on the states of `model`, as if they were Markov.

    It sees only the states that can occur in the world, numbered in increasing order.
    """
    return On(check_base(base), *check_models([model]))


def check_base(base: Any) -> Planner:
    """`base`, if it is a planner over one set of states."""
    if not hasattr(base, "plan") or hasattr(base, "act") or hasattr(base, "view"):
        raise TypeError(
            f"the base learner must be a planner such as ucrl2(), not {describe(base).label}"
        )
    return base
