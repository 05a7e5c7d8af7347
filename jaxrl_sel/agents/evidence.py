"""Evidence against a model: that another explains what its own Bellman equation leaves over.

For model j with bias h, each step has y = r + h(next state), and a residual e: y less its mean in
the step's own pair. If j is Markov, e has mean 0 in the pairs of every other model too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel.core.counts import Counts
from jaxrl_sel.core.joint import Joint
from jaxrl_sel.core.ledger import Ledger
from jaxrl_sel.core.tables import add, at, gather, largest, put, repeat, total
from jaxrl_sel.core.trees import Array
from jaxrl_sel.planning.moves import moves_of
from jaxrl_sel.planning.value_iteration import evi

_SWEEPS = 500  # any h gives a fair test, so one that has not settled is no fault
_ROUNDING = 2.0**-21  # of a mean of y, relative to the largest y


class Fit(NamedTuple):
    """A model's account of its own steps.

    Attributes:
      bias: [S] h, of its posterior-mean MDP.
      gain: of the same.
      pairs: [S·A, 3] the mean of r, the mean of h(next), and (sd of r + sd of h(next))².
      complexity: Σ ln(1 + visits) over its pairs.
    """

    bias: Array
    gain: Array
    pairs: Array
    complexity: Array


def fit_model(bias: Array, t: Array, counts: Counts) -> Fit:
    """Solve r = (1 + R)/(2 + N), p = (C + 1/S)/(N + 1), starting from the last `bias` [S]."""
    visits, moves = counts.visits.astype(np.float32), moves_of(counts)
    paid, n_states = counts.rewards.value(), counts.real_states

    def backup(bias: jax.Array) -> jax.Array:
        ahead = moves.sums(visits.shape, bias) + total(bias) / jnp.float32(n_states)
        return (1 + paid) / (2 + visits) + ahead / (1 + visits)

    tolerance = lax.rsqrt(jnp.float32(t + 1))
    solution = evi(backup, bias[: len(visits)], tolerance, n_states=n_states, max_sweeps=_SWEEPS)
    bias, gain = solution.bias, jnp.clip(solution.gain, 0, 1)
    n = jnp.maximum(visits, 1)
    reward, ahead = paid / n, moves.sums(visits.shape, bias) / n
    spreads = counts.squares.value() / n - reward**2, moves.sums(n.shape, bias**2) / n - ahead**2
    variance = sum(jnp.sqrt(jnp.maximum(spread, 0)) for spread in spreads) ** 2
    pairs = jnp.stack([reward, ahead, variance], -1).reshape(-1, 3)
    return Fit(bias, gain, pairs, total(jnp.log1p(visits).ravel()))


def evidence(ledger: Ledger, fits: Fit) -> jax.Array:
    """[J] G_j = max(0, max over k of G_jk), given each model's fit [J].

    In a pair of model k with n steps, let Z = Σ e and V = Σ variance bound. Then
    l = Z² / (2 (V (1 + 1/n) + 0.25)) - ln(1 + n) / 2, and G_jk = Σ ln(1 - q + q exp(l)) over k's
    pairs, with q = 1 / (1 + S_k A).
    """
    assert ledger.joint is not None
    n_models, _, n_actions = ledger.shape
    starts = n_actions * np.cumsum((0, *ledger.joint.capacities), dtype=np.int32)
    sums, visits = _residuals(ledger, ledger.joint, fits, starts)
    rounding = _ROUNDING * (1 + largest(fits.bias, 1))

    def against(k: Array, strongest: Array) -> Array:
        n_pairs = at(ledger.n_states, k) * n_actions
        q = 1 / (1 + n_pairs.astype(np.float32))

        def in_pair(pair: Array, so_far: Array) -> Array:
            row = at(starts, k) + pair
            (z, v), n = at(sums, row), jnp.maximum(at(visits, row), 1)
            noise = v * (1 + 1 / n) + 0.25 + (n * rounding) ** 2
            odds = z**2 / (2 * noise) - jnp.log1p(n) / 2
            term = jnp.logaddexp(jnp.log1p(-q), jnp.log(q) + odds)
            return so_far + jnp.where(at(visits, row) > 0, term, 0)

        return jnp.maximum(strongest, repeat(n_pairs, in_pair, jnp.zeros_like(strongest)))

    return repeat(n_models, against, jnp.zeros(n_models, np.float32))


def _residuals(ledger: Ledger, joint: Joint, fits: Fit, starts: np.ndarray) -> tuple[Array, Array]:
    """Z and V [P, 2, J] of each model, and n [P], in the P pairs of all models from `starts`."""
    n_models, capacity, n_actions = ledger.shape
    models = np.arange(n_models, dtype=np.int32)
    owners = models.repeat(joint.widths)
    slots = np.arange(len(owners), dtype=np.int32) - joint.starts[owners]
    paid, in_use = joint.payments.sums(joint.visits)[0].value(), joint.in_use
    figures, biases = fits.pairs.reshape(-1, 3), fits.bias.ravel()

    def fold(row: Array, tables: tuple[Array, Array]) -> tuple[Array, Array]:
        own_pairs = at(joint.states, row // n_actions) * n_actions + row % n_actions
        pairs, n = (
            models * capacity * n_actions + own_pairs,
            at(joint.visits, row).astype(np.float32),
        )
        reward, ahead, variance = gather(figures, pairs).T

        def of_slot(i: Array, residuals: Array) -> Array:
            j, state = at(owners, i), at(slots, i)
            if ledger.successors is not None:
                state = jnp.maximum(at(ledger.successors, at(pairs, j), state), 0)
            surprise = at(biases, j * capacity + state) - at(ahead, j)
            return add(
                residuals,
                at(joint.following, row * len(owners) + i).astype(np.float32) * surprise,
                j,
            )

        terms = jnp.stack([repeat(len(owners), of_slot, at(paid, row) - n * reward), n * variance])

        def into(k: Array, tables: tuple[Array, Array]) -> tuple[Array, Array]:
            place = at(starts, k) + at(own_pairs, k)
            return add(tables[0], terms, place), add(tables[1], n, place)

        return repeat(n_models, into, tables)

    def note(row: Array, found: tuple[Array, Array]) -> tuple[Array, Array]:
        return put(found[0], row, found[1]), found[1] + at(in_use, row)

    rows, length = repeat(len(in_use), note, (jnp.zeros(len(in_use), np.int32), jnp.int32(0)))
    zeros = jnp.zeros((starts[-1], 2, n_models), np.float32), jnp.zeros(starts[-1], np.float32)
    return repeat(length, lambda i, tables: fold(at(rows, i), tables), zeros)
