"""IMED-RL (Pesquerel and Maillard 2022): play the action that is least surely worse."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxrl_sel._util.checks import flag, whole
from jaxrl_sel._util.pytrees import Array, Number, pytree, static, tree_index
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.confidence.rows import Rows
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description, labelled
from jaxrl_sel.core.protocols import PerStep, Spec, Transition, check_states
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.crowded import CrowdedRows
from jaxrl_sel.counts.models import ModelCounts, empty_model_counts
from jaxrl_sel.counts.reachable import if_reachable, n_reachable
from jaxrl_sel.ops.indexing import reduce_max, reduce_sum, repeat
from jaxrl_sel.ops.vectorised import is_vectorised, unrolling
from jaxrl_sel.planning.value_iteration import evi, greedy

_TOLERANCE, _MAX_SWEEPS = 1e-3, 3000
_MARGIN = 0.01  # by how much the dual variable stays short of its pole
_STEPS = 6
_UNTRIED = -1e3  # the index of an action that has not been played


class ImedState(NamedTuple):
    """The counts, the bias [S] of the skeleton's MDP, and the steps until that is next solved."""

    model_counts: ModelCounts
    bias: Array
    wait: Array


def divergence(chances: Array, values: Array, mean: Array, most: Array) -> jax.Array:
    """K_inf: the least KL from a distribution to one on (-∞, `most`] that has this `mean`.

    By duality it is the largest Σ p ln(1 - λ(value - mean)) for λ from 0 to 1/(most - mean).

    Args:
      chances: [N, ...] the distributions.
      values: [N, ...] their atoms.
      mean: at least their own means.
      most: above that.
    """
    excess = values - mean

    def improve(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        """Newton's step if it stays in the bracket, and otherwise most of the way to its end."""
        low, x, high = carry
        ratio = excess / (1 - x * excess)
        slope, curvature = -reduce_sum(chances * ratio), reduce_sum(chances * ratio**2) + 1e-20
        low, high = jnp.where(slope > 0, x, low), jnp.where(slope > 0, high, x)
        return low, jnp.clip(x + slope / curvature, 0.9 * low + 0.1 * x, 0.9 * high + 0.1 * x), high

    zero = jnp.zeros(excess.shape[1:], np.float32)
    first = zero, zero, zero + 1 / (most - mean) - _MARGIN / most
    _, x, _ = lax.fori_loop(0, _STEPS, improve, first, unroll=unrolling())
    return reduce_sum(chances * jnp.log1p(-x * excess))


@pytree
class Imed(PerStep):
    """Made by `imed_rl`. Each pair starts with one step that pays 1/2 and leads anywhere."""

    plan_every: Number
    offset: bool = static()
    traits = AgentTraits(keeps_crowded_apart=True)

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> ImedState:
        shape = (1, check_states(spec).capacity, spec.n_actions)
        model_counts = empty_model_counts(
            shape, spec.branching, binary=False, crowded=spec.crowded, reachable=spec.reachable
        )
        return ImedState(
            model_counts, jnp.zeros(spec.capacity, np.float32), jnp.int32(self.plan_every)
        )

    def act(self, state: ImedState, observation: Array, key: jax.Array) -> Array:
        row, bias = _in_state(state.model_counts, observation), state.bias
        values, n = _values(row, bias)[0], row.visits[0].astype(np.float32)
        best, most = reduce_max(values), 1 + reduce_max(bias)
        worse = values < best
        floor = jnp.log(n) + worse * n * jnp.log(most) * self.offset
        floor = jnp.where(n > 0, floor, _UNTRIED)

        def exactly(_: Array, floor: Array) -> Array:
            return floor + worse * n * divergence(*_atoms(row, bias), best, most)

        # The divergence only raises an index, so it is needed only if a worse action might win.
        needed = reduce_max(jnp.where(worse, -floor, -np.inf)) >= reduce_max(
            jnp.where(worse, -np.inf, -floor)
        )
        index = exactly(n, floor) if is_vectorised() else repeat(needed, exactly, floor)
        return greedy(-index[None], key)[0]

    def update(self, state: ImedState, step: Transition) -> tuple[ImedState, Array]:
        model_counts = state.model_counts.record(
            step._replace(
                observation=step.observation[None], next_observation=step.next_observation[None]
            )
        )
        due = state.wait <= 1
        bias = repeat(due, lambda _, bias: _solve(model_counts.counts(0), bias), state.bias)
        wait = jnp.where(due, jnp.int32(self.plan_every), state.wait - 1)
        return ImedState(model_counts, bias, wait), jnp.bool(False)

    def diagnostics(self, state: ImedState, t: Array) -> dict[str, Array]:
        return {"overflowed": state.model_counts.overflowed}

    def describe(self) -> Description:
        every = int(self.plan_every)
        notes = [f"planning every {every:,} steps"] * (every > 1)
        notes += ["no offset"] * (not self.offset)
        return Description(
            labelled("IMED-RL", *notes),
            {"plan_every": every, "offset": self.offset},
            "Pesquerel and Maillard 2022, as in its authors' statisticalRL 2.2507",
            (
                "Value iteration is damped.",
                "Rewards that are neither fixed nor 0 or 1 are known by their mean and variance.",
            ),
        )


def _in_state(model_counts: ModelCounts, state: Array) -> Estimate:
    """[1, A] the estimate of one state's pairs."""
    own = Estimate.of(model_counts.in_state(state), 1)
    if model_counts.crowded is None:
        return own
    dense = model_counts.crowded.of_state(state, _dense(own, model_counts.shape[1]))
    return dataclasses.replace(own, transitions=dense[None], successors=None)


def _dense(row: Estimate, n_states: int) -> Array:
    """[A, S] the counts of one state."""
    states = lax.broadcasted_iota(np.int32, (row.n_actions, n_states), 1)
    return tree_index(Rows(row.transitions, row.successors), 0).at(states)


def _values(estimate: Estimate, bias: Array, crowded: CrowdedRows | None = None) -> jax.Array:
    """[S, A] r + p·bias, with each pair's first, imagined step."""
    n, ahead = estimate.visits.T, Rows(estimate.transitions, estimate.successors).dot(bias)
    if crowded is not None:
        ahead = crowded.overlay(ahead, Rows(crowded.counts, None).dot(bias))
    n_states = n_reachable(estimate.reachable, len(bias))
    return ((n * estimate.rewards.T + ahead.T + 0.5 + reduce_sum(bias) / n_states) / (n + 1)).T


def _solve(counts: Counts, bias: Array) -> Array:
    """The bias of the MDP on the skeleton: the actions with n ≥ ln²(their state's largest n)."""
    estimate, n = Estimate.of(counts, 1), counts.visits.astype(np.float32)
    skeleton = n >= jnp.log(jnp.maximum(reduce_max(n, 1), 1))[:, None] ** 2

    def backup(bias: jax.Array) -> jax.Array:
        return jnp.where(skeleton, _values(estimate, bias, counts.crowded), -np.inf)

    return evi(backup, bias, _TOLERANCE, reachable=counts.reachable, max_sweeps=_MAX_SWEEPS).bias


def _atoms(row: Estimate, bias: Array) -> tuple[Array, Array]:
    """[4S, A] the chances and the values of r + bias(next state), for the actions of one state."""
    n, mean, variance = row.visits[0], row.rewards[0], row.variances[0]
    moves = (_dense(row, len(bias)).T + 1 / n_reachable(row.reachable, len(bias))) / (n + 1)
    moves = if_reachable(row.reachable, moves, 0)
    # A mixture of the mean itself and a coin with that mean has the rewards' own variance.
    coin = jnp.minimum(variance / (mean * (1 - mean) + 1e-12), 1)
    shares = jnp.stack([n * coin * (1 - mean), n * coin * mean, n * (1 - coin), 0 * mean + 1])
    rewards = jnp.stack([0 * mean, 0 * mean + 1, mean, 0 * mean + 0.5])
    chances, values = shares[:, None] / (n + 1) * moves, rewards[:, None] + bias[:, None]
    return chances.reshape(-1, len(n)), values.reshape(-1, len(n))


def imed_rl(*, plan_every: int = 1, offset: bool = True) -> Imed:
    """IMED-RL: plays the least index n·K_inf + ln n, with values from the well-tried actions.

    Its theory is for ergodic worlds, and in others it can stay on a poor policy for ever.

    Args:
      plan_every: the steps between value iterations. More than 1 is lazier than the algorithm.
      offset: add n·ln(1 + max bias) to the index of each action that looks worse, as the authors'
        code does. Without that it explores more.
    """
    return Imed(whole("plan_every", plan_every, 1, 2**31 - 1), flag("offset", offset))
