"""A tabular actor-critic for the average reward."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Float

from jaxrl_sel._util.checks import fraction, non_negative, one_of
from jaxrl_sel._util.pytrees import Array, Number, narrow, pytree, static, tree_index, tree_update
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.agent_traits import has_method
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.world import Spec, check_states
from jaxrl_sel.counts.available import actions_in, if_available
from jaxrl_sel.ops.indexing import add, at, reduce_max, reduce_sum
from jaxrl_sel.ops.random import categorical, uniform

_OPTIMISERS = ("sgd", "adam", "adagrad", "rmsprop")


class ActorCriticState(NamedTuple):
    """The actor's `logits` and `optimiser` state, and the critic's `values` V and `gain` g.

    Each leaf of the optimiser's state has a first axis for the S states. The logits of pairs that
    are not `available` are not used.
    """

    logits: Float[Array, "S A"]
    optimiser: Any
    values: Float[Array, " S"]
    gain: Float[Array, ""]
    available: Bool[Array, "S A"] | None = None


@pytree
class ActorCritic(PerStep):
    """The agent that `actor_critic` returns, which describes its fields.

    `optimiser` maps a learning rate to an optax optimiser, or is one if `learning_rate` is None.
    """

    learning_rate: Number | None
    step_size: Number
    eta: Number
    entropy: Number
    first_gain: Number
    optimiser: Any = static()

    @property
    def _optimiser(self) -> Any:
        if self.learning_rate is None:
            return self.optimiser
        return self.optimiser(jnp.float32(self.learning_rate))

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> ActorCriticState:
        logits = jnp.zeros((check_states(spec).capacity, spec.n_actions), np.float32)
        optimiser_state = narrow(jax.vmap(self._optimiser.init)(logits))
        critic = logits[:, 0], jnp.float32(self.first_gain)
        return ActorCriticState(logits, optimiser_state, *critic, spec.available)

    def act(self, state: ActorCriticState, observation: Array, key: jax.Array) -> Array:
        actions = actions_in(state.available, observation)
        logits = if_available(actions, at(state.logits, observation))
        weights = jnp.exp(logits - reduce_max(logits))
        return categorical(weights, uniform(jax.random.bits(key, (), np.uint32)))

    def update(self, state: ActorCriticState, step: Transition) -> tuple[ActorCriticState, Array]:
        s, values = step.observation, state.values
        td_error = step.reward - state.gain + at(values, step.next_observation) - at(values, s)
        logits, optimiser_state = tree_index(state[:2], s)
        actions = actions_in(state.available, s)
        shifted = if_available(actions, logits)
        shifted -= reduce_max(shifted)
        policy = jnp.exp(shifted) / reduce_sum(jnp.exp(shifted))
        shifted = if_available(actions, shifted, 0)
        played = jnp.arange(len(logits), dtype=np.int32) == step.action
        # The gradients in the logits of β H(π), and of the loss -δ ln π(a | s) - β H(π).
        bonus = jnp.float32(self.entropy) * policy * (reduce_sum(policy * shifted) - shifted)
        optimiser, gradient = self._optimiser, td_error * (policy - played) - bonus
        updates, optimiser_state = optimiser.update(gradient, optimiser_state, logits)
        change = jnp.float32(self.step_size) * td_error
        actor = tree_update(state[:2], s, narrow((logits + updates, optimiser_state)))
        critic = add(values, change, s), state.gain + jnp.float32(self.eta) * change
        return ActorCriticState(*actor, *critic, state.available), jnp.bool(False)

    def diagnostics(self, state: ActorCriticState, t: Array) -> dict[str, Array]:
        return {"estimated_gain": state.gain}

    def describe(self) -> Description:
        numbers = {k: float(v) for k, v in vars(self).items() if k != "optimiser" and v is not None}
        name = getattr(self.optimiser, "__name__", "your own")
        return Description("actor-critic", {"optimiser": name, **numbers})


def actor_critic(
    optimiser: str | Callable[..., Any] = "sgd",
    learning_rate: float | None = None,
    *,
    step_size: float = 0.1,
    eta: float = 0.01,
    entropy: float = 0.01,
    first_gain: float = 1.0,
) -> ActorCritic:
    """A tabular softmax policy, trained by policy gradient with a differential TD critic.

    The critic learns the values V and the gain g. After a step (s, a, r, s'):

        δ = r - g + V(s') - V(s)
        V(s) ← V(s) + α δ
        g ← g + η α δ

    The optimiser then moves the logits of s up the gradient of δ ln π(a | s) + β H(π(· | s)), where
    H is the entropy. Each state has a separate optimiser state, which is updated only when that
    state is visited. The agent records g as the diagnostic "estimated_gain".

    Args:
      optimiser: one of the names "sgd", "adam", "adagrad" and "rmsprop"; a function from a learning
        rate to an optax optimiser, such as `optax.adam`; or an optimiser, as `optax.adam(0.01)`.
      learning_rate: the actor's, by default 0.1, if `optimiser` is a name or a function. Changing
        it does not recompile.
      step_size: α, from 0 to 1.
      eta: η, the step size of g as a multiple of α.
      entropy: β, the weight of the entropy bonus.
      first_gain: the initial g, for rewards scaled to [0, 1].

    Returns:
      An agent for `simulate` or `sweep`.

    Example:
      >>> js.agents.actor_critic("adam", 0.01)
      <actor-critic: optimiser=adam, learning_rate=0.01, step_size=0.1, ...>
    """
    if isinstance(optimiser, str):
        import optax  # imported late, because it is slow to import

        optimiser = getattr(optax, one_of("optimiser", optimiser, _OPTIMISERS))
    if has_method(optimiser, "update"):
        if learning_rate is not None:
            raise ValueError("this optimiser has its learning rate; pass its maker, as optax.adam")
    elif callable(optimiser):
        learning_rate = non_negative(
            "learning_rate", 0.1 if learning_rate is None else learning_rate
        )
    else:
        raise TypeError(f"optimiser is {optimiser!r}; it must be an optax optimiser, or its maker")
    return ActorCritic(
        learning_rate,
        fraction("step_size", step_size),
        non_negative("eta", eta),
        non_negative("entropy", entropy),
        fraction("first_gain", first_gain),
        optimiser,
    )
