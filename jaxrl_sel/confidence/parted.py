"""A confidence set on counts whose crowded states are kept apart."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.confidence.bounds import Bounds, bounds_of, favourite, first_memory
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Favourite, Rows
from jaxrl_sel.core.crowded import Crowded, with_rows
from jaxrl_sel.core.protocols import Spec
from jaxrl_sel.core.tables import gather
from jaxrl_sel.core.trees import Array, Number


@dataclasses.dataclass(frozen=True)
class _Joined:
    """One `RowSet` for most states, and another for the crowded `states`."""

    most: Any
    crowded: Any
    states: Array

    def __call__(self, bias: jax.Array) -> Array:
        return with_rows(self.most(bias), self.states, self.crowded(bias))

    def favourite(self, bias: jax.Array) -> Favourite:
        most, crowded = (favourite(part, bias) for part in (self.most, self.crowded))
        return jax.tree.map(lambda a, b: with_rows(a, self.states, b), most, crowded)

    def contains(self, rows: Rows) -> Array:
        own = jax.tree.map(lambda table: gather(table, self.states), rows)
        return with_rows(self.most.contains(rows), self.states, self.crowded.contains(own))


def crowded_memory(confidence: Any, spec: Spec) -> Any:
    """The set's first memory for the crowded states, if there are any."""
    if spec.crowded is None:
        return None
    return first_memory(confidence, Spec(len(spec.crowded), spec.n_actions, spec.capacity))


def with_crowded(
    bounds: Bounds, confidence: Any, own: Estimate, crowded: Crowded, delta: Number, memory: Any
) -> tuple[Bounds, Any]:
    """`bounds`, with the same set on the dense rows of the `crowded` states, and its memory."""
    dense = own.part(lambda table: gather(table, crowded.states))
    dense = dataclasses.replace(dense, transitions=crowded.transitions, successors=None)
    apart, memory = bounds_of(confidence, dense, delta, memory)
    joined: Any = _Joined(bounds.transitions, apart.transitions, crowded.states)
    return bounds._replace(transitions=joined), memory


def with_likeliest(own: Estimate, crowded: Crowded) -> Estimate:
    """`own`, with the K likeliest next states of each crowded pair in its slots, for pooling."""
    states = jnp.arange(crowded.table.shape[1], dtype=np.int32)

    def likeliest(left: Array, _: None) -> tuple[Array, Rows]:
        most = left.max(-1)
        state = jnp.where(left == most[..., None], states, len(states)).min(-1)
        rest = jnp.where(states == state[..., None], 0, left)
        return rest, Rows(most, jnp.where(most > 0, state, -1))

    _, slots = lax.scan(likeliest, crowded.transitions, length=own.transitions.shape[-1])
    transitions, successors = jax.tree.map(
        lambda table, rows: with_rows(table, crowded.states, jnp.moveaxis(rows, 0, -1)),
        Rows(own.transitions, own.successors),
        slots,
    )
    return dataclasses.replace(own, transitions=transitions, successors=successors, cut=True)
