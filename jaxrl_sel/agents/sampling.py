"""Posterior sampling: plan on one MDP that is drawn from the posterior."""

import dataclasses
import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxrl_sel._util.checks import flag, non_negative, one_of
from jaxrl_sel._util.pytrees import Array, Number, pytree, static
from jaxrl_sel.core.agent_traits import AgentTraits
from jaxrl_sel.core.descriptions import Described, Description, labelled
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.protocols import Spec, told_rewards
from jaxrl_sel.core.stop_rules import PairDoubling, StepBudget
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.reachable import rank_of, rank_of_entry, state_of
from jaxrl_sel.ops.indexing import gather, reduce_max, reduce_sum, sum_slots
from jaxrl_sel.ops.random import gamma, threefry, uniform
from jaxrl_sel.ops.vectorised import unrolling
from jaxrl_sel.planning.moves import TransitionList, moves_in, moves_of
from jaxrl_sel.planning.value_iteration import MAX_SWEEPS, Backup, evi, greedy

_UNBROKEN = 1e-3  # the share of the prior that is expected to be left after its sticks
_MAX_PRIOR = 1000
_FIRST_WORK, _WORK_PER_STEP, _WORK_PER_SWEEP = 3e7, 100, 1000  # in moves read
_FEWEST_SWEEPS = 32


class SamplingState(NamedTuple):
    """What the planner keeps from its last plan.

    Attributes:
      bias: [S] from which the next plan starts.
      work: the moves and pairs that all its sweeps have read.
      mean_rewards: [S, A], if it was told them.
    """

    bias: Array
    work: Array
    mean_rewards: Array | None


@pytree
class Sampling(Described):
    """Made by `optimistic_sampling` or `psrl`.

    The `prior` count of a pair is spread by `sticks`. Without any it is optimistic, unless it is
    None, which gives each next state one count.
    """

    prior: Number | None
    sticks: int = static()
    known_rewards: bool = static()
    about: Description = static()
    traits = AgentTraits(keeps_crowded_apart=True)

    @property
    def plain(self) -> bool:
        return self.sticks > 0 or self.prior is None

    def init(self, spec: Spec) -> SamplingState:
        return SamplingState(
            jnp.zeros(spec.capacity, np.float32), jnp.float32(0), told_rewards(self, spec)
        )

    def plan(
        self, state: SamplingState, counts: Counts, key: jax.Array, t: Array
    ) -> tuple[SamplingState, Plan]:
        backup, size = self.draw(counts, key, state.mean_rewards)
        size += _WORK_PER_SWEEP
        # Where a drawn MDP hopes for a state that is seldom reached, value iteration takes as many
        # sweeps as there are samples. So its work is rationed, and it carries on at the next plan.
        ration = (_FIRST_WORK + _WORK_PER_STEP * jnp.float32(t) - state.work) / size
        cap = jnp.clip(ration, _FEWEST_SWEEPS, MAX_SWEEPS).astype(np.int32)
        tolerance = jax.lax.rsqrt(jnp.float32(t + 1))
        solution = evi(
            backup,
            state.bias,
            tolerance,
            n_states=counts.n_states,
            reachable=counts.reachable,
            max_sweeps=cap,
        )
        unsettled = ~solution.converged & (solution.sweeps == cap)
        lasting = np.iinfo(np.int32).max if self.plain else jnp.maximum(32, t // 20)
        plan = Plan(
            policy=greedy(solution.values, key, counts.reachable),
            rules=(
                PairDoubling(counts.visits),
                StepBudget(jnp.where(unsettled, jnp.maximum(32, t // 200), lasting)),
            ),
            sweeps=solution.sweeps,
            converged=solution.converged | unsettled,
            notes={"sampled_gain": solution.gain, "unsettled": unsettled},
        )
        work = state.work + solution.sweeps * size
        return SamplingState(solution.bias, work, state.mean_rewards), plan

    def draw(
        self, counts: Counts, key: jax.Array, mean_rewards: Array | None = None
    ) -> tuple[Backup, Array]:
        """The Bellman operator of a random MDP, and the moves and pairs that it reads.

        Betas and Dirichlets are ratios of gamma draws.
        """
        visits, n_states, reachable = counts.visits, counts.real_states, counts.reachable
        keys = jax.random.bits(key, (3, 2), np.uint32)
        sums, n_moves = _drawn_moves(counts, keys[0])

        paid, prior = counts.rewards.value(), n_states if self.prior is None else self.prior
        shapes = jnp.stack([1 + paid, 1 + visits - paid, jnp.full_like(paid, prior)], -1).ravel()
        entries = jnp.arange(len(shapes), dtype=np.int32)
        places = rank_of_entry(reachable, entries, 3 * visits.shape[1])
        drawn = gamma(keys[1], shapes, (places, 0 * places), 3 * counts.real_rows * visits.shape[1])
        wins, losses, unseen = (
            jnp.maximum(drawn, 1e-30).reshape(*visits.shape, 3).transpose(2, 0, 1)
        )
        rewards = wins / (wins + losses) if mean_rewards is None else jnp.float32(mean_rewards)
        scale = 1 / (sums(None) + unseen)
        spread = _flat if self.prior is None else self._spread
        elsewhere = spread(keys[2], visits.shape, n_states, reachable) if self.plain else reduce_max
        reads = n_states if self.prior is None else self.sticks

        def backup(bias: jax.Array) -> jax.Array:
            return rewards + scale * (sums(bias) + unseen * elsewhere(bias))

        n_pairs = n_states * visits.shape[1]
        return backup, jnp.float32(n_moves) + jnp.float32(1 + reads) * n_pairs

    def _spread(
        self, key: Array, shape: tuple[int, ...], n_states: Number, reachable: Array | None
    ) -> Backup:
        """p·u [S, A], for a draw p of the prior: sticks that each go to a uniform random state."""
        entries = jnp.arange(math.prod(shape), dtype=np.int32).reshape(shape)
        pairs = rank_of_entry(reachable, entries, shape[1])

        def break_off(left: Any, stick: Any) -> tuple[Any, Any]:
            where, size = threefry(key, pairs, stick)
            rest = left * jnp.exp(jnp.log(uniform(size)) / jnp.float32(self.prior))
            return rest, (where % jnp.uint32(n_states), left - rest)

        sticks = jnp.arange(self.sticks, dtype=np.int32)
        whole = jnp.ones(shape, np.float32)
        left, (ranks, shares) = jax.lax.scan(break_off, whole, sticks, unroll=unrolling())
        states = state_of(reachable, ranks)

        def expect(bias: jax.Array) -> jax.Array:
            broken = sum_slots(lambda state, share: share * gather(bias, state), states, shares)
            return broken + left * reduce_sum(bias) / jnp.float32(n_states)

        return expect

    def describe(self) -> Description:
        prior = {"prior": "flat" if self.prior is None else float(self.prior)} if self.plain else {}
        notes = "flat prior" * (self.prior is None), "known rewards" * self.known_rewards
        return dataclasses.replace(
            self.about,
            label=labelled(self.about.label, *notes),
            settings={**prior, "known_rewards": self.known_rewards},
        )


def _drawn_moves(counts: Counts, key: Array) -> tuple[Callable[[Array | None], Array], Number]:
    """`Moves.sums` with a gamma draw for each count, and the number of moves."""
    (n_rows, n_actions), crowded = counts.transitions.shape[:2], counts.crowded

    def drawn(moves: TransitionList, pairs: Array) -> TransitionList:
        names = (
            rank_of_entry(counts.reachable, pairs, n_actions),
            rank_of(counts.reachable, moves.states),
        )
        weights = gamma(key, moves.weights, names, moves.length)
        return moves._replace(weights=weights)

    most = moves_in(counts)
    of_most = partial(drawn(most, most.pairs).sums, (n_rows, n_actions))
    if crowded is None:
        return of_most, most.length
    apart, shape = moves_of(crowded.counts), crowded.counts.shape[:2]
    of_crowded = partial(drawn(apart, gather(crowded.pairs, apart.pairs)).sums, shape)
    return lambda u: crowded.overlay(of_most(u), of_crowded(u)), most.length + apart.length


def _flat(key: Array, shape: tuple[int, ...], n_states: Number, reachable: Array | None) -> Backup:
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

    Rewards are drawn from Beta(1 + R, 1 + n - R). Transitions are drawn from a Dirichlet on the
    counts, with one more count that leads to the best state of each sweep. It draws again when a
    pair's count doubles, or after max(32, t/20) steps. It has no regret bound.

    Args:
      known_rewards: as in `optimistic`.
    """
    return Sampling(
        1.0, 0, flag("known_rewards", known_rewards), Description("optimistic sampling")
    )


def psrl(prior: float | str = 1.0, *, known_rewards: bool = False) -> Sampling:
    """Plain posterior sampling, with a new draw whenever a pair's count doubles.

    It can stay on a poor policy for very long, as `optimistic_sampling` does not.

    Args:
      prior: the Dirichlet prior's count for each pair, at least 1, shared equally by all S next
        states. "flat" gives each state a count of 1. The prior of the rewards is Beta(1, 1).
      known_rewards: as in `optimistic`.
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
