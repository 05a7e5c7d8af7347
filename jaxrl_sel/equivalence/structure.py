"""The true classes and profiles of a world (Asadi and Maillard 2018, Definition 1)."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import refuse_masked
from jaxrl_sel._util.pytrees import Array, is_concrete
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.ops.indexing import at, gather, put

_DIGITS = 9  # probabilities that agree this far are equal
_ROUNDING = 1e-12  # and so are rewards that differ by less than this share of their own size


class Structure(NamedTuple):
    """Which pairs of a world are equivalent.

    Attributes:
      classes: [S, A] the class of each pair, from 0.
      profiles: [S, A, K] its next states, likeliest first, padded with -1.
      n_classes: C, the classes with a pair that agents are told of. Any others have later numbers.
    """

    classes: np.ndarray
    profiles: np.ndarray
    n_classes: int


def of(env: FiniteWorld) -> Structure:
    """Group the pairs that have the same mean reward and the same sorted transition row."""
    if not isinstance(env, FiniteWorld) or env.rewards.ndim != 2:
        raise TypeError("classes are those of one finite world; make one with js.envs")
    classes, reachable = np.asarray(partition(env.probabilities, env.rewards)), env.spec.reachable
    told = classes if reachable is None or env.observations is not None else classes[reachable]
    hidden = ~np.isin(classes, told)
    classes = np.unique(classes + hidden * classes.size, return_inverse=True)[1].astype(np.int32)
    return Structure(classes, np.array(env.successors), len(np.unique(told)))


def partition(rows: Array, rewards: Array) -> Array:
    """[S, A] the class of each pair, from 0, given its row [S, A, K] and its mean reward [S, A].

    It can be jitted, and then works in the precision of its arguments.
    """
    refuse_masked("rows", rows)
    refuse_masked("rewards", rewards)
    if not is_concrete((rows, rewards)):
        labels = jax.ShapeDtypeStruct(rewards.shape, np.int32)
        return jax.pure_callback(partition, labels, rows, rewards, vmap_method="sequential")
    rows, rewards = np.sort(np.asarray(rows, float))[..., ::-1], np.asarray(rewards, float)
    signatures = np.concatenate([_levels(rewards)[..., None], rows.round(_DIGITS)], -1)
    signatures = np.concatenate([signatures, rows > 0], -1).reshape(rewards.size, -1)
    classes = np.unique(signatures, axis=0, return_inverse=True)[1]
    return classes.reshape(rewards.shape).astype(np.int32)


def _levels(rewards: np.ndarray) -> np.ndarray:
    """[S, A] a number for each distinct reward, in increasing order, rounding apart."""
    values, places = np.unique(rewards, return_inverse=True)
    distinct = np.diff(values) > _ROUNDING * np.abs(values[1:])
    return np.cumsum(np.append(False, distinct))[places]


def misassigned(clusters: Array, classes: Array, by_class: Array | None = None) -> jax.Array:
    """The share of pairs that are not of the commonest true class in their cluster.

    Splitting a class costs nothing here, so read it beside the number of clusters.

    Args:
      clusters: [S, A] learned labels, from 0 to SA - 1.
      classes: [S, A] true labels, from 0.
      by_class: [SA] `argsort` of the true labels, if it is at hand.
    """
    order = jnp.argsort(classes, None) if by_class is None else by_class

    def count(table: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        cluster, label = pair
        latest, streak, most = at(table, cluster)  # a class's pairs all come in one streak
        streak = jnp.where(label == latest, streak, 0) + 1
        return put(table, jnp.stack([label, streak, jnp.maximum(most, streak)]), cluster), None

    pairs = gather(jnp.ravel(clusters), order), gather(jnp.ravel(classes), order)
    first: Array = jnp.zeros((len(order), 3), np.int32)
    most = jax.lax.scan(count, first, pairs)[0][:, 2]
    return jnp.float32(len(order) - most.sum(dtype=np.int32)) / len(order)
