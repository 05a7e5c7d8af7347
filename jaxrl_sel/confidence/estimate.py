"""The empirical MDP, from which a confidence set is built."""

import dataclasses
import math
from typing import Any, Self

import jax
import jax.numpy as jnp
from jaxtyping import Bool, Float, Int

from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.reachable import if_reachable
from jaxrl_sel.counts.rewards import square_unit
from jaxrl_sel.counts.rows import Rows, of_pairs
from jaxrl_sel.counts.transitions import TransitionCounts
from jaxrl_sel.ops.precision import as_real, real_type

_BY_PAIR = (
    *("visits", "rewards", "squares", "transitions", "successors", "classes"),
    *("available", "noise_scale"),
)


@pytree
class Estimate:
    """The empirical MDP: means for each pair, from its samples or from those of its whole class.

    Tables may have rows for padding and for unreachable states. So a confidence set should take its
    sizes from `n_states`, `n_pairs` and `n_groups`, and not from a shape.

    Attributes:
      visits: N(s, a), the number of samples behind each pair's means.
      rewards: Mean rewards, and 0 without samples. They are the true ones if `known_rewards`.
      squares: Mean squared rewards.
      transitions: How often the state in each of a pair's K slots followed, and 0 in unused slots.
      successors: The state in each slot, and -1 in unused slots. None if slot y is state y.
      n_states: S, less any padding and any states that cannot be reached.
      n_groups: The number of distinct estimates, for a union bound: `n_pairs`, or C if pooled.
      t: The time, from 1.
      n_actions: A.
      classes: The class that each pair was pooled over, from 0 to SA - 1, or None.
      known_rewards: Whether the learner was given the mean rewards.
      truncated: Whether some pairs have over K next states, and list only the most frequent. Their
        probabilities then sum to less than 1. A user's set gets such rows only if it asks.
      reachable: As in `Spec`. What a set says of the other states is not used.
      split_counts: If the rows are truncated and not pooled, the complete counts, for `Rowwise`.
      available: As in `Spec`. What a set says of the other pairs is not used.
      n_available: How many pairs of the real states are available, or None if all are.
      noise_scale: Each pair's σ as in `Spec`, or None if rewards lie in [0, 1].
    """

    visits: Int[Array, "S A"]
    rewards: Float[Array, "S A"]
    squares: Float[Array, "S A"]
    transitions: Int[Array, "S A K"]
    successors: Int[Array, "S A K"] | None
    n_states: int | Array
    n_groups: int | Array
    t: int | Array
    n_actions: int = static()
    classes: Int[Array, "S A"] | None = None
    known_rewards: bool = static(default=False)
    truncated: bool = static(default=False)
    reachable: Bool[Array, " S"] | None = None
    split_counts: TransitionCounts | None = None
    available: Bool[Array, "S A"] | None = None
    n_available: int | Array | None = None
    noise_scale: Float[Array, "S A"] | None = None

    @classmethod
    def of(
        cls, counts: Counts, t: int | Array, mean_rewards: Float[Array, "S A"] | None = None
    ) -> Self:
        """Each pair's means over its samples: r̂ = Σ r / N(s, a), and p̂(y) = N(s, a, y) / N(s, a).

        Args:
          counts: The samples. A run's `state.counts` has a first axis for its models, which is
            dropped if there is one model. If there are several, pick one with
            `jax.tree.map(lambda x: x[j], counts)`.
          t: The time, from 1.
          mean_rewards: The true mean rewards, if the learner knows them.

        Returns:
          The estimate, without pooling.

        Example:
          >>> counts = js.Counts.from_dense(np.array([[[3, 1]], [[0, 2]]]), np.ones((2, 1)))
          >>> js.confidence.Estimate.of(counts, t=7).probabilities.tolist()
          [[[0.75, 0.25]], [[0.0, 1.0]]]
        """
        if leading := counts.transitions.shape[:-3]:
            if math.prod(leading) > 1:
                raise ValueError(
                    f"these counts have the leading axes {list(leading)}, for models or for runs; "
                    "pick one entry with jax.tree.map(lambda x: x[j], counts)"
                )
            counts = jax.tree.map(lambda table: table[(0,) * len(leading)], counts)
        table, visits, n_states = counts.table, counts.visits, counts.real_states
        n = jnp.maximum(visits, 1).astype(real_type())
        known = mean_rewards is not None
        transitions, successors = table.most_frequent()
        estimate = cls(
            visits=visits,
            rewards=as_real(mean_rewards) if known else counts.rewards.value() / n,
            squares=counts.squares.value() / n,
            transitions=transitions,
            successors=successors,
            n_states=n_states,
            n_groups=n_states * visits.shape[1],
            t=t,
            n_actions=visits.shape[1],
            known_rewards=known,
            truncated=table.is_split,
            reachable=counts.reachable,
            split_counts=table if table.is_split else None,
        )
        if counts.available is not None:
            n_pairs = counts.real_pairs
            estimate = dataclasses.replace(
                estimate, available=counts.available, n_available=n_pairs, n_groups=n_pairs
            )
        if counts.noise_scale is None:
            return estimate
        scale = jnp.broadcast_to(as_real(counts.noise_scale), visits.shape)
        squares = estimate.squares * square_unit(scale)
        return dataclasses.replace(estimate, squares=squares, noise_scale=scale)

    def part(self, pairs: Int[Array, " N"]) -> Self:
        """The estimate of only some pairs.

        Args:
          pairs: Their numbers, each s·A + a.

        Returns:
          An estimate whose tables have the leading axes [N, 1]. Its sizes stay those of the world.
        """
        tables: dict[str, Any] = of_pairs({name: getattr(self, name) for name in _BY_PAIR}, pairs)
        return dataclasses.replace(self, **tables)

    def with_rows(self, rows: Rows) -> Self:
        """The same estimate with other counts of next states.

        Args:
          rows: The counts, with a row for each pair of this estimate.

        Returns:
          An estimate with these `transitions` and `successors`, and without `split_counts`.
        """
        transitions, successors = rows
        return dataclasses.replace(
            self, transitions=transitions, successors=successors, truncated=False, split_counts=None
        )

    def for_noise(self, radius: Float[Array, "S A"]) -> Float[Array, "S A"]:
        """Adapts a Hoeffding radius for rewards in [0, 1] to the noise of this world.

        Hoeffding's bound uses only that such rewards are sub-Gaussian with σ = 1/2.

        Args:
          radius: The radius for rewards in [0, 1].

        Returns:
          2σ times `radius` if there is a `noise_scale` σ, and otherwise `radius`.
        """
        return radius if self.noise_scale is None else 2 * self.noise_scale * radius

    @property
    def rows(self) -> Rows:
        """`transitions` and `successors` together."""
        return Rows(self.transitions, self.successors)

    @property
    def probabilities(self) -> Float[Array, "S A K"]:
        """p̂, the frequency of the state in each slot, and 0 in unused slots."""
        return self.transitions / jnp.maximum(self.visits, 1).astype(real_type())[..., None]

    @property
    def variances(self) -> Float[Array, "S A"]:
        """The empirical variances of the rewards."""
        return jnp.maximum(self.squares - self.rewards**2, 0)

    @property
    def n_pairs(self) -> int | Array:
        """The available pairs of the real states. If all are, that is SA, where S is `n_states`."""
        return self.n_states * self.n_actions if self.n_available is None else self.n_available

    @property
    def existing(self) -> Bool[Array, "S A"] | None:
        """Which pairs are available and in a reachable state, or None if `available` is None."""
        if self.available is None:
            return None
        return if_reachable(self.reachable, self.available, False)
