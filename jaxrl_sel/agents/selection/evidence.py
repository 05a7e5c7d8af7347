"""Evidence against a model: that another model predicts the residuals of its Bellman equation.

For model j with bias h, each step has y = r + h(next state), and a residual e: y less its mean in
the step's state-action pair under j. If j is Markov, e has mean 0 in the pairs of every other
model too.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.joint import Joint
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.indexing import (
    NOWHERE,
    add,
    add_up,
    at,
    gather,
    places_of,
    reduce_max,
    reduce_sum,
    repeat,
)
from jaxrl_sel.ops.precision import as_real, real_type
from jaxrl_sel.ops.vectorised import is_vectorised, max_over_batch, unrolling
from jaxrl_sel.planning.moves import moves_in
from jaxrl_sel.planning.value_iteration import evi

_SWEEPS = 500  # any h gives a fair test, so one that has not settled is no fault
_ROUNDING = 4  # of a mean of y, in units of the last place of the largest y


class Fit(NamedTuple):
    """What one model predicts of the steps so far.

    Attributes:
      bias: h, of its posterior-mean MDP.
      gain: The gain of the same.
      pairs: For each pair, the mean of r, the mean of h(next), and (sd of r + sd of h(next))².
      complexity: Σ ln(1 + visits) over its pairs.
    """

    bias: Float[Array, " S"]
    gain: Float[Array, ""]
    pairs: Float[Array, "S*A 3"]
    complexity: Float[Array, ""]


def fit_model(bias: Float[Array, " S"], t: Array, counts: Counts) -> Fit:
    """Solves r = (1 + R)/(2 + N), p = (C + 1/S)/(N + 1), starting from the last `bias`."""
    visits, n_states = counts.visits.astype(real_type()), counts.real_states
    reward_sums, moves = counts.rewards.value(), moves_in(counts)

    def backup(bias: jax.Array) -> jax.Array:
        ahead = moves.sums(visits.shape, bias) + reduce_sum(bias) / as_real(n_states)
        values = (1 + reward_sums) / (2 + visits) + ahead / (1 + visits)
        return if_available(counts.available, values)

    tolerance = lax.rsqrt(as_real(t + 1))
    solution = evi(backup, bias[: len(visits)], tolerance, n_states=n_states, max_sweeps=_SWEEPS)
    bias, gain = solution.bias, jnp.clip(solution.gain, 0, 1)
    n = jnp.maximum(visits, 1)
    reward, ahead = reward_sums / n, moves.sums(visits.shape, bias) / n
    spreads = counts.squares.value() / n - reward**2, moves.sums(n.shape, bias**2) / n - ahead**2
    variance = sum(jnp.sqrt(jnp.maximum(spread, 0)) for spread in spreads) ** 2
    pairs = jnp.stack([reward, ahead, variance], -1).reshape(-1, 3)
    return Fit(bias, gain, pairs, reduce_sum(jnp.log1p(visits).ravel()))


def evidence(model_counts: ModelCounts, fits: Fit) -> Float[Array, " J"]:
    """G_j = max(0, max over k of G_jk), given the models' fits, stacked.

    In a pair of model k with n steps, let Z = Σ e and V = Σ variance bound. Then
    l = Z² / (2 (V (1 + 1/n) + 0.25)) - ln(1 + n) / 2, and G_jk = Σ ln(1 - q + q exp(l)) over k's
    pairs, with q = 1 / (1 + S_k A).
    """
    assert model_counts.joint is not None
    n_models, capacity, n_actions = model_counts.shape
    starts = n_actions * np.cumsum((0, *model_counts.joint.capacities), dtype=np.int32)
    in_pairs = _in_pairs(
        model_counts.joint, _residuals(model_counts, model_counts.joint, fits), starts
    )
    rounding = _ROUNDING * float(np.finfo(real_type()).eps) * (1 + reduce_max(fits.bias, 1))

    def against(k: Array) -> Array:
        n_pairs = at(model_counts.n_states, k) * n_actions
        existing = n_pairs if model_counts.available is None else model_counts.n_pairs(k)
        q = 1 / (1 + existing.astype(real_type()))

        def in_pair(pair: Array) -> tuple[int, Array]:
            figures = at(in_pairs, at(starts, k) + pair)
            z, v, visits = figures[:n_models], figures[n_models:-1], figures[-1]
            n = jnp.maximum(visits, 1)
            noise = v * (1 + 1 / n) + 0.25 + (n * rounding) ** 2
            odds = z**2 / (2 * noise) - jnp.log1p(n) / 2
            return 0, jnp.where(visits > 0, jnp.logaddexp(jnp.log1p(-q), jnp.log(q) + odds), 0)

        return add_up(n_pairs, capacity * n_actions, in_pair, jnp.zeros((1, n_models), real_type()))

    rivals = lax.map(against, jnp.arange(n_models, dtype=np.int32))
    return jnp.maximum(reduce_max(rivals[:, 0]), 0)


_Residuals = Callable[[Array], Array]
"""Maps a row of the joint counts to its figures [2J + 1]: each model's Z, each one's V, and n."""


def _pairs_in_row(joint: Joint, row: Array) -> Array:
    """[J] each model's pair, in a row of the joint counts."""
    return at(joint.states, row // joint.n_actions) * joint.n_actions + row % joint.n_actions


def _residuals(model_counts: ModelCounts, joint: Joint, fits: Fit) -> _Residuals:
    n_models, capacity, n_actions = model_counts.shape
    models = np.arange(n_models, dtype=np.int32)
    owners = models.repeat(joint.widths)
    slots = np.arange(len(owners), dtype=np.int32) - joint.starts[owners]
    reward_sums = joint.reward_sums.sums(joint.visits)[0].value()
    figures, biases = fits.pairs.reshape(-1, 3), fits.bias.ravel()

    def in_row(row: Array) -> Array:
        pairs = models * capacity * n_actions + _pairs_in_row(joint, row)
        n = at(joint.visits, row).astype(real_type())
        reward, ahead, variance = gather(figures, pairs).T

        def of_slot(i: Array) -> tuple[Array, Array]:
            j, state = at(owners, i), at(slots, i)
            if model_counts.successors is not None:
                state = jnp.maximum(at(model_counts.successors, at(pairs, j), state), 0)
            surprise = at(biases, j * capacity + state) - at(ahead, j)
            return j, at(joint.following, row * len(owners) + i).astype(real_type()) * surprise

        z = add_up(len(owners), len(owners), of_slot, at(reward_sums, row) - n * reward)
        return jnp.concatenate([z, n * variance, n[None]])

    return in_row


def _in_pairs(joint: Joint, in_row: _Residuals, starts: np.ndarray) -> Array:
    """The figures of each model's pairs, which begin at its entry in `starts` [J + 1]."""
    (rows, length), few = places_of(joint.in_use), unrolling()

    def entry(i: Array) -> tuple[Array, Array]:
        return in_row(at(rows, i)), starts[:-1] + _pairs_in_row(joint, at(rows, i))

    def one_row(i: Array, table: Array) -> Array:
        figures, pairs = entry(i)
        return repeat(len(pairs), lambda k, table: add(table, figures, at(pairs, k)), table)

    def few_rows(i: Array, table: Array) -> Array:
        index = few * i + jnp.arange(few, dtype=np.int32)
        figures, pairs = lax.optimization_barrier(jax.vmap(entry)(index))
        for terms in zip(figures, jnp.where(index[:, None] < length, pairs, NOWHERE), strict=True):
            table = add(table, *terms)
        return table

    zeros = jnp.zeros((starts[-1], 2 * len(joint.capacities) + 1), real_type())
    return repeat(
        max_over_batch(-(-length // few)), few_rows if is_vectorised() else one_row, zeros
    )
