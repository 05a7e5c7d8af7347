"""Posterior sampling: plan on one MDP that is drawn from the posterior."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxrl_sel._util.checks import flag, non_negative, one_of
from jaxrl_sel._util.pytrees import Array, pytree, static
from jaxrl_sel.core.agent_traits import AgentTraits, known_mean_rewards
from jaxrl_sel.core.descriptions import Described, Description, labelled
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.stop_rules import PairDoubling, StepBudget
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.available import if_available
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.reachable import rank_of, rank_of_entry, state_of
from jaxrl_sel.ops.indexing import gather, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.precision import as_real, is_wide, max_count, real_type
from jaxrl_sel.ops.random import gamma, normal, threefry, uniform
from jaxrl_sel.ops.vectorised import unrolling
from jaxrl_sel.planning.moves import Entries, TransitionList, moves_in
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, Backup, evi, greedy

_UNBROKEN = 1e-3  # the mass of the prior that stick-breaking is expected to leave
_MAX_PRIOR = 1000
_FIRST_WORK, _WORK_PER_STEP, _WORK_PER_SWEEP = 3e7, 100, 1000  # in entries read
_FEWEST_SWEEPS = 32
PRIOR_MEAN, PRIOR_VARIANCE = 0.5, 0.25  # of a mean reward in [0, 1], under Gaussian noise
_WIDER_FROM = 2e9  # steps, which only a run that leaps can pass


class SamplingState(NamedTuple):
    """What the planner keeps from its last plan.

    Attributes:
      bias: The bias from which the next plan starts.
      work: How many entries all its sweeps of value iteration have read.
      mean_rewards: The true mean rewards, if it knows them.
    """

    bias: Float[Array, " S"]
    work: Float[Array, ""]
    mean_rewards: Float[Array, "S A"] | None


@pytree
class Sampling(Described):
    """Plans on one MDP that is drawn from the posterior. `optimistic_sampling` and `psrl` make it.

    Attributes:
      prior: The Dirichlet prior's total count for each pair. None gives each next state one count.
      sticks: How many states get a part of that count, by stick-breaking. With none, the count
        goes to the best state, which makes the draw optimistic.
      known_rewards: Whether it is given the mean rewards.
      about: Its label and departures.
    """

    prior: float | None
    sticks: int = static()
    known_rewards: bool = static()
    about: Description = static()
    traits = AgentTraits(reads_crowded_rows=True)

    @property
    def is_psrl(self) -> bool:
        return self.sticks > 0 or self.prior is None

    def init(self, spec: Spec) -> SamplingState:
        return SamplingState(
            jnp.zeros(spec.capacity, real_type()), as_real(0), known_mean_rewards(self, spec)
        )

    def plan(
        self, state: SamplingState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[SamplingState, Plan]:
        # There are only some 50 draws for each factor of ten in t. A best action whose mean looks
        # 3 standard deviations too low would wait for many such factors, unless the draws widen.
        width = None
        if is_wide() and not self.is_psrl:
            width = jnp.sqrt(1 + jnp.log(jnp.maximum(t / _WIDER_FROM, 1)) / 2)
        backup, size = self.draw(counts, key, state.mean_rewards, width)
        size += _WORK_PER_SWEEP
        # Where a drawn MDP hopes for a state that is seldom reached, value iteration takes as many
        # sweeps as there are samples. So its work is rationed, and it carries on at the next plan.
        ration = (_FIRST_WORK + _WORK_PER_STEP * as_real(t) - state.work) / size
        cap = jnp.clip(ration, _FEWEST_SWEEPS, MAX_SWEEPS).astype(np.int32)
        tolerance = jax.lax.rsqrt(as_real(t + 1))
        solution = evi(
            backup,
            state.bias,
            tolerance,
            n_states=counts.n_states,
            reachable=counts.reachable,
            max_sweeps=cap,
        )
        unsettled = ~solution.converged & (solution.sweeps == cap)
        longest = max_count() if self.is_psrl else jnp.maximum(32, t // 20)
        plan = Plan(
            policy=greedy(solution.values, key, counts.reachable),
            rules=(
                PairDoubling(counts.visits),
                StepBudget(jnp.where(unsettled, jnp.maximum(32, t // 200), longest)),
            ),
            sweeps=solution.sweeps,
            converged=solution.converged | unsettled,
            notes={"sampled_gain": solution.gain, "unsettled": unsettled},
        )
        work = state.work + solution.sweeps * size
        return SamplingState(solution.bias, work, state.mean_rewards), plan

    def draw(
        self,
        counts: Counts,
        key: jax.Array,
        mean_rewards: Array | None = None,
        width: Array | None = None,
    ) -> tuple[Backup, Array]:
        """The Bellman operator of a random MDP, and how many entries a sweep reads.

        Betas and Dirichlets are ratios of gamma draws. A `width` multiplies their deviations.
        """
        visits, n_states, reachable = counts.visits, counts.real_states, counts.reachable
        keys = jax.random.bits(key, (3, 2), np.uint32)
        seen = _drawn_transitions(counts, keys[0], width)

        earned, prior = counts.rewards.value(), n_states if self.prior is None else self.prior
        if counts.noise_scale is not None:  # the draws for a Beta then go unused
            earned = jnp.zeros_like(earned)
        shapes = jnp.stack(
            [1 + earned, 1 + visits - earned, jnp.full_like(earned, prior)], -1
        ).ravel()
        entries = jnp.arange(len(shapes), dtype=np.int32)
        ids = rank_of_entry(reachable, entries, 3 * visits.shape[1])
        drawn = gamma(keys[1], shapes, (ids, 0 * ids), 3 * counts.real_rows * visits.shape[1])
        drawn = _widened(drawn, shapes, width)
        wins, losses, unseen = (
            jnp.maximum(drawn, 1e-30).reshape(*visits.shape, 3).transpose(2, 0, 1)
        )
        rewards = wins / (wins + losses) if mean_rewards is None else as_real(mean_rewards)
        if mean_rewards is None and counts.noise_scale is not None:
            rewards = _normal_rewards(counts, counts.noise_scale, keys[1], width)
        rewards = if_available(counts.available, rewards)
        scale = 1 / (seen.sums(visits.shape) + unseen)
        spread = _flat if self.prior is None else self._spread
        elsewhere = (
            spread(keys[2], visits.shape, n_states, reachable) if self.is_psrl else reduce_max
        )
        reads = n_states if self.prior is None else self.sticks

        def backup(bias: jax.Array) -> jax.Array:
            return rewards + scale * (seen.sums(visits.shape, bias) + unseen * elsewhere(bias))

        n_pairs = n_states * visits.shape[1]
        return backup, as_real(seen.length) + as_real(1 + reads) * n_pairs

    def _spread(
        self, key: Array, shape: tuple[int, ...], n_states: int | Array, reachable: Array | None
    ) -> Backup:
        """p·u [S, A], for a draw p of the prior: sticks that each go to a uniform random state."""
        entries = jnp.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        pairs = rank_of_entry(reachable, entries, shape[1])

        def break_off(left: Any, stick: Any) -> tuple[Any, Any]:
            where, size = threefry(key, pairs, stick)
            rest = left * jnp.exp(jnp.log(uniform(size)) / as_real(self.prior))
            return rest, (where % jnp.uint32(n_states), left - rest)

        sticks = jnp.arange(self.sticks, dtype=np.int32)
        whole = jnp.ones(shape, real_type())
        left, (ranks, masses) = jax.lax.scan(break_off, whole, sticks, unroll=unrolling())
        states = state_of(reachable, ranks)

        def expect(bias: jax.Array) -> jax.Array:
            broken = sum_slots(lambda state, mass: mass * gather(bias, state), states, masses)
            return broken + left * reduce_sum(bias) / as_real(n_states)

        return expect

    def describe(self) -> Description:
        prior = (
            {"prior": "flat" if self.prior is None else float(self.prior)} if self.is_psrl else {}
        )
        notes = "flat prior" * (self.prior is None), "known rewards" * self.known_rewards
        return dataclasses.replace(
            self.about,
            label=labelled(self.about.label, *notes),
            settings={**prior, "known_rewards": self.known_rewards},
        )


def _normal_rewards(counts: Counts, noise_scale: Array, key: Array, width: Array | None) -> Array:
    """[S, A] mean rewards from the normal posterior, for noise of a known scale."""
    visits = counts.visits
    weight = jnp.maximum(noise_scale**2 / PRIOR_VARIANCE, 1e-12)  # the prior's, in samples
    mean = (weight * PRIOR_MEAN + counts.rewards.value()) / (weight + visits)
    pairs = jnp.arange(visits.size, dtype=np.int32).reshape(visits.shape)
    # The gamma draws from this key have 0 for the second word of their counter.
    word, _ = threefry(key, rank_of_entry(counts.reachable, pairs, visits.shape[1]), 1)
    deviation = jnp.sqrt(PRIOR_VARIANCE * weight / (weight + visits)) * normal(word)
    return mean + (deviation if width is None else width * deviation)


def _widened(drawn: jax.Array, shapes: Array, width: Array | None) -> jax.Array:
    """Gamma draws whose logarithms are `width` times as far from those of their `shapes`."""
    if width is None:
        return drawn
    return drawn * jnp.where(drawn > 0, drawn / jnp.maximum(shapes, 1), 1) ** (width - 1)


def _drawn_transitions(counts: Counts, key: Array, width: Array | None) -> TransitionList:
    """The transitions seen, each weighted by a draw from Gamma(its count)."""
    reachable, n_actions = counts.reachable, counts.transitions.shape[1]

    def draw(entries: Entries) -> Array:
        # A draw depends on its pair and its state, and so not on how the counts are stored.
        ids = rank_of_entry(reachable, entries.pairs, n_actions), rank_of(reachable, entries.states)
        return _widened(gamma(key, entries.weights, ids, entries.length), entries.weights, width)

    return moves_in(counts).reweighted(draw)


def _flat(
    key: Array, shape: tuple[int, ...], n_states: int | Array, reachable: Array | None
) -> Backup:
    """p·u [S, A], for a uniform draw p from the simplex, which is a ratio of exponential draws."""
    pairs = rank_of_entry(reachable, jnp.arange(math.prod(shape), dtype=np.int32), shape[1])
    states = jnp.arange(shape[0], dtype=np.int32)[:, None]
    real = states < n_states if reachable is None else reachable[:, None]
    words, _ = threefry(key, pairs, rank_of(reachable, states))
    weights = jnp.where(real, -jnp.log(uniform(words)), 0)
    scale = 1 / sum_slots(jnp.positive, weights)
    return lambda bias: (scale * sum_slots(jnp.multiply, weights, bias)).reshape(shape)


def optimistic_sampling(*, known_rewards: bool = False) -> Sampling:
    """Posterior sampling in which what has not been seen leads to the best state.

    A pair with n samples and a total reward of R has its mean reward drawn from
    Beta(1 + R, 1 + n - R). Its transitions are drawn from a Dirichlet on its counts, with one more
    count that leads to the best state of each sweep of value iteration. The agent draws again when
    a pair's count doubles, or after max(32, t/20) steps. It has no regret bound. Past 2e9 steps the
    variance of its draws is multiplied by 1 + ln(t / 2e9) / 2, or it could keep a poor action.

    Gaussian rewards have the normal posterior of `psrl`.

    Args:
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.optimistic_sampling()
      <optimistic sampling: known_rewards=False>
    """
    return Sampling(
        1.0, 0, flag("known_rewards", known_rewards), Description("optimistic sampling")
    )


def psrl(prior: float | str = 1.0, *, known_rewards: bool = False) -> Sampling:
    """Posterior sampling (PSRL): follow the best policy of an MDP drawn from the posterior.

    A pair with n samples and a total reward of R has its mean reward drawn from
    Beta(1 + R, 1 + n - R), and its transitions from Dirichlet(counts + prior/S). The agent draws
    again whenever a pair's count doubles. It can stay on a poor policy for very long, which
    `optimistic_sampling` was made to avoid.

    With Gaussian noise of scale σ, the prior of a mean reward is N(1/2, 1/4). So it is drawn from
    N((2σ² + R) / (4σ² + n), σ² / (4σ² + n)).

    Args:
      prior: The Dirichlet prior's total count for each pair, from 1 to 1,000. "flat" gives each of
        the S next states a count of 1.
      known_rewards: Whether the agent is given the mean rewards, and learns only the transitions.

    Returns:
      A planner, for `simulate`, `sweep` or a selector.

    Example:
      >>> js.agents.psrl("flat")
      <PSRL (flat prior): prior=flat, known_rewards=False>
    """
    known_rewards = flag("known_rewards", known_rewards)
    if isinstance(prior, str):
        one_of("prior", prior, ["flat"])
        return Sampling(None, 0, known_rewards, Description("PSRL"))
    if not 1 <= non_negative("prior", prior) <= _MAX_PRIOR:
        raise ValueError(f"prior is {prior!r}; it must be from 1 to {_MAX_PRIOR:,}")
    sticks = math.ceil(math.log(_UNBROKEN) / math.log(prior / (1 + prior)))
    cut = "The prior is drawn by stick-breaking, and its last thousandth is spread evenly."
    about = Description("PSRL", departures=(cut,))
    return Sampling(float(prior), sticks, known_rewards, about)
