"""The true classes and profiles of a world (Asadi and Maillard 2018, Definition 1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxrl_sel._util.checks import refuse_masked
from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.ops.indexing import at, gather, put
from jaxrl_sel.ops.vectorised import is_vectorised

_DIGITS = 9  # probabilities that agree to this many decimals count as equal
_ROUNDING = 1e-12  # rewards whose relative difference is below this count as equal


class Structure(NamedTuple):
    """Which state-action pairs of a world are equivalent. `of` computes it.

    Attributes:
      classes: the class of each pair, from 0.
      profiles: the next states of each pair, likeliest first, padded with -1.
      n_classes: C, the number of classes that agents plan over. Classes that occur only in
        unreachable states are left out of C, and are numbered from C on. So is one class for all
        the unavailable pairs, whose profiles are empty.
    """

    classes: Int[np.ndarray, "S A"]
    profiles: Int[np.ndarray, "S A K"]
    n_classes: int


def of(env: FiniteWorld) -> Structure:
    """The true classes and profiles of a world, to give to an agent or to check its clusters.

    Two pairs are in one class if they have the same mean reward and the same sorted next-state
    distribution (Asadi and Maillard 2018, Definition 1 and Remark 2). It cannot be jitted.

    Args:
      env: one finite world.

    Returns:
      Its `Structure`. `c_ucrl2` and `tight_ucrl` take the `classes` and the `profiles`.

    Example:
      >>> truth = js.equivalence.of(js.envs.two_rooms(5, goal="teleport"))
      >>> truth.classes.size, truth.n_classes
      (84, 6)
    """
    if not isinstance(env, FiniteWorld) or env.rewards.ndim != 2:
        raise TypeError("classes are those of one finite world; make one with js.envs")
    exists = np.ones(env.rewards.shape, bool) if env.available is None else np.array(env.available)
    classes, profiles = np.array(true_classes(env)), np.where(exists[..., None], env.successors, -1)
    if env.reachable is not None and env.observations is None:
        exists &= np.asarray(env.reachable)[:, None]
    planned = classes[exists]
    unreachable = ~np.isin(classes, planned)
    classes = np.unique(classes + unreachable * classes.size, return_inverse=True)[1].astype(
        np.int32
    )
    return Structure(classes, profiles, len(np.unique(planned)))


def true_classes(env: FiniteWorld) -> Int[Array, "S A"]:
    """The `partition` of a world's pairs, in which those that are not available form one class."""
    rows, rewards = env.probabilities, env.rewards
    if env.available is not None:
        rows, rewards = rows * env.available[..., None], rewards * env.available
    return partition(rows, rewards)


def partition(rows: Float[Array, "S A K"], rewards: Float[Array, "S A"]) -> Int[Array, "S A"]:
    """The classes of state-action pairs with equal sorted rows and equal mean rewards.

    It is `of` for bare tables. It can be jitted, and then works in the precision of its arguments.

    Args:
      rows: the next-state distributions. The order of their entries does not matter.
      rewards: the mean rewards.

    Returns:
      The class of each pair, from 0.

    Example:
      >>> rows = np.array([[[0.9, 0.1], [0.5, 0.5]], [[0.1, 0.9], [0.9, 0.1]]])
      >>> js.equivalence.partition(rows, rewards=np.array([[0, 0], [0, 1.0]])).tolist()
      [[1, 0], [1, 2]]
    """
    refuse_masked("rows", rows)
    refuse_masked("rewards", rewards)
    if not is_concrete((rows, rewards)):
        labels = jax.ShapeDtypeStruct(rewards.shape, np.int32)
        return jax.pure_callback(partition, labels, rows, rewards, vmap_method="sequential")
    rows, rewards = np.sort(np.asarray(rows, float))[..., ::-1], np.asarray(rewards, float)
    signatures = np.concatenate([_reward_ranks(rewards)[..., None], rows.round(_DIGITS)], -1)
    signatures = np.concatenate([signatures, rows > 0], -1).reshape(rewards.size, -1)
    classes = np.unique(signatures, axis=0, return_inverse=True)[1]
    return classes.reshape(rewards.shape).astype(np.int32)


def _reward_ranks(rewards: np.ndarray) -> np.ndarray:
    """[S, A] the rank of each reward. Those that differ only by rounding have the same rank."""
    values, indices = np.unique(rewards, return_inverse=True)
    distinct = np.diff(values) > _ROUNDING * np.abs(values[1:])
    return np.cumsum(np.append(False, distinct))[indices]


def misassigned(
    clusters: Int[Array, "S A"],
    classes: Int[Array, "S A"],
    by_class: Int[Array, " S*A"] | None = None,
) -> Float[jax.Array, ""]:
    """The fraction of pairs that are not of the commonest true class in their cluster.

        1 - Σ over clusters c of (max over classes k of |c ∩ k|) / SA

    Splitting a class into several clusters does not raise it, so read it beside their number.

    Args:
      clusters: the learned labels, from 0 to SA - 1.
      classes: the true labels, from 0.
      by_class: the `argsort` of the flattened true labels, which saves a sort if it is at hand.

    Returns:
      The fraction, which is 0 if no cluster mixes classes.
    """
    if is_vectorised():  # the loop below would cost a GPU several launches for each pair
        clusters, classes = jax.lax.sort((jnp.ravel(clusters), jnp.ravel(classes)), num_keys=2)
        index = jnp.arange(clusters.size, dtype=np.int32)
        begins = (clusters != jnp.roll(clusters, 1)) | (classes != jnp.roll(classes, 1))
        streaks = index + 1 - jax.lax.cummax(jnp.where(begins, index, 0))
        commonest = jnp.zeros_like(index).at[clusters].max(streaks).sum(dtype=np.int32)
        return jnp.float32(len(index) - commonest) / len(index)
    order = jnp.argsort(classes, None) if by_class is None else by_class

    def count(table: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        cluster, label = pair
        latest, streak, longest = at(table, cluster)  # a class's pairs all come in one streak
        streak = jnp.where(label == latest, streak, 0) + 1
        return put(table, jnp.stack([label, streak, jnp.maximum(longest, streak)]), cluster), None

    pairs = gather(jnp.ravel(clusters), order), gather(jnp.ravel(classes), order)
    first: Array = jnp.zeros((len(order), 3), np.int32)
    longest = jax.lax.scan(count, first, pairs)[0][:, 2]
    return jnp.float32(len(order) - longest.sum(dtype=np.int32)) / len(order)
