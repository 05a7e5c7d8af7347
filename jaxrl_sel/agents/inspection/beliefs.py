"""What an optimistic agent ended a run with."""

from typing import Any, NamedTuple

from jaxtyping import Float, Int

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.agents.optimism.planner import OptimisticState


class Beliefs(NamedTuple):
    """An optimistic agent's last plan.

    Attributes:
      policy: The action in each state.
      values: The optimistic bias.
      classes: The classes or clusters that it pooled over, or None.
    """

    policy: Int[Array, " S"]
    values: Float[Array, " S"]
    classes: Int[Array, "S A"] | None


def beliefs(run: Any) -> Beliefs:
    """The last plan of an optimistic agent.

    Args:
      run: What `js.simulate` gave for that agent.

    Returns:
      Its `policy` [S], its optimistic bias as `values` [S], and the `classes` [S, A] that it pooled
      over, or None.

    Example:
      >>> run = js.simulate(js.envs.river_swim(6), js.agents.ucrl2(), js.key(0), 1000)
      >>> js.agents.beliefs(run).policy.shape
      (6,)
    """
    agent = getattr(getattr(run, "final_state", None), "agent", None)
    state = getattr(agent, "planner", None)
    if not isinstance(state, OptimisticState):
        raise TypeError("beliefs takes a run from js.simulate of an optimistic agent")
    return Beliefs(run.final_state.agent.plan.policy, state.bias, state.classes)
