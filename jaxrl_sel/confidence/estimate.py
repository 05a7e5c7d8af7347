"""The empirical MDP, from which a confidence set is built."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.pytrees import Array, Number, T, pytree, static
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.ops.indexing import gather


def of_pairs(tables: T, pairs: Array) -> T:
    """[N, 1, ...] the entries of `pairs` [N] in each of `tables` [S, A, ...]."""
    return jax.tree.map(lambda table: gather(table.reshape(-1, 1, *table.shape[2:]), pairs), tables)


@pytree
class Estimate:
    """Empirical means for each pair, from its own samples or from those of its class.

    Attributes:
      visits: [S, A] samples behind each pair's figures.
      rewards: [S, A] mean rewards; 0 without samples. They are the true ones if `known_rewards`.
      squares: [S, A] mean squared rewards.
      transitions: [S, A, K] how often each next state followed; 0 in unused slots.
      successors: [S, A, K] those states, with -1 in unused slots. None if slot y is state y.
      n_states: S, less any padding and any states that cannot be reached.
      n_groups: the number of distinct estimates, for a union bound: SA, or C after pooling.
      t: the time, from 1.
      n_actions: A.
      classes: [S, A] the class that each pair was pooled over, from 0 to SA - 1, or None.
      known_rewards: whether the learner was told the mean rewards.
      cut: whether some rows list only their K likeliest next states, and so sum to less than 1.
      reachable: [S] as in `Spec`, or None. What a set says of the other states is not used.
    """

    visits: Array
    rewards: Array
    squares: Array
    transitions: Array
    successors: Array | None
    n_states: Number
    n_groups: Number
    t: Number
    n_actions: int = static()
    classes: Array | None = None
    known_rewards: bool = static(default=False)
    cut: bool = static(default=False)
    reachable: Array | None = None

    @classmethod
    def of(cls, counts: Counts, t: Number, mean_rewards: Array | None = None) -> Self:
        """Each pair's own estimate at time `t`, with any known `mean_rewards` [S, A].

        A planner's `state.counts` has a first axis for its models. It is dropped if there is one
        model. If there are several, pick one: `jax.tree.map(lambda x: x[j], counts)`.
        """
        if leading := counts.transitions.shape[:-3]:
            if math.prod(leading) > 1:
                raise ValueError(
                    f"these counts have the leading axes {list(leading)}, for models or for runs; "
                    "pick one entry with jax.tree.map(lambda x: x[j], counts)"
                )
            counts = jax.tree.map(lambda table: table[(0,) * len(leading)], counts)
        visits, n_states = counts.visits, counts.real_states
        n = jnp.maximum(visits, 1).astype(np.float32)
        known = mean_rewards is not None
        return cls(
            visits=visits,
            rewards=jnp.float32(mean_rewards) if known else counts.rewards.value() / n,
            squares=counts.squares.value() / n,
            transitions=counts.transitions,
            successors=counts.successors,
            n_states=n_states,
            n_groups=n_states * visits.shape[1],
            t=t,
            n_actions=visits.shape[1],
            known_rewards=known,
            reachable=counts.reachable,
        )

    def part(self, pairs: Array) -> Self:
        """[N, 1, ...] the estimate of `pairs` [N], each s·A + a. Its sizes stay the world's."""
        names = "visits", "rewards", "squares", "transitions", "successors", "classes"
        tables: dict[str, Any] = of_pairs({name: getattr(self, name) for name in names}, pairs)
        return dataclasses.replace(self, **tables)

    @property
    def probabilities(self) -> Array:
        """[S, A, K] frequencies of the next states; 0 in unused slots."""
        return self.transitions / jnp.maximum(self.visits, 1).astype(np.float32)[..., None]

    @property
    def variances(self) -> Array:
        """[S, A] of the rewards."""
        return jnp.maximum(self.squares - self.rewards**2, 0)

    @property
    def n_pairs(self) -> Number:
        """SA, for the `n_states`."""
        return self.n_states * self.n_actions
