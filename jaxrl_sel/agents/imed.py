"""IMED-RL (Pesquerel and Maillard 2022): play the action that is least surely worse."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Float

from jaxrl_sel._util.checks import flag, whole
from jaxrl_sel._util.pytrees import Array, pytree, static, tree_index
from jaxrl_sel.confidence.estimate import Estimate
from jaxrl_sel.core.agent import PerStep, Transition
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Description, labelled
from jaxrl_sel.core.world import Spec, check_bounded, check_states
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts, empty_model_counts
from jaxrl_sel.counts.reachable import if_reachable, n_reachable
from jaxrl_sel.counts.transitions import TransitionCounts
from jaxrl_sel.ops.indexing import at, reduce_max, reduce_sum, repeat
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


def divergence(
    probabilities: Float[Array, "N ..."],
    values: Float[Array, "N ..."],
    mean: Array,
    ceiling: Array,
) -> Float[jax.Array, "..."]:
    """K_inf: the least KL from a distribution to one on (-∞, `ceiling`] that has this `mean`.

    By duality it is the largest Σ p ln(1 - λ(value - mean)) for λ from 0 to 1/(ceiling - mean).

    Args:
      probabilities: The distributions, each on N atoms.
      values: Their atoms.
      mean: The mean to reach, which is at least that of each distribution.
      ceiling: The largest possible value, which is above `mean`.
    """
    excess = values - mean

    def improve(_: Array, carry: tuple[Array, ...]) -> tuple[Array, ...]:
        """Newton's step if it stays in the bracket, and otherwise 9/10 of the way to its end."""
        low, x, high = carry
        ratio = excess / (1 - x * excess)
        slope, curvature = (
            -reduce_sum(probabilities * ratio),
            reduce_sum(probabilities * ratio**2) + 1e-20,
        )
        low, high = jnp.where(slope > 0, x, low), jnp.where(slope > 0, high, x)
        return low, jnp.clip(x + slope / curvature, 0.9 * low + 0.1 * x, 0.9 * high + 0.1 * x), high

    zero = jnp.zeros(excess.shape[1:], np.float32)
    first = zero, zero, zero + 1 / (ceiling - mean) - _MARGIN / ceiling
    _, x, _ = lax.fori_loop(0, _STEPS, improve, first, unroll=unrolling())
    return reduce_sum(probabilities * jnp.log1p(-x * excess))


@pytree
class Imed(PerStep):
    """Made by `imed_rl`. Each pair has one prior sample: a reward of 1/2, and a uniform move."""

    plan_every: int
    offset: bool = static()
    traits = AgentTraits(reads_crowded_rows=True)

    def init(self, spec: Spec, observation: Array, key: jax.Array) -> ImedState:
        check_bounded("IMED-RL", spec.noise_scale)
        shape = (1, check_states(spec).capacity, spec.n_actions)
        model_counts = empty_model_counts(
            shape,
            spec.branching,
            binary=False,
            crowded=spec.crowded,
            reachable=spec.reachable,
            available=None if spec.available is None else spec.available[None],
        )
        return ImedState(
            model_counts, jnp.zeros(spec.capacity, np.float32), jnp.int32(self.plan_every)
        )

    def act(self, state: ImedState, observation: Array, key: jax.Array) -> Array:
        counts, bias = state.model_counts.in_state(observation), state.bias
        row = Estimate.of(counts, 1)
        values, n = _values(row, counts.table, bias)[0], row.visits[0].astype(np.float32)
        available = state.model_counts.available
        actions = None if available is None else at(available, 0, observation)
        values = if_available(actions, values)
        best, ceiling = reduce_max(values), 1 + reduce_max(bias)
        worse = values < best
        floor = jnp.log(n) + worse * n * jnp.log(ceiling) * self.offset
        floor = if_available(actions, jnp.where(n > 0, floor, _UNTRIED), np.inf)

        def exactly(_: Array, floor: Array) -> Array:
            return floor + worse * n * divergence(*_atoms(row, bias), best, ceiling)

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


def _values(estimate: Estimate, table: TransitionCounts, bias: Array) -> Float[jax.Array, "S A"]:
    """r + p·bias, where each pair has one prior sample besides its counts."""
    n, ahead = estimate.visits.T, table.map_rows(lambda rows: rows.dot(bias))
    n_states = n_reachable(estimate.reachable, len(bias))
    return ((n * estimate.rewards.T + ahead.T + 0.5 + reduce_sum(bias) / n_states) / (n + 1)).T


def _solve(counts: Counts, bias: Array) -> Array:
    """The bias of the MDP on the skeleton: the actions with n ≥ ln²(their state's largest n)."""
    estimate, n = Estimate.of(counts, 1), counts.visits.astype(np.float32)
    skeleton = n >= jnp.log(jnp.maximum(reduce_max(n, 1), 1))[:, None] ** 2
    skeleton = if_available(counts.available, skeleton, False)

    def backup(bias: jax.Array) -> jax.Array:
        return jnp.where(skeleton, _values(estimate, counts.table, bias), -np.inf)

    return evi(backup, bias, _TOLERANCE, reachable=counts.reachable, max_sweeps=_MAX_SWEEPS).bias


def _atoms(row: Estimate, bias: Array) -> tuple[Array, Array]:
    """[4S, A] the probabilities and values of r + bias(next state), for one state's actions."""
    n, mean, variance = row.visits[0], row.rewards[0], row.variances[0]
    counts = tree_index(row.rows, 0).dense(len(bias)).T
    moves: Array = (counts + 1 / n_reachable(row.reachable, len(bias))) / (n + 1)
    moves = if_reachable(row.reachable, moves, 0)
    # A mixture of the mean itself and a coin with that mean has the variance of the rewards.
    coin = jnp.minimum(variance / (mean * (1 - mean) + 1e-12), 1)
    weights = jnp.stack([n * coin * (1 - mean), n * coin * mean, n * (1 - coin), 0 * mean + 1])
    rewards = jnp.stack([0 * mean, 0 * mean + 1, mean, 0 * mean + 0.5])
    probabilities, values = weights[:, None] / (n + 1) * moves, rewards[:, None] + bias[:, None]
    return probabilities.reshape(-1, len(n)), values.reshape(-1, len(n))


def imed_rl(*, plan_every: int = 1, offset: bool = True) -> Imed:
    """IMED-RL (Pesquerel and Maillard 2022): play the action that is least surely worse.

    The skeleton is the set of well-tried actions: those with n ≥ ln²(their state's largest n).
    Value iteration on the empirical MDP of the skeleton gives a bias. In each state the agent plays
    the action with the least index n·K_inf + ln n. Here K_inf is the least KL divergence by which
    the action's distribution of reward + bias(next state) must change for it to be the best.

    Its theory is for ergodic worlds, and in others it can stay on a poor policy for ever.

    Args:
      plan_every: The steps between value iterations. The published algorithm has 1.
      offset: Add n·ln(1 + max bias) to the index of each action that looks worse, as the authors'
        code does. Without that it explores more.

    Returns:
      An agent, for `simulate` or `sweep`.

    Example:
      >>> js.agents.imed_rl(plan_every=10).describe().label
      'IMED-RL (planning every 10 steps)'
    """
    return Imed(whole("plan_every", plan_every, 1, 2**31 - 1), flag("offset", offset))
