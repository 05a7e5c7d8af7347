"""Turns a selector's choices into the plans that the engine follows.

The engine asks for a plan whenever an episode ends, and a turn may span many episodes. So each plan
is the base learner's plus the turn's stop rules, which resume from where they were. The selector is
asked again only once one of those has fired.
"""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Bool, Int

from jaxrl_sel._util.checks import kind_of
from jaxrl_sel._util.pytrees import Array, T, tree_index, tree_update, with_types, zeros_like_shapes
from jaxrl_sel.agents.selection.base_learner import OverModels, is_planner, plan_on
from jaxrl_sel.agents.selection.turns import History, Turn
from jaxrl_sel.core.agent_traits import agent_traits, check_names, has_method
from jaxrl_sel.core.internal.model_planner import check_notes
from jaxrl_sel.core.internal.tallies import Resumed, has_fired
from jaxrl_sel.core.planner import Plan
from jaxrl_sel.core.stop_rules import Tally
from jaxrl_sel.core.world import Spec
from jaxrl_sel.counts.counts import Counts
from jaxrl_sel.counts.models import ModelCounts
from jaxrl_sel.ops.fixed_point import Sum
from jaxrl_sel.ops.indexing import repeat
from jaxrl_sel.ops.precision import as_count, count_type, real_type, widened

_CHOICE_STREAM = 2**31 - 1  # folded into the key, so that `choose` draws independently of a plan


class CurrentTurn(NamedTuple):
    """The turn being played.

    Attributes:
      selector: The state that `choose` gave.
      turn: The turn that it gave.
      tallies: Those of the turn's rules, as the present episode began.
      over: Whether one of those rules has fired.
      start: When the turn began.
      reward_before: The reward until then.
      counts_before: The model's counts until then, if the turn has a `restart`.
      restarted: The state of that planner.
    """

    selector: Any
    turn: Turn
    tallies: tuple[Tally, ...]
    over: Bool[Array, ""]
    start: Int[Array, ""]
    reward_before: Sum
    counts_before: Counts | None = None
    restarted: Any = None


class SelectorState(NamedTuple):
    """The `current` turn, and the base learner's state under each model, stacked."""

    current: CurrentTurn
    base_states: Any
    spec: Spec

    @property
    def selector(self) -> Any:
        """The state that the selector's `init` made and its `choose` updates."""
        return self.current.selector


class TakesTurns(OverModels):
    """The side of a `Selector` that the engine calls. That class documents these four methods."""

    init: Callable[..., Any]
    choose: Callable[..., tuple[Any, Turn]]
    revise: Callable[..., tuple[Any, Turn]]
    findings: Callable[..., dict[str, Array]]

    def first_state(self, spec: Spec, model_counts: ModelCounts, key: jax.Array) -> SelectorState:
        state, history = _stable(self.init(spec)), first_history(self, spec, model_counts)
        shapes = jax.eval_shape(_next_turn, self, state, history, spec, key, as_count(0))
        current = zeros_like_shapes(shapes)._replace(selector=state, over=jnp.bool(True))
        return SelectorState(current, history._base_states, spec)

    def after_episode(self, state: SelectorState, tallies: tuple[Tally, ...]) -> SelectorState:
        current = state.current
        tallies, over = tallies[len(tallies) - len(current.tallies) :], current.over
        for rule, before, after in zip(current.turn.rules, current.tallies, tallies, strict=True):
            over |= has_fired(rule, before, after)
        return state._replace(current=current._replace(tallies=tallies, over=over))

    def plan(
        self, state: SelectorState, model_counts: ModelCounts, key: jax.Array, t: Array
    ) -> tuple[SelectorState, Plan]:
        current, base_states, spec = state

        def history(of: CurrentTurn) -> History:
            model, before = jnp.int32(of.turn.model), of.reward_before
            return History(model, model_counts, t, of.start, before, self.base, base_states)

        # Unlike `cond`, a loop that runs at most once copies no table.
        current = repeat(
            current.over & self._in_range(current.turn),
            lambda _, last: _next_turn(self, last.selector, history(last), spec, key, t),
            current,
        )
        revised = self.revise(current.selector, current.turn, history(current))
        selector_state, turn = checked_choice(self, "revise", _stable(revised))
        current = current._replace(selector=selector_state, turn=turn)

        if turn.restart is None:
            learner = tree_index(base_states, turn.model)
            learner, plan = plan_on(self.base, learner, model_counts, turn.model, key, t)
            base_states = tree_update(base_states, turn.model, learner)
        else:
            learner, clock, ignored = current.restarted, t - current.start, current.counts_before
            learner, plan = plan_on(
                turn.restart, learner, model_counts, turn.model, key, clock, ignored
            )
            current = current._replace(restarted=learner)

        notes = {"leader": jnp.int32(turn.leader), **(turn.notes or {})}
        check_names("a Plan's notes", plan.notes or {}, notes)
        plan = dataclasses.replace(
            plan,
            policy=jnp.where(self._in_range(turn), plan.policy, -1),
            rules=(*plan.rules, *map(Resumed, turn.rules, current.tallies)),
            model=turn.model,
            notes={**(plan.notes or {}), **notes},
        )
        return SelectorState(current, base_states, spec), plan

    def findings_of(self, state: SelectorState) -> dict[str, Array]:
        return self.findings(state.selector)

    def _in_range(self, turn: Turn) -> Bool[Array, ""] | bool:
        """Whether the turn's model and leader exist.

        Traced code cannot raise, and JAX would silently clip the index. So a turn that is out of
        range plays the action -1, which the engine refuses, and lasts for `check_agent` to name it.
        """
        if agent_traits(self).built_in:
            return True
        indices = jnp.array([turn.model, turn.leader])
        return ((indices >= 0) & (indices < len(self.models))).all()


def first_history(selector: OverModels, spec: Spec, model_counts: ModelCounts) -> History:
    """The history before any step."""
    base_states = jax.tree.map(
        lambda leaf: jnp.broadcast_to(leaf, (len(selector.models), *jnp.shape(leaf))),
        widened(selector.base.init(spec)),
    )
    zero = as_count(0)
    return History(
        zero.astype(np.int32), model_counts, zero, zero, Sum.zeros(), selector.base, base_states
    )


@jax.jit  # so that `first_state`, which needs a turn's shapes, shares one trace with `plan`
def _next_turn(
    selector: TakesTurns, state: Any, history: History, spec: Spec, key: jax.Array, t: Array
) -> CurrentTurn:
    choice = selector.choose(state, history, jax.random.fold_in(key, _CHOICE_STREAM), t)
    state, turn = checked_choice(selector, "choose", _stable(choice))
    tallies = tuple(widened(rule.start()) for rule in turn.rules)
    reward = history.model_counts.total_reward
    current = CurrentTurn(state, turn, tallies, jnp.bool(False), t, reward)
    if turn.restart is None:
        return current
    counts = history.counts(turn.model).tallies
    return current._replace(counts_before=counts, restarted=widened(turn.restart.init(spec)))


def _stable(tree: T) -> T:
    """A selector's `tree` in the types of counts and reals, which it keeps from turn to turn."""
    return with_types(tree, count_type(), real_type())


def checked_choice(selector: OverModels, method: str, choice: Any) -> tuple[Any, Turn]:
    """The state and the turn that a selector's `method` gave, with the turn's leader filled in."""
    if type(choice) is not tuple or len(choice) != 2 or not isinstance(choice[1], Turn):
        raise ValueError(f"a selector's {method} must give (state, js.selection.Turn)")
    state, turn = choice
    leader = turn.model if turn.leader is None else turn.leader
    for name, index in (("model", turn.model), ("leader", leader)):
        if getattr(index, "shape", None) != () or index.dtype != count_type():
            raise ValueError(f"a Turn's {name} must be one integer, not {kind_of(index)}")
    if not isinstance(turn.rules, Sequence) or not all(has_method(x, "fires") for x in turn.rules):
        raise ValueError("a Turn's rules must be a tuple of stop rules, as (StepBudget(100),) is")
    if turn.restart is not None and not is_planner(turn.restart):
        raise ValueError("a Turn's restart must be the planner to start, such as self.base")
    if not agent_traits(selector).built_in:
        check_notes("a Turn's notes", turn.notes or {})
    # `check_agent` passes shapes, which cannot be cast.
    model, leader = (x if x.dtype == np.int32 else jnp.int32(x) for x in (turn.model, leader))
    return state, dataclasses.replace(turn, model=model, leader=leader, rules=tuple(turn.rules))
