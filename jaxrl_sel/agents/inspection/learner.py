"""Finds, in a run's last state, the planner of one model and all that it knows."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.checks import one_of, whole
from jaxrl_sel._util.pytrees import Array
from jaxrl_sel.agents.selection.on import On
from jaxrl_sel.agents.selection.turn_taking import TakesTurns
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.ops.precision import precision_of
from jaxrl_sel.representations.model import Representation


class Learner(NamedTuple):
    """A planner on one model. Its tables are as it stores them, with padding.

    Attributes:
      planner: The planner, or None if it was restarted and kept nothing for this model.
      state: Its state.
      counts: The samples that it would plan on now.
      t: Its clock.
      policy: Its last policy, or None if it has made none.
      number: The model's index, or None without representations.
      model: That representation.
      playing: Whether it is the one in play.
      rows: The row of each state in the tables, in increasing order of the states.
      states: Those states, as the world or the representation numbers them.
    """

    planner: Any
    state: Any
    counts: Counts
    t: int
    policy: Array | None
    number: int | None
    model: Representation | None
    playing: bool
    rows: Int[np.ndarray, " S"]
    states: Int[np.ndarray, " S"]

    @property
    def visits(self) -> Int[np.ndarray, "S A"]:
        """How often each pair was played."""
        with precision_of(self.counts.transitions):
            return np.asarray(self.counts.visits)[self.rows]

    @property
    def real(self) -> Bool[np.ndarray, " S"]:
        """Which of the states it plans for."""
        reachable = self.counts.reachable
        return np.full(len(self.rows), True if reachable is None else reachable[self.rows])

    @property
    def existing(self) -> Bool[np.ndarray, "S A"]:
        """Which pairs it plans for."""
        available = getattr(self.counts, "available", None)
        shape = len(self.rows), self.counts.transitions.shape[1]
        pairs = np.ones(shape, bool) if available is None else available[self.rows]
        return pairs & self.real[:, None]

    def next_states(self, pairs: Int[np.ndarray, " N"]) -> Int[np.ndarray, "N S"]:
        """How often each state followed these `pairs`, each s·A + a."""
        with precision_of(self.counts.transitions):
            counts, index = self.counts.in_one_table(), self.index_of(pairs)
        table = np.asarray(counts.transitions)[index]
        if counts.successors is not None:
            slots, table = table, np.zeros((len(pairs), len(counts.transitions)), table.dtype)
            successors = np.asarray(counts.successors)[index]
            np.add.at(table, (np.arange(len(pairs))[:, None], successors), slots)
        return table[:, self.rows]

    def index_of(self, pairs: Int[np.ndarray, " N"]) -> tuple[np.ndarray, np.ndarray]:
        """[N] the rows and [N] the actions of these `pairs` in its tables."""
        states, actions = np.divmod(pairs, self.counts.transitions.shape[1])
        return self.rows[states], actions


def learner_of(agent: Any, state: Any, t: int, model: int | str | None) -> Learner:
    """The planner of a `model`, by default the one in play, in an adapter's `state`."""
    owner, slot = agent.planner, int(state.plan.model)
    index, played = None, slot
    if isinstance(owner, TakesTurns):
        index = slot = played if model is None else _index_of(model, owner.models)
    elif model is not None:
        raise ValueError("model chooses among a selector's models, and this agent is no selector")
    elif isinstance(owner, On):
        index = int(owner.choice)

    numbered = np.asarray(agent.state_map.indices(state.memory))[slot]
    rows = np.argsort(numbered)[(numbered < 0).sum() :]
    counts = _counts_of(state, slot, crowded=agent.state_map.spec.crowded is not None)
    counts = dataclasses.replace(jax.device_get(counts), n_states=np.int32(len(rows)))
    learner = Learner(
        planner=owner.base,
        state=state.planner,
        counts=counts,
        t=t,
        policy=state.plan.policy,
        number=index,
        model=None if index is None else owner.models[index],
        playing=slot == played,
        rows=rows,
        states=numbered[rows],
    )
    return _within_selector(learner, state, slot) if isinstance(owner, TakesTurns) else learner


def _index_of(model: int | str, models: Any) -> int:
    if isinstance(model, str):
        names = [each.name for each in models]
        return names.index(one_of("model", model, names))
    return whole("model", model, 0, len(models) - 1)


@partial(jax.jit, static_argnames="crowded")
def _counts_of(state: Any, slot: int, crowded: bool) -> Counts:
    if crowded:  # the agent's confidence set was laid out for split rows
        return state.model_counts.counts(0)
    return jax.tree.map(lambda table: table[slot], state.counts)


def _within_selector(learner: Learner, state: Any, slot: int) -> Learner:
    current, base_states, _ = jax.device_get(state.planner)
    if not learner.playing:
        tried = np.asarray(state.by_model.steps)[slot] > 0
        learner = learner._replace(
            policy=np.asarray(state.by_model.policies)[slot] if tried else None
        )
    if current.turn.restart is None:
        return learner._replace(state=jax.tree.map(lambda table: table[slot], base_states))
    if not learner.playing:
        return learner._replace(planner=None, state=None)
    return learner._replace(
        planner=current.turn.restart,
        state=current.restarted,
        counts=jax.device_get(learner.counts.since(current.counts_before)),
        t=learner.t - int(current.start),
    )
