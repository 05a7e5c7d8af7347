"""Differential Q-learning (Wan, Naik and Sutton 2021)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxrl_sel._util.checks import fraction, non_negative
from jaxrl_sel._util.pytrees import Array, Number, pytree
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.world import Spec, check_states
from jaxrl_sel.counts.available import actions_in, if_available
from jaxrl_sel.ops.indexing import add, at, once, reduce_max
from jaxrl_sel.ops.random import categorical, uniform


class QState(NamedTuple):
    """The differential action `values` Q, and the estimate g of the `gain`.

    Q is -inf for the pairs that are not `available`.
    """

    values: Float[Array, "S A"]
    gain: Float[Array, ""]
    available: Bool[Array, "S A"] | None = None


@pytree
class QLearning(PerStep):
    """The agent that `q_learning` returns, which describes its fields."""

    step_size: Number
    eta: Number
    epsilon: Number
    first_gain: Number

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> QState:
        values = jnp.zeros((check_states(spec).capacity, spec.n_actions), np.float32)
        return QState(
            if_available(spec.available, values), jnp.float32(self.first_gain), spec.available
        )

    def act(self, state: QState, observation: Array, key: jax.Array) -> Array:
        explore, pick = uniform(jax.random.bits(key, (2,), np.uint32))
        values = at(state.values, observation)
        candidates = (values >= reduce_max(values)) | (explore < self.epsilon)
        candidates = if_available(actions_in(state.available, observation), candidates, False)
        return categorical(jnp.float32(candidates), pick)

    def update(self, state: QState, step: Transition) -> tuple[QState, Array]:
        (values, gain, available), pair = state, (step.observation, step.action)
        target = step.reward - gain + reduce_max(at(values, step.next_observation))
        td_error = target - at(values, *pair)
        # Without `once`, XLA would compute this again for the gain, and copy Q to do so.
        change = once(jnp.float32(self.step_size) * td_error)
        gain += jnp.float32(self.eta) * change
        return QState(add(values, change, *pair), gain, available), jnp.bool(False)

    def diagnostics(self, state: QState, t: Array) -> dict[str, Array]:
        return {"estimated_gain": state.gain}

    def describe(self) -> Description:
        return Description(
            "differential Q-learning",
            {name: float(value) for name, value in vars(self).items()},
            "Wan, Naik and Sutton 2021, as in its authors' average-reward-methods",
        )


def q_learning(
    step_size: float = 0.1, *, eta: float = 0.01, epsilon: float = 0.01, first_gain: float = 1.0
) -> QLearning:
    """Differential Q-learning, with ε-greedy exploration.

    It is Q-learning for the average reward (Wan, Naik and Sutton 2021): there is no discount, and
    an estimate g of the gain is subtracted from each reward. After a step (s, a, r, s'):

        δ = r - g + max Q(s', ·) - Q(s, a)
        Q(s, a) ← Q(s, a) + α δ
        g ← g + η α δ

    Q starts at 0, and ties between greedy actions are broken at random. The agent records g as the
    diagnostic "estimated_gain".

    Args:
      step_size: α, from 0 to 1.
      eta: η, the step size of g as a multiple of α.
      epsilon: ε, the probability of playing a uniformly random action.
      first_gain: the initial g, for rewards scaled to [0, 1]. A high one encourages exploration:
        while g is too high, actions that were tried look worse than untried ones.

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> js.agents.q_learning(0.05)
      <differential Q-learning: step_size=0.05, eta=0.01, epsilon=0.01, first_gain=1.0>
    """
    return QLearning(
        fraction("step_size", step_size),
        non_negative("eta", eta),
        fraction("epsilon", epsilon),
        fraction("first_gain", first_gain),
    )
