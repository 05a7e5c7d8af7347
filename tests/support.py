"""Helpers that several test files share."""

import json
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest
from hypothesis import strategies

import jaxrl_sel as js
from jaxrl_sel.engine.batched import advance as batched
from jaxrl_sel.engine.batched import walks
from jaxrl_sel.ops import vectorised

SHARED_WORLDS = Path(__file__).parents[2] / "shared" / "data" / "worlds"
needs_shared = pytest.mark.skipif(not SHARED_WORLDS.is_dir(), reason="no reference worlds")
ON_CPU = jax.default_backend() == "cpu"
only_cpu = pytest.mark.skipif(not ON_CPU, reason="it is about the CPU")

generators = strategies.integers(0, 2**32 - 1).map(np.random.default_rng)


def shared_world(name):
    """A reference world, and the facts that are stored with it."""
    facts = json.loads((SHARED_WORLDS / f"{name}.json").read_text(encoding="utf-8"))
    rewards = np.array(facts["rewards"])
    transitions = np.zeros((*rewards.shape, len(rewards)))
    for state, action, following, probability in facts["transitions"]:
        transitions[state, action, following] = probability
    return js.envs.tabular(transitions, rewards, facts["start"]), facts


def dense(env):
    """[S, A, S] a world's transitions."""
    return env.table().transitions.toarray().reshape(env.n_states, env.n_actions, -1)


def random_rows(rng, shape, n_states, support):
    """[*shape, S] distributions, each on from 1 to `support` states."""
    rows = np.zeros((*shape, n_states))
    for index in np.ndindex(shape):
        size = rng.integers(1, min(support, n_states) + 1)
        rows[index][rng.choice(n_states, size, replace=False)] = rng.dirichlet(np.ones(size))
    return rows


def counts_of(table, rewards, width=None):
    """The counts of a dense `table` [S, A, S], kept in `width` slots if that is given."""
    counts = js.Counts.from_dense(table, rewards)
    if width is None:
        return counts
    slots = np.argsort(-table)[..., :width]
    table = np.take_along_axis(table, slots, -1)
    return js.Counts(table, np.where(table > 0, slots, -1), counts.rewards, counts.squares)


def sweep(*arguments, **options):
    return js.sweep(*arguments, progress=False, **options)


def assert_same_runs(ours, theirs):
    np.testing.assert_array_equal(ours.seeds, theirs.seeds)
    np.testing.assert_array_equal(ours.times, theirs.times)
    assert list(ours.agents) == list(theirs.agents)
    for a, b in zip(ours.agents.values(), theirs.agents.values(), strict=True):
        for part in ("curves", "findings", "late_reward", "late_loss"):
            np.testing.assert_equal(getattr(a, part), getattr(b, part))


@contextmanager
def small_programs():
    """One length of block, and little unrolling. No run depends on them, and it compiles sooner."""
    with (
        mock.patch.object(batched, "BLOCKS", [batched.SHORT_BLOCK]),
        mock.patch.object(walks, "_UNROLL", 2),
        mock.patch.object(vectorised, "_UNROLL", 2),
    ):
        yield


def assert_schedules_agree(env, agent, horizon):
    """Rounding may break a near-tie, but in fewer than 1 seed of 10."""
    with small_programs() if ON_CPU else nullcontext():
        ours, theirs = (
            only(sweep(env, agent, horizon, 20, schedule=schedule).agents).curves
            for schedule in ("batched", "sequential")
        )
    assert set(ours) == set(theirs)
    same = [(ours[k] == theirs[k]).all(1) for k in ("reward", "episodes", "regret") if k in ours]
    assert np.all(same, 0).sum() >= 19


def only(by_label):
    (value,) = by_label.values()
    return value


class Figure(NamedTuple):
    """A stored regret, from other runs than those that are tested against it.

    Attributes:
      mean: over seeds.
      error: the standard error of that mean.
      spread: the standard deviation of one seed.
      worst: the largest of some hundreds of seeds.
    """

    mean: float
    error: float
    spread: float
    worst: float


def assert_agrees(values, figure):
    """That the mean, the spread and the worst of `values` fit `figure`, which sets every limit."""
    mean, error, spread, worst = figure
    root_n = len(values) ** 0.5
    assert_within("the worst seed", values.max(), worst + 2 * spread)
    # Regrets have long tails, so there is room for one seed that is as bad as the worst.
    assert_within("the spread", values.std(ddof=1), np.hypot(2 * spread, (worst - mean) / root_n))
    tolerance = 4 * np.hypot(error, spread / root_n) + 0.05 * mean
    assert_within(f"the mean's distance from {mean}", abs(values.mean() - mean), tolerance)


def assert_within(name, value, limit):
    assert value <= limit, f"{name} is {value:.6g}; the limit is {limit:.6g}"


def assert_favourites(found, rows):
    """That the states and probabilities `found` are the largest entries of `rows` [N, S]."""
    np.testing.assert_allclose(found.probability.ravel(), rows.max(1), atol=3e-6)
    at_states = rows[np.arange(len(rows)), found.state.ravel()]
    np.testing.assert_allclose(at_states, rows.max(1), atol=3e-6)


@contextmanager
def compilations():
    """A list of the names of the programs that are compiled meanwhile."""
    names = []

    def listen(event, duration, **details):
        if event.endswith("backend_compile_duration"):
            names.append(details["fun_name"])

    jax.monitoring.register_event_duration_secs_listener(listen)
    try:
        yield names
    finally:
        jax.monitoring.unregister_event_duration_listener(listen)
