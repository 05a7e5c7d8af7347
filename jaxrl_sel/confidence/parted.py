"""A confidence set on counts whose crowded states are kept apart."""

import dataclasses
from typing import Any

import jax

from jaxrl_sel._util.pytrees import Array, Number
from jaxrl_sel.confidence.bounds import Bounds, bounds_of, favourite, first_memory
from jaxrl_sel.confidence.estimate import Estimate, of_pairs
from jaxrl_sel.confidence.rows import Favourite, Rows
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.crowded import Crowded


@dataclasses.dataclass(frozen=True)
class _Joined:
    """One `RowSet` for `most` pairs, and another for those of the `crowded` states."""

    most: Any
    apart: Any
    crowded: Crowded

    def __call__(self, bias: jax.Array) -> Array:
        return self.crowded.over(self.most(bias), self.apart(bias))

    def favourite(self, bias: jax.Array) -> Favourite:
        return self.crowded.over(favourite(self.most, bias), favourite(self.apart, bias))

    def contains(self, rows: Rows) -> Array:
        apart = self.apart.contains(of_pairs(rows, self.crowded.pairs))
        return self.crowded.over(self.most.contains(rows), apart)


def crowded_memory(confidence: Any, spec: Spec) -> Any:
    """The set's first memory for the crowded states, if there are any."""
    if spec.crowded is None:
        return None
    return first_memory(confidence, Spec(len(spec.crowded) * spec.n_actions, 1, spec.capacity))


def with_crowded(
    bounds: Bounds, confidence: Any, own: Estimate, crowded: Crowded, delta: Number, memory: Any
) -> tuple[Bounds, Any]:
    """`bounds`, with `confidence` on the dense rows of the `crowded` states, and its memory."""
    dense = own.part(crowded.pairs)
    dense = dataclasses.replace(dense, transitions=crowded.transitions, successors=None)
    apart, memory = bounds_of(confidence, dense, delta, memory)
    joined: Any = _Joined(bounds.transitions, apart.transitions, crowded)
    return bounds._replace(transitions=joined), memory


def with_likeliest(own: Estimate, crowded: Crowded) -> Estimate:
    """`own`, with the K likeliest next states of each crowded pair in its slots, for pooling."""
    transitions, successors = crowded.with_likeliest(own.transitions, own.successors)
    return dataclasses.replace(own, transitions=transitions, successors=successors, cut=True)
