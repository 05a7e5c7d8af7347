"""A world from a user's own pure functions."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.checks import whole
from jaxrl_sel.core.protocols import Outcome, Spec
from jaxrl_sel.core.trees import Array, narrow, pytree, static
from jaxrl_sel.envs.finite import MAX_STATES


@pytree
class FunctionWorld:
    """Made by `from_function`."""

    begin: Callable[..., Any] = static()
    advance: Callable[..., Any] = static()
    n_actions: int = static()
    name: str = static()
    gain = None
    gap_scale = 1.0

    @property
    def spec(self) -> Spec:
        return Spec(0, self.n_actions, 0)

    def init(self, key: jax.Array) -> tuple[Any, Array]:
        state, observation = self.begin(key)
        return narrow((state, jnp.asarray(observation)))

    def step(self, state: Any, action: Array, key: jax.Array) -> tuple[Any, Outcome]:
        state, observation, reward = self.advance(state, action, key)
        state, observation = narrow((state, jnp.asarray(observation)))
        paid = jnp.asarray(reward, np.float32).reshape(())
        return state, Outcome(observation, paid, paid, jnp.float32(0))

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "n_actions": self.n_actions}


def from_function(
    init: Callable[[jax.Array], tuple[Any, Any]],
    step: Callable[[Any, Array, jax.Array], tuple[Any, Any, Any]],
    n_actions: int,
    name: str = "world",
) -> FunctionWorld:
    """A world of pure JAX functions, such as one with continuous observations.

    Agents see it through representations. Its g* is unknown, unless `js.problem` is given one.

    Args:
      init: maps a key to the first state, any pytree of arrays, and the first observation.
      step: maps the state, an action and a key to the next state, its observation, and a reward in
        [0, 1].
      n_actions: A.
      name: for titles and tables.
    """
    world = FunctionWorld(init, step, whole("n_actions", n_actions, 1, MAX_STATES), str(name))
    key = jax.eval_shape(jax.random.key, 0)
    try:
        first = jax.eval_shape(world.init, key)
        state, outcome = jax.eval_shape(world.step, first[0], np.int32(0), key)
    except (TypeError, ValueError) as error:
        raise ValueError(
            "init(key) must give (state, observation), and step(state, action, key) must give "
            f"(state, observation, reward), as pure JAX functions: {str(error).splitlines()[0]}"
        ) from error
    before, after = (
        jax.tree.map(lambda x: f"{x.dtype}{list(x.shape)}", pair)
        for pair in (first, (state, outcome.observation))
    )
    if before != after:
        raise ValueError(
            f"init gives a state and an observation of {before}, but step gives {after}"
        )
    return world
