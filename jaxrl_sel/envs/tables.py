"""Worlds from transition and reward tables, which are the user's or are random."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, flag, numbers, whole
from jaxrl_sel.accounting.units import Units
from jaxrl_sel.envs.building import finite_world
from jaxrl_sel.envs.finite import MAX_STATES, FiniteWorld, check_world_size
from jaxrl_sel.envs.gaussian import noise_scales
from jaxrl_sel.envs.inputs import Layout, TableLike, distributions, start_of
from jaxrl_sel.envs.processes import Process
from jaxrl_sel.exact.table import Table, sparse_rows


def tabular(
    P: TableLike,
    R: TableLike,
    start: ArrayLike = 0,
    noise: str = "none",
    *,
    layout: str = "state_first",
    reward_range: Sequence[float] | None = None,
    observations: ArrayLike | None = None,
    show_unreachable: bool = False,
    available: ArrayLike | None = None,
    noise_scale: ArrayLike | None = None,
) -> FiniteWorld:
    """Makes a finite MDP from its transition and reward tables.

    The tables may be lists, arrays or sparse matrices. The MDP may be periodic or not
    communicating, and its states keep their numbers.

    Args:
      P: the transition probabilities P[s, a, s'], of shape [S, A, S]. Rows may be rounded to three
        decimals. A sparse P is a list of matrices, or one matrix with a row for each pair.
      R: the mean rewards, of shape [S], [S, A], or that of P. Costs are negative rewards.
      start: the first state, or a distribution over the S states.
      noise: with "none" a reward equals R. With "bernoulli" it is one of the two ends of
        `reward_range`, drawn so that its mean is R. With "gaussian" it is R plus normal noise.
      layout: "state_first", or "action_first" for P[a, s, s'] and R[a, s, s'], as in pymdptoolbox.
        An R of shape [S, A] is R[s, a] in both.
      reward_range: the lowest and the highest reward, which agents see as 0 and 1. By default it
        is the range of the rewards that can occur. But it is [0, 1] if they lie in [0, 1] and are
        Bernoulli, are constant, or span at least a quarter of it. With Gaussian noise it is the
        range of the means, and rewards may fall outside it.
      observations: a number or a vector that the agent sees in place of each state, of shape [S]
        or [S, D]. g* is then unknown, until `js.problem` finds a Markov model.
      show_unreachable: whether agents also plan for the states, or the observations, that cannot be
        reached from the start. An optimistic agent loses much by trying to reach them.
      available: booleans [S, A], false for each action that a state lacks. The entries of P and R
        for those pairs are ignored. A pair is also unavailable if its reward is -inf, or if its
        reward or its row of P is masked in a NumPy masked array.
      noise_scale: the standard deviation of Gaussian noise in the units of R: a number, or [S, A].
        Agents know it.

    Returns:
      The solved world.

    Example:
      A machine works (state 0) or is broken (state 1). Action 0 runs it, and action 1 repairs it.

      >>> P = [[[0.9, 0.1], [1, 0]], [[0, 1], [1, 0]]]
      >>> env = js.envs.tabular(P, R=[[4, -10], [-1, -10]])
      >>> print(f"{env.gain:.3f}")
      2.727
    """
    process, units = _process(P, R, start, layout, reward_range, available)
    if observations is not None:
        observations = _observations(observations, len(process.start), "state")
    options: dict[str, Any] = {"show_unreachable": show_unreachable, "noise_scale": noise_scale}
    return process.world("tabular", units, noise, observations, **options)


def pomdp(
    P: TableLike,
    R: TableLike,
    Z: ArrayLike,
    start: ArrayLike = 0,
    noise: str = "none",
    *,
    layout: str = "state_first",
    reward_range: Sequence[float] | None = None,
    observations: ArrayLike | None = None,
    show_unreachable: bool = False,
    available: ArrayLike | None = None,
    noise_scale: ArrayLike | None = None,
) -> FiniteWorld:
    """Makes a finite POMDP, in which the agent sees a random observation of a hidden state.

    The states of the resulting world are the possible pairs of a hidden state and an observation,
    and its `origins` gives the hidden state of each. Its g* is unknown until `js.problem` finds a
    Markov model.

    Args:
      P: the transition probabilities of the hidden state, as in `tabular`.
      R: the mean rewards, as in `tabular`.
      Z: the probability Z[s', o] of observing o on entering state s', of shape [S, O]. If the
        action matters too, it is Z[a, s', o], and the first observation is drawn as if after
        action 0.
      start: the first hidden state, or its distribution.
      noise: "none", "bernoulli" or "gaussian", as in `tabular`.
      layout: the order of the axes of P and R, as in `tabular`.
      reward_range: the rewards that agents see as 0 and 1, as in `tabular`.
      observations: a number or a vector to show in place of each observation, of shape [O] or
        [O, D].
      show_unreachable: whether agents also plan for observations that cannot occur.
      available: the actions of each hidden state, as in `tabular`. States that may give the same
        observation must have the same ones.
      noise_scale: the standard deviation of Gaussian noise, as in `tabular`.

    Returns:
      The world, solved for an agent that sees the hidden state.

    Example:
      Guess a new coin at each step, from a glimpse that is right four times in five.

      >>> P, R = np.full((2, 2, 2), 0.5), np.eye(2)
      >>> env = js.envs.pomdp(P, R, Z=[[0.8, 0.2], [0.2, 0.8]])
      >>> env.n_observations, env.origins.tolist(), env.gain
      (2, [0, 0, 1, 1], None)
    """
    process, units = _process(P, R, start, layout, reward_range, available)
    n_states, emissions = len(process.start), numbers("Z", Z)
    n_actions = process.transitions.shape[0] // n_states
    if emissions.shape[:-1] not in ((n_states,), (n_actions, n_states)) or not emissions.size:
        expected = f"[{n_states}, O] or [{n_actions}, {n_states}, O]"
        raise ValueError(f"Z has shape {emissions.shape}; for this P it must be {expected}")
    rows = distributions("Z", emissions)
    joint, states, emitted = process.observed(rows[np.arange(n_actions * n_states) % rows.shape[0]])
    symbols = np.arange(emissions.shape[-1]) if observations is None else observations
    table = _observations(symbols, emissions.shape[-1], "observation")[emitted]
    scales = noise_scales(noise, noise_scale, (n_states, n_actions), process.available)
    scales = None if scales is None else scales[states]
    world = joint.world(
        "POMDP", units, noise, table, show_unreachable=show_unreachable, noise_scale=scales
    )
    return dataclasses.replace(world, origins=states.astype(np.int32))


def _process(
    P: TableLike,
    R: TableLike,
    start: ArrayLike,
    layout: str,
    reward_range: Sequence[float] | None,
    available: ArrayLike | None,
) -> tuple[Process, Units | None]:
    tables = Layout(layout, P, R, available)
    first = start_of(start, tables.n_states)
    process = Process(tables.transitions, tables.rewards, first, tables.available)
    return process, process.units(reward_range, tables.name_of_reward)


def _observations(observations: ArrayLike, length: int, each: str) -> np.ndarray:
    """The checked table, in int32 if all its entries are whole, and otherwise in float32."""
    table = numbers("observations", observations)
    if table.ndim not in (1, 2) or len(table) != length or not table.size:
        raise ValueError(
            f"observations has shape {table.shape}; it must be [{length}] or [{length}, D], "
            f"with a number or a vector for each {each}"
        )
    check_entries("observations", table, abs(table) < 2**31, "finite, and below 2**31 in size")
    return table.astype(np.float32 if (table % 1).any() else np.int32)


def garnet(
    n_states: int = 20,
    n_actions: int = 4,
    branching: int = 3,
    seed: int = 0,
    *,
    communicating: bool = True,
    noise: str = "none",
    show_unreachable: bool = False,
    noise_scale: float | None = None,
) -> FiniteWorld:
    """Makes a random MDP, in which each pair leads to `branching` random states.

    Each row of probabilities is uniform on its simplex, and each mean reward is uniform on [0, 1].
    The first state is 0.

    Args:
      n_states: the number of states, S.
      n_actions: the number of actions, A.
      branching: the number of next states of each pair, K.
      seed: the seed from which the MDP is drawn.
      communicating: whether to add a random cycle through all the states. Without one, some states
        may be unreachable, or be traps.
      noise: "none", "bernoulli" or "gaussian", as in `tabular`.
      show_unreachable: whether agents also plan for states that cannot be reached.
      noise_scale: the standard deviation of Gaussian noise.

    Returns:
      The solved world.

    Example:
      >>> env = js.envs.garnet(20, 4, branching=3, seed=7)
      >>> env.successors.shape
      (20, 4, 3)
    """
    n_states = whole("n_states", n_states, 1, MAX_STATES)
    n_actions = whole("n_actions", n_actions, 1, MAX_STATES)
    branching = whole("branching", branching, 1, n_states)
    seed = whole("seed", seed, 0, 2**32 - 1)
    check_world_size(n_states, n_actions, branching)
    rng, pairs = np.random.default_rng(seed), (n_states, n_actions)
    rows = [rng.choice(n_states, branching, replace=False) for _ in range(n_states * n_actions)]
    successors = np.reshape(rows, (*pairs, branching))
    probabilities, rewards = rng.dirichlet(np.ones(branching), pairs), rng.random(pairs)
    if flag("communicating", communicating):
        cycle, actions = rng.permutation(n_states), rng.integers(n_actions, size=n_states)
        next_state = np.roll(cycle, -1)
        slots = (successors[cycle, actions] == next_state[:, None]).argmax(1)  # 0 if not there
        successors[cycle, actions, slots] = next_state
    table = Table(sparse_rows(successors, probabilities), rewards, start_of(0, n_states))
    parameters = {"branching": branching, "seed": seed, "communicating": communicating}
    return finite_world(
        table,
        "Garnet",
        noise,
        parameters,
        show_unreachable=show_unreachable,
        noise_scale=noise_scale,
    )
