"""The results of a sweep."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from jaxtyping import Bool, Shaped
from numpy.typing import ArrayLike

from jaxrl_sel._util.checks import check_entries, fraction, numbers, one_of
from jaxrl_sel.core.descriptions import as_settings
from jaxrl_sel.results import exports, layout, losing, metrics, remarks, storage
from jaxrl_sel.results.comparison import Comparison, differences
from jaxrl_sel.results.parts import AgentResults, Policy, ResultsData, curves_by_label
from jaxrl_sel.results.statistics import Sample, summarise
from jaxrl_sel.results.summary import CurveTable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Curves(dict[str, np.ndarray]):
    """Curves by label. The `KeyError` for a missing label gives the `reason`, if there is one."""

    reason = ""

    def __missing__(self, label: str) -> NoReturn:
        raise KeyError(self.reason or f"{label!r} is not among {list(self)}")


def _by_label(name: str, meaning: str) -> Any:
    def curves(results: "Results") -> dict[str, np.ndarray]:
        return results.curves(name)

    return property(curves, doc=f"{meaning}, as [seeds, N] by label.")


@dataclass(frozen=True, eq=False, repr=False)
class Results(ResultsData):
    """The runs of several agents in one world, over the same seeds. `sweep` returns it.

    Each run is recorded at N times, the *checkpoints*. A *curve* is an array [seeds, N] of one
    quantity at those times, such as `results.regret[label]`, where the label is the agent's name in
    the sweep. Regrets are measured against the optimal gain g*, in the units of the world's
    rewards. Printing the results shows their `summary`.

    `Study.pooled` returns results whose rows are worlds. For those, read world for seed throughout.

    Attributes:
      times: the number of steps at each checkpoint. The last is the horizon.
      seeds: the seed of each row of the curves. Pooled results number their worlds from 0.
      agents: each agent's `AgentResults`, by label.
      world: the world's name, sizes, gain and parameters.
      versions: the versions of the packages that made the results.
      shard: which part of a sweep they are, or None if they are all of it.
      shown: defaults for tables and plots, under the keys "metric", "log" and "title".
      pool: for pooled results, a `Pool` with the labels of the worlds. Otherwise None.

    Example:
      >>> env = js.envs.river_swim(6)
      >>> results = js.sweep(env, js.agents.uniform(), horizon=100, seeds=4, progress=False)
      >>> results.regret["uniform"].shape == (4, len(results.times))
      True
      >>> results.summary()["uniform"].mean > 0
      True
    """

    regret = _by_label("regret", "t·g* - Σ mean reward")
    realised_regret = _by_label("realised_regret", "t·g* - Σ reward received")
    gap_regret = _by_label("gap_regret", "Σ Bellman gap of the action played")
    reward = _by_label("reward", "Σ reward received")
    average_reward = _by_label("average_reward", "`reward` divided by t")
    episodes = _by_label("episodes", "The episodes begun")
    episode_length = _by_label("episode_length", "The steps so far in the present episode")
    longest_episode = _by_label("longest_episode", "The steps in the longest episode so far")
    clusters = _by_label("clusters", "The number of learned clusters")
    misassigned = _by_label("misassigned", "The fraction of pairs in a wrong cluster")
    covered = _by_label("covered", "Whether the true MDP has stayed in the confidence set")
    optimistic_gain = _by_label("optimistic_gain", "The present plan's gain")
    optimistic_span = _by_label("optimistic_span", "The span of the present plan's bias")

    def curves(self, name: str) -> dict[str, Shaped[np.ndarray, "seeds N ..."]]:
        """One metric or diagnostic at every checkpoint.

        Args:
          name: a metric, a diagnostic such as "sweeps", or a name given by `sweep`'s `record`.

        Returns:
          The curves by label, for the agents that recorded it.
        """
        if name == "average_reward":
            return {label: total / self.times for label, total in self.reward.items()}
        found = _Curves(curves_by_label(self, name))
        found.reason = metrics.NO_GAIN * (name in metrics.METRICS and not found)
        if self.pool:
            found.reason = self.pool.left_out.get(name, found.reason)
        return found

    @property
    def backends(self) -> dict[str, Shaped[np.ndarray, " seeds"]]:
        """The device and schedule that ran each seed, such as "cpu, sequential", by label."""
        return {label: agent.backends for label, agent in self.agents.items()}

    @property
    def still_losing(self) -> dict[str, Bool[np.ndarray, " seeds"]]:
        """Whether each seed is stuck, by label.

        A seed is stuck if its gap regret per step, over the last half of the run, is steady and no
        longer falling. There is no entry if g* is unknown, or if the run is too short to tell.
        A world of pooled results is stuck if any of its seeds is.
        """
        verdicts = {}
        for label, agent in self.agents.items():
            verdict = agent.still_losing
            if verdict is None and "gap_regret" in agent.curves and not self.pool:
                verdict = losing.still_losing(self.times, agent.curves["gap_regret"])
            if verdict is not None:
                verdicts[label] = verdict
        return verdicts

    def metric(self, name: str | None = None) -> str:
        """Checks the name of a metric, or gives the default one.

        Args:
          name: "regret", "realised_regret", "gap_regret", "reward" or "average_reward". Or the name
            of a diagnostic, such as "episodes", or of what `sweep`'s `record` gave; agents that
            lack it are then left out. The default is any in `shown`, or else "regret", or
            "average_reward" if g* is unknown.

        Returns:
          The name of the metric.

        Raises:
          ValueError: if no agent has the metric, if it is not one number at each checkpoint, or if
            it is a regret and g* is unknown.
        """
        return metrics.check_metric(self, self.shown.get("metric") if name is None else name)

    def _measured(self, name: str | None) -> tuple[str, dict[str, Sample], list[str]]:
        """A metric's checked name, its curves in float64, and the notes for a table of them."""
        metric = self.metric(name)
        if metric == "average_reward":
            samples = {
                k: x.map(lambda r: r / self.times) for k, x in self._samples("reward").items()
            }
        else:
            samples = self._samples(metric)
        return metric, samples, remarks.reading_notes(self, metric, samples)

    def _samples(self, name: str) -> dict[str, Sample]:
        seeds = self.pool.seeds if self.pool else ()
        return {
            label: Sample(np.asarray(curve, float), self.agents[label].deviations.get(name), seeds)
            for label, curve in curves_by_label(self, name).items()
        }

    def agent(self, label: str | None, finding: str, what: str) -> tuple[str, AgentResults]:
        """Picks an agent from those that recorded something, such as the only selector.

        Args:
          label: the agent's label, or None if only one agent has the `finding`.
          finding: the name of a finding or a curve that the agent must have.
          what: what an error calls such an agent, as in "selector".

        Returns:
          Its label and its results.
        """
        labels = [k for k, a in self.agents.items() if finding in a.findings or finding in a.curves]
        if not labels:
            raise ValueError(f"these results have no {what}")
        if label is None and len(labels) > 1:
            raise ValueError(f"give the label of a {what}: one of {', '.join(map(repr, labels))}")
        label = labels[0] if label is None else one_of(what, label, labels)
        return label, self.agents[label]

    def row(self, seed: int) -> int:
        """Finds a seed in the curves.

        Args:
          seed: one of `seeds`.

        Returns:
          Its index along the first axis of every curve.
        """
        if self.pool:
            raise ValueError("pooled results have no single runs; use those of one of the worlds")
        if seed not in self.seeds:
            raise ValueError(f"seed {seed!r} was not run")
        return self.seeds.tolist().index(seed)

    def policy(self, label: str | None = None, seed: int | None = None) -> Policy:
        """The final policy of one run, on the representation that led at the horizon.

        Args:
          label: that of a selector, or of an agent made by `on`. Optional if there is only one.
          seed: the run. By default it is the one with the highest reward in its last half, among
            the runs that ended with the commonest leader.

        Returns:
          A `Policy`. To play it, give its `actions` and its model to `agents.follow`.
        """
        _, agent = self.agent(label, "policy_states", "agent on representations")
        leaders = agent.curves.get("leader", np.zeros((len(self.seeds), 1), int))[:, -1]
        led_by_winner = leaders == next(iter(agent.winners()), 0)
        row = (
            np.where(led_by_winner, agent.late_reward, -np.inf).argmax()
            if seed is None
            else self.row(seed)
        )
        states, actions = (agent.findings[f"policy_{part}"][row] for part in ("states", "actions"))
        table = sorted(
            zip(states[states >= 0].tolist(), actions[states >= 0].tolist(), strict=True)
        )
        model = int(leaders[row])
        return Policy(model, agent.models[model], int(self.seeds[row]), dict(table))

    def warnings(self) -> list[str]:
        """What went wrong in the runs, such as plans that did not converge.

        Returns:
          A message for each problem of each agent, with its remedy or its cause.
        """
        return remarks.warnings(self, self.still_losing)

    def summary(self, metric: str | None = None, level: float = 0.95) -> Summary:
        """Each agent's mean, median and worst value at the horizon.

        The confidence interval is Student's: mean ± t · s / √n, for n seeds with standard
        deviation s. In pooled results it is over the worlds, and is widened for any luck that a
        seed has in many of them.

        Args:
          metric: as in `Results.metric`.
          level: the confidence level of the interval for the mean.

        Returns:
          A `Summary`, which maps each label to its `Row`. It prints as a table, and has `to_csv`,
          `to_markdown` and `to_latex`.
        """
        (metric, samples, notes), verdicts = self._measured(metric), self.still_losing
        rows, covered = {}, self.covered
        for label, sample in samples.items():
            agent = self.agents[label]
            row = summarise(
                sample.at(-1),
                self.seeds,
                verdicts.get(label),
                agent.seconds,
                fraction("level", level),
                higher_is_better=metrics.higher_is_better(metric),
            )
            if label in covered:
                row = row._replace(covered=int((covered[label][:, -1] == 1).sum()))
            for model, wins in list(agent.winners().items())[:1]:
                row = row._replace(winner=agent.models[model], wins=wins)
            rows[label] = row
        horizon, notes = int(self.times[-1]), notes + remarks.notes(self, verdicts)
        return Summary(rows, self.title, metric, horizon, len(self.seeds), level, notes, self.pool)

    def compare(
        self, baseline: str | None = None, metric: str | None = None, level: float = 0.95
    ) -> Comparison:
        """Compares each agent with a baseline at the horizon, seed by seed.

        All agents meet the same random draws of the world, so the differences are paired. The table
        also gives the slope of ln mean against ln t from a tenth of the horizon on, which is 1/2
        for a regret of order √t and 1 for a linear one.

        Args:
          baseline: an agent's label. By default it is the agent with the best mean, or for a
            diagnostic the lowest. A metric's name may stand here alone, as in `summary`.
          metric: as in `Results.metric`.
          level: the confidence level of each interval, taken alone.

        Returns:
          A `Comparison`, which maps each label to its `Difference`, and prints as a table.
        """
        if metric is None and baseline not in self.agents and baseline in metrics.recorded(self):
            baseline, metric = None, baseline
        metric, samples, notes = self._measured(metric)
        sign = 1 if metrics.higher_is_better(metric) else -1
        if baseline is None:
            means = {label: sign * x.values[:, -1].mean() for label, x in samples.items()}
            baseline = max(means, key=lambda label: (not np.isnan(means[label]), means[label]))
        elif one_of("agent", baseline, self.agents) not in samples:
            raise ValueError(
                f"{baseline} does not record {metric}; choose a baseline from {'; '.join(samples)}"
            )
        rows = differences(self.times, samples, baseline, fraction("level", level), sign)
        title = f"{self.title}: {metrics.heading(metric, self.pool)} after {self.times[-1]:,} steps"
        return Comparison(rows, title, baseline, level, metric, notes)

    def table(
        self, metric: str | None = None, times: ArrayLike | None = None, level: float = 0.95
    ) -> CurveTable:
        """Each agent's mean at several times, with a confidence interval.

        Args:
          metric: as in `Results.metric`.
          times: some of the checkpoints. By default all.
          level: the confidence level of the intervals.

        Returns:
          A table with a row for each time and a column for each agent.
        """
        metric, samples, notes = self._measured(metric)
        times = self.times if times is None else numbers("times", times, int).ravel()
        check_entries("times", times, np.isin(times, self.times), "one of the checkpoints")
        samples = {k: x.at(self.times.searchsorted(times)) for k, x in samples.items()}
        title = f"{self.title}: {metrics.heading(metric, self.pool)}"
        return CurveTable(title, times, samples, fraction("level", level), notes)

    def to_pandas(self) -> Any:
        """The curves in long form. It needs the `pandas` extra.

        Returns:
          A `DataFrame` with a row for each agent, seed and checkpoint. It has a column for each
          [seeds, N] curve, and for each numeric setting in which the agents differ. Pooled
          results have a row for each world in place of each seed.
        """
        return exports.to_pandas({self.title: self})

    def to_xarray(self) -> Any:
        """The curves as labelled arrays. It needs the `xarray` extra.

        Returns:
          A `Dataset` with a variable for each curve, over `agent`, `seed` and `steps`. Pooled
          results have `world` in place of `seed`.
        """
        return exports.to_xarray(self)

    def details(self) -> str:
        """What was run, for the methods section of a paper.

        Returns:
          Lines with the world's settings; each agent's settings, source and departures from that
          source; the devices; and the versions of the packages.
        """
        world = {name: value for name, value in self.world.items() if name != "name"}
        lines = [f"{self.world['name']}: {as_settings(world)}"]
        for label, agent in self.agents.items():
            alias = "" if label == agent.description.label else f"{label}: "
            lines.append(f"{alias}{agent.description}")
        backends = sorted(set().union(*self.backends.values()))
        lines.append(f"ran on: {'; '.join(backends)}")
        return "\n".join([*lines, f"versions: {as_settings(self.versions)}"])

    def plot(
        self,
        first: "str | Axes | None" = None,
        /,
        ax: "Axes | None" = None,
        *,
        metric: str | None = None,
        band: str = "confidence",
        level: float = 0.95,
        log: bool | None = None,
        lower_bound: float | None = None,
    ) -> "Axes":
        """Draws each agent's mean over time, with a band around it.

        Args:
          first: the metric, as in `plot("episodes")`, or else the axes.
          ax: the axes to draw on. By default those of a new figure.
          metric: as in `Results.metric`, if it is not given first.
          band: "confidence" for a confidence interval on the mean, "quantile" for the range of the
            middle seeds, or "none".
          level: the confidence level, or the fraction of the seeds within the band.
          log: whether both axes are logarithmic. If a mean is 0 or less, the y axis is linear
            around 0.
          lower_bound: a constant K, such as `js.lower_bound(env)`, to draw K·ln t as well. It is
            only for a regret, and not for pooled results.

        Returns:
          The axes.
        """
        from jaxrl_sel.results import plots  # matplotlib takes a while to import

        metric, ax = plots.metric_and_axes(first, metric, ax)
        metric, samples, _ = self._measured(metric)
        log = self.shown.get("log", False) if log is None else log
        return plots.draw(ax, self, metric, samples, band, level, log=log, lower_bound=lower_bound)

    def save(self, path: storage.Where) -> None:
        """Writes the results as an npz archive, which `load` reads.

        Args:
          path: a path, or an open binary file. An existing file is replaced whole or not at all.
        """
        layout.write(self, path)

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def load(path: storage.Where) -> Results:
    """Reads results that `Results.save` or the command line wrote.

    Args:
      path: the path of an npz file, or an open binary file.

    Returns:
      The `Results`.

    Raises:
      ValueError: if the file is damaged, or its format is newer than this release's.

    Example:
      >>> env = js.envs.river_swim(6)
      >>> results = js.sweep(env, js.agents.uniform(), horizon=100, seeds=4, progress=False)
      >>> results.save("river.npz")
      >>> js.load("river.npz").seeds.tolist()
      [0, 1, 2, 3]
    """
    return Results(**vars(layout.read(path)))
