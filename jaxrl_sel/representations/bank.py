"""Several representations, numbered for one world and stepped together."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel.core.protocols import Representation, Spec, Transition
from jaxrl_sel.core.tables import at
from jaxrl_sel.core.trees import Array, is_concrete, pytree
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.representations.reachable import reachable


class Memory(NamedTuple):
    """Each model's memory [J], and the number of its state [J]."""

    memories: Array
    states: Array


@pytree
class Bank:
    """The `View` of J models in which only reachable states have a number.

    An optimistic learner would aim at an unreachable one for ever.

    Attributes:
      models: the representations.
      numberings: for each, [size] the number of each reachable state, in increasing order.
      spec: sizes that hold every model.
    """

    models: tuple[Representation, ...]
    numberings: tuple[Array, ...]
    spec: Spec

    def init(self, observation: Array) -> Memory:
        return self._remember([model.init(observation) for model in self.models])

    def update(self, memory: Memory, step: Transition) -> Memory:
        pairs = zip(self.models, memory.memories, strict=True)
        return self._remember([model.update(own, step) for model, own in pairs])

    def states(self, memory: Memory, observation: Array) -> Array:
        return memory.states

    def _remember(self, memories: list[Array]) -> Memory:
        triples = zip(self.models, self.numberings, memories, strict=True)
        states = [at(numbering, model.index(own)) for model, numbering, own in triples]
        return Memory(jnp.array(memories, np.int32), jnp.array(states))


def check_models(models: Any) -> tuple[Representation, ...]:
    """`models` as a tuple of at least one representation."""
    if not isinstance(models, Sequence) or not models:
        raise ValueError("models must be a list of at least one representation")
    for model in models:
        if not hasattr(model, "update"):
            raise TypeError(f"{model!r} is not a representation; see js.representations")
    return tuple(models)


def fit(models: tuple[Representation, ...], world: FiniteWorld) -> Bank:
    """Number the states of `models` that can occur in `world`."""
    for model in models:
        if model.n_observations < world.n_observations:
            raise ValueError(
                f"{model.name!r} reads {model.n_observations} different observations, "
                f"but this world has {world.n_observations}"
            )
    if is_concrete((models, world)):
        with jax.ensure_compile_time_eval():
            numberings, sizes, widest = _number(models, world)
        capacity, branching = int(sizes.max()), int(widest)
    else:
        # The search waits until the values are known, so the tables get room for any outcome.
        rooms = tuple(jax.ShapeDtypeStruct((model.size,), np.int32) for model in models)
        shapes = rooms, *(jax.ShapeDtypeStruct(shape, np.int32) for shape in ((len(models),), ()))
        numberings, sizes, _ = jax.pure_callback(
            _number, shapes, models, world, vmap_method="sequential"
        )
        capacity = max(model.size for model in models)
        branching = min(capacity, world.n_observations)
    return Bank(models, numberings, Spec(capacity, world.n_actions, branching, sizes))


def _number(
    models: tuple[Representation, ...], world: FiniteWorld
) -> tuple[tuple[Array, ...], Array, np.int32]:
    models, world = jax.tree.map(np.asarray, (models, world))
    masks, widths = zip(*(reachable(world, model) for model in models), strict=True)
    numberings = tuple(np.cumsum(mask, dtype=np.int32) - 1 for mask in masks)
    return numberings, np.array([mask.sum() for mask in masks], np.int32), np.int32(max(widths))
