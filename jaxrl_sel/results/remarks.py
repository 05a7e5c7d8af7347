"""The warnings that a sweep gives, and the lines under its summary."""

from collections.abc import Mapping

import numpy as np

from jaxrl_sel.results.parts import SEEN, ResultsData, curves_by_label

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


def warnings(results: ResultsData, still_losing: Mapping[str, np.ndarray]) -> list[str]:
    """What went wrong in the runs, each with its remedy or its cause."""
    of_all, transient = f"of {len(results.seeds)} seeds", _is_transient(results)
    remedies = _REMEDIES | ({"unconverged": _TRANSIENT} if transient else {})
    found = [
        f"{label}: in {np.count_nonzero(curve[:, -1])} {of_all}, "
        f"{curve[:, -1].sum():,} {fault}; {remedies[name]}"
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
    if "trap" in results.world:
        lines.append(f"note: state {results.world['trap']} is a trap, so no learner can do well")
    if results.shard:
        lines.append(f"note: this is only shard {results.shard.number}/{results.shard.of}")
    return lines


def _is_transient(results: ResultsData) -> bool:
    return results.world.get("transient") is True  # a number of that name is a world's parameter
