"""Reads the log of episodes that `log_episodes` keeps."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Int, Shaped

from jaxrl_sel._util.checks import one_of
from jaxrl_sel.agents.inspection.episode_log import ENDED_BY
from jaxrl_sel.agents.inspection.text_tables import TextTable

_UNLOGGED = "has no log of its episodes; run js.agents.log_episodes(agent) in place of the agent"


@dataclass(frozen=True, repr=False, eq=False)
class Episodes:
    """The E episodes of one or more runs, in order. It prints as a summary by cause.

    `vars(episodes)` gives the columns by name, as `pandas.DataFrame` takes them.

    Attributes:
      run: Which run each is from: its row in the results' curves, and 0 for a single run.
      start: The steps before it.
      length: Its steps.
      cause: The rule that ended it, named after its class, as in "pair doubling". Rules that fired
        at the same step are joined by " + ". It is "horizon" if the run ended first.
      model: The index of the representation that was played, and 0 if there are none.
    """

    run: Int[np.ndarray, " E"]
    start: Int[np.ndarray, " E"]
    length: Int[np.ndarray, " E"]
    cause: Shaped[np.ndarray, " E"]
    model: Int[np.ndarray, " E"]

    def __len__(self) -> int:
        return len(self.start)

    def _summary(self) -> TextTable:
        n_runs, rows = self.run[-1] + 1, [["cause", "per run", "steps", "median length", "longest"]]
        causes, counts = np.unique(self.cause, return_counts=True)
        for cause in causes[np.argsort(-counts, kind="stable")]:
            lengths = self.length[self.cause == cause]
            shares = f"{len(lengths) / n_runs:,.1f}", f"{lengths.sum() / self.length.sum():.1%}"
            rows.append([cause, *shares, f"{np.median(lengths):,.0f}", f"{lengths.max():,}"])
        return TextTable(
            f"{len(self):,} episodes in {n_runs:,} run{'s' * int(n_runs > 1)}", rows, [0]
        )

    def __repr__(self) -> str:
        return self._summary().text()

    def _repr_html_(self) -> str:
        return self._summary().html()


def episodes(source: Any, label: str | None = None) -> Episodes:
    """The start, length, cause and model of each episode of an agent from `log_episodes`.

    If a run had more episodes than the log's `limit`, it warns and gives those that were kept.

    Args:
      source: A `Run`, a batch of runs from `jax.vmap`, or the `Results` of a sweep.
      label: Which agent of the results. It may be left out if there is only one.

    Returns:
      The episodes of all its runs, as NumPy arrays of one length.

    Example:
      >>> agent = js.agents.log_episodes(js.agents.ucrl2())
      >>> log = js.agents.episodes(js.simulate(js.envs.river_swim(6), agent, js.key(0), 1000))
      >>> int(log.length.sum()), str(log.cause[0])
      (1000, 'pair doubling')
    """
    findings = _findings_in(source, label)
    counts = np.ravel(findings["episode_count"])

    def by_run(name: str) -> np.ndarray:
        return np.reshape(np.asarray(findings[name]), (len(counts), -1))

    lengths = by_run("episode_lengths").astype(np.int64)
    if counts.max() > (limit := lengths.shape[1]):
        warnings.warn(
            f"a run had {counts.max():,} episodes, but only the first {limit:,} were kept; "
            f"pass limit={counts.max()} to log_episodes",
            stacklevel=2,
        )
    runs, numbers = kept = np.nonzero(np.arange(limit) < counts[:, None])
    rules = sorted(name for name in findings if name.startswith(ENDED_BY))
    fired = np.array([*(by_run(name)[kept] for name in rules), numbers == counts[runs] - 1])
    patterns, kinds = np.unique(fired.T, axis=0, return_inverse=True)
    causes = np.array([_cause(rules, *pattern) for pattern in patterns])[kinds.ravel()]
    starts = lengths.cumsum(1) - lengths
    return Episodes(runs, starts[kept], lengths[kept], causes, by_run("episode_models")[kept])


def _cause(rules: list[str], *flags: bool) -> str:
    """The cause of an episode, from whether each rule fired and then whether it was the last."""
    names = [x.removeprefix(ENDED_BY) for x, fired in zip(rules, flags, strict=False) if fired]
    # The log tests each rule again, and rounding may decide a near-tie the other way.
    return " + ".join(names) or ("horizon" if flags[-1] else "unknown")


def _findings_in(source: Any, label: str | None) -> Mapping[str, Any]:
    owner = "this run"
    if isinstance(agents := getattr(source, "agents", None), Mapping):
        if label is None and len(agents) > 1:
            raise ValueError(f"these results have several agents; pass a label: {list(agents)}")
        label = next(iter(agents)) if label is None else one_of("agent", label, agents)
        source, owner = agents[label], repr(label)
    elif not hasattr(source, "final_state"):
        raise TypeError(f"episodes takes a Run or Results, not a {type(source).__name__}")
    elif label is not None:
        raise ValueError("a run has only one agent; leave out the label")
    if "episode_count" not in source.findings:
        raise ValueError(f"{owner} {_UNLOGGED}")
    return source.findings
