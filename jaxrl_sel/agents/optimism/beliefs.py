"""What an optimistic agent ended a run with."""

from typing import Any, NamedTuple

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.agents.optimism.planner import OptimisticState


class Beliefs(NamedTuple):
    """An optimistic agent's last plan.

    Attributes:
      policy: [S] the action in each state.
      values: [S] the optimistic bias.
      classes: [S, A] the classes or clusters that it pooled over, or None.
    """

    policy: Array
    values: Array
    classes: Array | None


def beliefs(run: Any) -> Beliefs:
    """The last plan of a `run` that `simulate` gave for an optimistic agent."""
    agent = getattr(getattr(run, "final_state", None), "agent", None)
    state = getattr(agent, "planner", None)
    if not isinstance(state, OptimisticState):
        raise TypeError("beliefs takes a run from js.simulate of an optimistic agent")
    return Beliefs(run.final_state.agent.plan.policy, state.bias, state.classes)
