"""The warnings that a sweep gives, and the lines under its summary."""

from collections.abc import Collection, Mapping

import numpy as np

from jaxrl_sel.results.metrics import METRICS, REGRETS
from jaxrl_sel.results.parts import SEEN, Pool, ResultsData, curves_by_label

_FAULTS = {
    "unconverged": "plans did not converge",
    "overflowed": "steps did not fit in the counts, so its results are wrong",
}
_REMEDIES = {
    "unconverged": "raise the agent's max_sweeps, or look for a NaN in its confidence set",
    "overflowed": "raise the branching in the world's spec",
}
_TRANSIENT = (
    "the start is transient: it cannot be returned to, so an optimistic agent keeps trying to "
    "reach states that it can never see again. That is the algorithm's true behaviour; give the "
    "world a way back, or start it among the states that recur"
)
_OTHER_UNITS = 2  # the ratio of two worlds' ranges of rewards from which their units differ


def warnings(results: ResultsData, still_losing: Mapping[str, np.ndarray]) -> list[str]:
    """What went wrong in the runs, each with its remedy or its cause."""
    of_all, transient = f"of {len(results.seeds)} {results.unit}s", _is_transient(results)
    runs = np.array(results.pool.n_seeds) if results.pool else 1  # behind each row
    remedies = _REMEDIES | ({"unconverged": _TRANSIENT} if transient else {})
    found = [
        f"{label}: in {np.count_nonzero(curve[:, -1])} {of_all}, "
        f"{(runs * curve[:, -1]).sum():,.0f} {fault}; {remedies[name]}"
        for name, fault in _FAULTS.items()
        for label, curve in curves_by_label(results, name).items()
        if curve[:, -1].any()
    ]
    if transient:
        planners = curves_by_label(results, "unconverged")
        found += [
            f"{label}: {stuck.sum()} {of_all} are still losing; {_TRANSIENT}"
            for label, stuck in still_losing.items()
            if stuck.any() and label in planners and not planners[label][:, -1].any()
        ]
    return found


def notes(results: ResultsData, still_losing: Mapping[str, np.ndarray]) -> list[str]:
    """The warnings, and then what else a reader of the summary must know."""
    lines = [f"warning: {warning}" for warning in warnings(results, still_losing)]
    unmentioned = _is_transient(results) and not any(_TRANSIENT in line for line in lines)
    # An optimistic agent loses there in a few long episodes, which need not count as still losing.
    has_optimistic_agent = (
        curves_by_label(results, "optimistic_gain") and "trap" not in results.world
    )
    if unmentioned and (
        has_optimistic_agent or any(stuck.any() for stuck in still_losing.values())
    ):
        lines.append(f"note: {_TRANSIENT}")
    if any(a.description.settings.get("states") == SEEN for a in results.agents.values()):
        lines.append(f"note: representations had only their states {SEEN} to plan over")
    if results.pool:
        lines += _of_worlds(results, results.pool)
    elif "trap" in results.world:
        lines.append(f"note: state {results.world['trap']} is a trap, so no learner can do well")
    if results.shard:
        lines.append(f"note: this is only shard {results.shard.number}/{results.shard.of}")
    return lines


def reading_notes(results: ResultsData, metric: str, shown: Collection[str]) -> list[str]:
    """What the values are in a table of `metric` for the agents `shown`, and what it leaves out."""
    lines = []
    if lacking := [label for label in results.agents if label not in shown]:
        lines.append(f"note: {metric} is not recorded by {'; '.join(lacking)}")
    if metric in REGRETS and results.world.get("declares_mean") is False:
        lines.append("note: the three regrets coincide, as from_function was given no mean_reward")
    if not (pool := results.pool):
        return lines
    seeds = " to ".join(f"{n:,}" for n in sorted({min(pool.n_seeds), max(pool.n_seeds)}))
    value = "that of its one seed" if seeds == "1" else f"its mean over {seeds} seeds"
    if pool.baseline is not None and metric in REGRETS:
        value += f", divided by that of {pool.baseline} at the horizon"
    elif metric in METRICS and (ratio := _ratio_of_units(pool)) >= _OTHER_UNITS:
        lines.append(
            f"note: the worlds' ranges of rewards differ by a factor of {ratio:,.3g}, so some may "
            "outweigh the rest; a regret relative to a baseline's has no units"
        )
    if min(pool.n_seeds) == 1:
        lines.append("note: with one seed, the intervals leave out any luck that it has everywhere")
    if pool.other_agents:
        lines.append(f"note: left out, as not run in every world: {'; '.join(pool.other_agents)}")
    return [f"Each world counts once, and its value is {value}.", *lines]


def _ratio_of_units(pool: Pool) -> float:
    """The widest range of rewards of any world, divided by the narrowest."""
    widths = [np.ptp(world.get("reward_range", (0, 1))) for world in pool.worlds.values()]
    return max(widths) / min(widths) if min(widths) > 0 else 1.0


def _of_worlds(results: ResultsData, pool: Pool) -> list[str]:
    """The notes on pooled worlds in which no agent can do well, and on regrets left out."""
    worlds = pool.worlds.items()
    faults = {
        "have a trap": [name for name, world in worlds if "trap" in world],
        "have a transient start": [name for name, w in worlds if w.get("transient") is True],
    }
    lines = [
        f"note: {len(names):,} of {len(worlds):,} worlds {fault}, such as {names[0]}"
        for fault, names in faults.items()
        if names
    ]
    lacking = [
        name for name in REGRETS if name in pool.left_out and results.world["gain"] is not None
    ]
    return lines + [f"note: {pool.left_out[name]}" for name in lacking[:1]]


def _is_transient(results: ResultsData) -> bool:
    return results.world.get("transient") is True  # a number of that name is a world's parameter
