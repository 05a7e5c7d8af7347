"""An agent's beliefs beside the truth, as two short tables: one of states, and one of pairs."""

from collections.abc import Callable
from functools import partial
from html import escape
from typing import Any

import numpy as np

from jaxrl_sel.agents.inspection.learner import Learner
from jaxrl_sel.agents.inspection.text_tables import TextTable
from jaxrl_sel.core.traits import traits_of
from jaxrl_sel.envs.finite import FiniteWorld
from jaxrl_sel.exact.gain import solve_table
from jaxrl_sel.exact.table import Table
from jaxrl_sel.representations.markov import induced_mdp
from jaxrl_sel.representations.reachable import is_searchable

_STATES, _PAIRS, _NEXT_STATES, _ACTIONS = 12, 12, 3, 3  # the most that are shown


class Display:
    """The text and the HTML of `beliefs`, whose `intervals` are `Plausible`, `Credible` or None."""

    def __init__(self, beliefs: Any, learner: Learner, intervals: Any, world: Any) -> None:
        self._beliefs, self._learner, self._intervals = beliefs, learner, intervals
        self._truth = _true_mdp(world, learner)
        self._optimum = self._truth and solve_table(self._truth)
        low, width, _ = traits_of(world).units  # rewards far from 0 differ only in later digits
        self._reward = partial(_number, digits=4 + int(np.log10(1 + abs(low) / width)))
        self._tables = self._of_states(), self._of_pairs()

    def text(self) -> str:
        return "\n\n".join(["\n".join(self._heading()), *(x.text() for x in self._tables)])

    def html(self) -> str:
        title, *rest = map(escape, self._heading())
        heading = "<br>".join([f"<b>{title}</b>", *rest])
        return f"<div><p>{heading}</p>{''.join(x.html() for x in self._tables)}</div>"

    def _heading(self) -> list[str]:
        beliefs, model = self._beliefs, self._learner.model
        lines = [f"{beliefs.label} after {beliefs.t:,} steps"]
        if model is not None:
            role = "in play" if self._learner.playing else "not in play"
            lines.append(f"Model {beliefs.model}, {role}: {model.name}")
        if self._learner.t < beliefs.t:
            lines.append(f"It was restarted, and has only the last {self._learner.t:,} steps.")
        gains = {"Planned gain": beliefs.gain, "Optimal gain": self._optimum and self._optimum.gain}
        lines += [
            f"{name}: {self._reward(gain)}" for name, gain in gains.items() if gain is not None
        ]
        return lines + ["No true MDP is known on these states."] * (self._truth is None)

    def _of_states(self) -> TextTable:
        beliefs, optimum, real = self._beliefs, self._optimum, self._learner.real
        shown, caption = _most_visited("states", beliefs.visits.sum(1), real, _STATES)
        columns = {"state": map(str, beliefs.states[shown])}
        columns["visits"] = map("{:,}".format, beliefs.visits[shown].sum(1))
        if beliefs.policy is not None:
            columns["action"] = map(_choice, beliefs.policy[shown])
        if optimum is not None:
            columns["optimal"] = map(
                _optimal, optimum.policy[shown], optimum.gaps[shown], self._learner.existing[shown]
            )
        if optimum is not None and beliefs.policy is not None:
            columns["gap"] = map(_gap, optimum.gaps[shown], beliefs.policy[shown])
        if beliefs.bias is not None:
            columns["bias"] = map(_number, beliefs.bias[shown])
        if optimum is not None:
            columns["true bias"] = map(_number, optimum.bias[shown] - optimum.bias[real].min())
        return TextTable(caption, [list(columns), *zip(*columns.values(), strict=True)])

    def _of_pairs(self) -> TextTable:
        """A line for each of a pair's likeliest next states, of which the first has the reward."""
        visits, existing = self._beliefs.visits.ravel(), self._learner.existing.ravel()
        pairs, caption = _most_visited("pairs", visits, existing, _PAIRS)
        (left, firsts), (right, lines) = self._rewards_of(pairs), self._next_states_of(pairs)
        rows = [left + right]
        for first, pair_lines in zip(firsts, lines, strict=True):
            for i, line in enumerate(pair_lines or [[""] * len(right)]):
                rows.append([*([""] * len(left) if i else first), *line])
        kind = "" if self._intervals is None else f", with {self._intervals.kind} intervals"
        return TextTable(caption + kind, rows)

    def _rewards_of(self, pairs: np.ndarray) -> tuple[list[str], Any]:
        """The first columns' names, and their entries for each of the `pairs`."""
        beliefs = self._beliefs
        states, actions = index = np.divmod(pairs, beliefs.visits.shape[1])
        columns = {"state": map(str, beliefs.states[states]), "action": map(str, actions)}
        columns["visits"] = map("{:,}".format, beliefs.visits[index])
        if beliefs.classes is not None:
            columns["class"] = map(str, beliefs.classes[index])
        columns["reward"] = map(self._reward, beliefs.rewards[index])
        if self._intervals is not None:
            lower, upper = beliefs.reward_intervals
            columns["interval"] = map(partial(_interval, self._reward), lower[index], upper[index])
        if self._truth is not None:
            columns["true"] = map(self._reward, self._truth.rewards[index])
        return list(columns), zip(*columns.values(), strict=True)

    def _next_states_of(self, pairs: np.ndarray) -> tuple[list[str], list[list[list[str]]]]:
        """The other columns' names, and their lines for each of the `pairs`."""
        visits = self._beliefs.visits.ravel()[pairs, None]
        seen = self._learner.next_states(pairs) / np.where(visits > 0, visits, np.nan)
        true = None if self._truth is None else self._truth.transitions[pairs].toarray()
        weights = np.fmax(seen, 0 if true is None else true)
        likeliest = np.argsort(-weights, stable=True)[:, :_NEXT_STATES]
        ends = self._intervals and self._intervals.transitions(pairs, likeliest.ravel())

        def line(i: int, rank: int, state: int) -> list[str]:
            cells = [str(self._beliefs.states[state]), _probability(seen[i, state])]
            if ends is not None:
                cells.append(_interval(_probability, *ends[:, i, i * likeliest.shape[1] + rank]))
            return cells if true is None else [*cells, _probability(true[i, state])]

        names = [
            "next",
            "frequency",
            *["interval"] * (ends is not None),
            *["true"] * (true is not None),
        ]
        return names, [
            [line(i, rank, state) for rank, state in enumerate(states) if weights[i, state] > 0]
            for i, states in enumerate(likeliest)
        ]


def _true_mdp(world: Any, learner: Learner) -> Table | None:
    """The MDP on the learner's states, if the world is finite and those states are Markov."""
    if learner.model is None:
        return (
            world.table() if isinstance(world, FiniteWorld) and world.observations is None else None
        )
    table = induced_mdp(world, learner.model) if is_searchable(world, learner.model) else None
    return table if table is not None and len(table.start) == len(learner.states) else None


def _most_visited(name: str, visits: np.ndarray, real: np.ndarray, most: int) -> tuple[Any, str]:
    """The indices of the `most` visited entries that are `real`, in order, and a caption."""
    indices = np.flatnonzero(real)
    shown = np.sort(indices[np.argsort(-visits[indices], stable=True)[:most]])
    some = f"The {most} most visited of {len(indices):,} {name}"
    return shown, some if len(indices) > most else name.capitalize()


def _choice(policy: np.ndarray) -> str:
    """One state's action, or its likeliest actions with their probabilities."""
    if policy.ndim == 0:
        return str(policy)
    actions = [a for a in np.argsort(-policy, stable=True) if policy[a] > 0]
    shown = [f"{a}: {policy[a]:.0%}" for a in actions[:_ACTIONS]]
    return ", ".join(shown + ["…"] * (len(actions) > _ACTIONS))


def _optimal(action: int, gaps: np.ndarray, available: np.ndarray) -> str:
    """One state's optimal `action`, or if that is not available, the one with the least gap."""
    return str(action if available[action] else np.where(available, gaps, np.inf).argmin())


def _gap(gaps: np.ndarray, policy: np.ndarray) -> str:
    """The Bellman gap of one state's action, or its mean under that state's probabilities."""
    return _number(gaps[policy] if policy.ndim == 0 else np.where(policy > 0, gaps, 0) @ policy)


def _number(value: float, digits: int = 4) -> str:
    if 10**digits <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return "" if np.isnan(value) else f"{value:.{digits}g}"


def _probability(value: float) -> str:
    return "" if np.isnan(value) else f"{value:.3f}"


def _interval(written: Callable[[float], str], lower: float, upper: float) -> str:
    return f"[{written(lower)}, {written(upper)}]"
