"""Tabular learners that keep no counts, and learn from each step's temporal difference."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import fraction, non_negative, one_of
from jaxrl_sel._util.pytrees import Array, Number, narrow, pytree, static, tree_index, tree_update
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.descriptions import Description
from jaxrl_sel.core.world import Spec, check_states
from jaxrl_sel.ops.indexing import add, at, once, reduce_max, reduce_sum
from jaxrl_sel.ops.random import uniform

_OPTIMISERS = ("sgd", "adam", "adagrad", "rmsprop")


def _choice(weights: Array, draw: Array) -> Array:
    """An index with chances in proportion to `weights` [A], from a uniform `draw`."""
    index = jnp.arange(len(weights), dtype=np.int32)
    before = reduce_sum(jnp.where(index[:, None] < index, weights[:, None], 0))
    return jnp.where((before <= draw * reduce_sum(weights)) & (weights > 0), index, 0).max()


class QState(NamedTuple):
    """The differential action `values` [S, A], and the estimate of the `gain`."""

    values: Array
    gain: Array


@pytree
class QLearning(PerStep):
    """Made by `q_learning`."""

    step_size: Number
    eta: Number
    epsilon: Number
    first_gain: Number

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> QState:
        values = jnp.zeros((check_states(spec).capacity, spec.n_actions), np.float32)
        return QState(values, jnp.float32(self.first_gain))

    def act(self, state: QState, observation: Array, key: jax.Array) -> Array:
        explore, pick = uniform(jax.random.bits(key, (2,), np.uint32))
        values = at(state.values, observation)
        return _choice(jnp.float32((values >= reduce_max(values)) | (explore < self.epsilon)), pick)

    def update(self, state: QState, step: Transition) -> tuple[QState, Array]:
        (values, gain), pair = state, (step.observation, step.action)
        error = (
            step.reward - gain + reduce_max(at(values, step.next_observation)) - at(values, *pair)
        )
        change = once(jnp.float32(self.step_size) * error)  # or the gain would read a copy of Q
        gain += jnp.float32(self.eta) * change
        return QState(add(values, change, *pair), gain), jnp.bool(False)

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

    With δ = r - g + max Q(s', ·) - Q(s, a), each step adds α δ to Q(s, a), and η α δ to g.

    Args:
      step_size: α.
      eta: η.
      epsilon: ε, the chance of a uniform action.
      first_gain: where g starts. While it is too high, tried actions look worse than untried ones.
    """
    return QLearning(
        fraction("step_size", step_size),
        non_negative("eta", eta),
        fraction("epsilon", epsilon),
        fraction("first_gain", first_gain),
    )


class ActorCriticState(NamedTuple):
    """The policy's `logits` [S, A], an optimiser's state [S], the `values` [S] and the `gain`."""

    logits: Array
    optimiser: Any
    values: Array
    gain: Array


@pytree
class ActorCritic(PerStep):
    """Made by `actor_critic`. `optimiser` maps a learning rate to an optax optimiser."""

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
        own = narrow(jax.vmap(self._optimiser.init)(logits))
        return ActorCriticState(logits, own, logits[:, 0], jnp.float32(self.first_gain))

    def act(self, state: ActorCriticState, observation: Array, key: jax.Array) -> Array:
        logits = at(state.logits, observation)
        return _choice(
            jnp.exp(logits - reduce_max(logits)), uniform(jax.random.bits(key, (), np.uint32))
        )

    def update(self, state: ActorCriticState, step: Transition) -> tuple[ActorCriticState, Array]:
        here, values = step.observation, state.values
        error = step.reward - state.gain + at(values, step.next_observation) - at(values, here)
        logits, own = tree_index(state[:2], here)
        shifted = logits - reduce_max(logits)
        chances = jnp.exp(shifted) / reduce_sum(jnp.exp(shifted))
        played = jnp.arange(len(logits), dtype=np.int32) == step.action
        evening = jnp.float32(self.entropy) * chances * (reduce_sum(chances * shifted) - shifted)
        move, own = self._optimiser.update(error * (chances - played) - evening, own, logits)
        change = jnp.float32(self.step_size) * error
        actor = tree_update(state[:2], here, narrow((logits + move, own)))
        critic = add(values, change, here), state.gain + jnp.float32(self.eta) * change
        return ActorCriticState(*actor, *critic), jnp.bool(False)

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
    """A softmax policy on a table, that follows the gradient of a differential TD critic.

    With δ = r - g + V(s') - V(s), each step adds α δ to V(s) and η α δ to g, and the optimiser
    ascends δ ln π(a | s) plus an entropy bonus. Each state has its own optimiser state, which moves
    only when that state is visited.

    Args:
      optimiser: any optax optimiser, such as `optax.adam(0.01)`. Or its maker, `optax.adam`, or one
        of the names "sgd", "adam", "adagrad" and "rmsprop".
      learning_rate: for a maker or a name, by default 0.1. It can be swept without recompiling.
      step_size: α.
      eta: η.
      entropy: the weight of the bonus.
      first_gain: where g starts.
    """
    if isinstance(optimiser, str):
        import optax  # which takes a while to import

        optimiser = getattr(optax, one_of("optimiser", optimiser, _OPTIMISERS))
    if hasattr(optimiser, "update"):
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
