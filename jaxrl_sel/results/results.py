"""The results of a sweep."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from jaxrl_sel._util.checks import check_entries, fraction, numbers, one_of
from jaxrl_sel.core.descriptions import as_settings
from jaxrl_sel.results import exports, layout, losing, remarks, storage
from jaxrl_sel.results.comparison import Comparison, differences
from jaxrl_sel.results.metrics import METRICS, NO_GAIN, choose_metric
from jaxrl_sel.results.parts import AgentResults, Policy, ResultsData, curves_by_label
from jaxrl_sel.results.statistics import summarise
from jaxrl_sel.results.summary import CurveTable, Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class _Curves(dict[str, np.ndarray]):
    """Curves by label, which say why one is missing."""

    reason = ""

    def __missing__(self, label: str) -> NoReturn:
        raise KeyError(self.reason or f"{label!r} is not among {list(self)}")


def _by_label(name: str) -> Any:
    def curves(results: "Results") -> dict[str, np.ndarray]:
        return results.curves(name)

    return property(curves, doc=f"[seeds, N] {name} at each checkpoint, by label.")


@dataclass(frozen=True, eq=False, repr=False)
class Results(ResultsData):
    """Several agents in one world, over the same seeds.

    Attributes:
      times: [N] steps taken at each checkpoint.
      seeds: the seed of each row.
      agents: each agent's results, by label.
      world: the world's name, sizes, gain and parameters.
      versions: of the packages that made the results.
      shard: which part of a sweep they are, if they are not all of it.
      shown: any default "metric", "log" and "title" for tables and plots.
    """

    regret = _by_label("regret")
    realised_regret = _by_label("realised_regret")
    gap_regret = _by_label("gap_regret")
    reward = _by_label("reward")
    average_reward = _by_label("average_reward")
    episodes = _by_label("episodes")
    episode_length = _by_label("episode_length")
    longest_episode = _by_label("longest_episode")
    clusters = _by_label("clusters")
    misassigned = _by_label("misassigned")
    covered = _by_label("covered")
    optimistic_gain = _by_label("optimistic_gain")
    optimistic_span = _by_label("optimistic_span")

    def curves(self, name: str) -> dict[str, np.ndarray]:
        """[seeds, N, ...] one metric or diagnostic, by label, for the agents that have it."""
        if name == "average_reward":
            return {label: total / self.times for label, total in self.reward.items()}
        found = _Curves(curves_by_label(self, name))
        found.reason = NO_GAIN * (name in METRICS and not found)
        return found

    @property
    def backends(self) -> dict[str, np.ndarray]:
        """[seeds] where each seed ran, such as "cpu, sequential", by label."""
        return {label: agent.backends for label, agent in self.agents.items()}

    @property
    def still_losing(self) -> dict[str, np.ndarray]:
        """[seeds] whether each seed is stuck, by label, for the agents of which it can be told."""
        verdicts = {}
        for label, agent in self.agents.items():
            verdict = agent.still_losing
            if verdict is None and "gap_regret" in agent.curves:
                verdict = losing.still_losing(self.times, agent.curves["gap_regret"])
            if verdict is not None:
                verdicts[label] = verdict
        return verdicts

    @property
    def title(self) -> str:
        return self.shown.get("title", self.world["name"])

    def metric(self, name: str | None = None) -> str:
        """`name`, if the results have it. By default "regret", or else "average_reward"."""
        return choose_metric(name or self.shown.get("metric"), self.world["gain"])

    def agent(self, label: str | None, finding: str, what: str) -> tuple[str, AgentResults]:
        """The agent of this `label`, or else the only one, among those that have a `finding`."""
        able = [k for k, a in self.agents.items() if finding in a.findings or finding in a.curves]
        if not able:
            raise ValueError(f"these results have no {what}")
        if label is None and len(able) > 1:
            raise ValueError(f"give the label of a {what}: one of {', '.join(map(repr, able))}")
        label = able[0] if label is None else one_of(what, label, able)
        return label, self.agents[label]

    def row(self, seed: int) -> int:
        """Where a `seed` is in the curves."""
        if seed not in self.seeds:
            raise ValueError(f"seed {seed!r} was not run")
        return self.seeds.tolist().index(seed)

    def policy(self, label: str | None = None, seed: int | None = None) -> Policy:
        """The last policy of the model that led at the horizon, for `agents.follow`.

        Args:
          label: a selector, or an agent made by `on`. It may be left out if there is one.
          seed: by default the one with most late reward, among those that the commonest winner led.
        """
        _, agent = self.agent(label, "policy_states", "agent on representations")
        leaders = agent.curves.get("leader", np.zeros((len(self.seeds), 1), int))[:, -1]
        usual = leaders == next(iter(agent.winners()), 0)
        row = (
            np.where(usual, agent.late_reward, -np.inf).argmax() if seed is None else self.row(seed)
        )
        states, actions = (agent.findings[f"policy_{part}"][row] for part in ("states", "actions"))
        table = sorted(
            zip(states[states >= 0].tolist(), actions[states >= 0].tolist(), strict=True)
        )
        model = int(leaders[row])
        return Policy(model, agent.models[model], int(self.seeds[row]), dict(table))

    def warnings(self) -> list[str]:
        """What went wrong in the runs, each with its remedy or its cause."""
        return remarks.warnings(self, self.still_losing)

    def summary(self, metric: str | None = None, level: float = 0.95) -> Summary:
        """A table of `metric` at the horizon, with a `level` confidence interval for its mean."""
        metric = self.metric(metric)
        curves, verdicts = self.curves(metric), self.still_losing
        rows = {
            label: summarise(
                curves[label][:, -1],
                self.seeds,
                verdicts.get(label),
                agent.seconds,
                fraction("level", level),
                higher_is_better=metric.endswith("reward"),
            )
            for label, agent in self.agents.items()
        }
        for label, covered in self.covered.items():
            rows[label] = rows[label]._replace(covered=int(covered[:, -1].sum()))
        for label, agent in self.agents.items():
            for model, wins in list(agent.winners().items())[:1]:
                rows[label] = rows[label]._replace(winner=agent.models[model], wins=wins)
        horizon, notes = int(self.times[-1]), remarks.notes(self, verdicts)
        return Summary(rows, self.title, metric, horizon, len(self.seeds), level, notes)

    def compare(
        self, baseline: str | None = None, metric: str | None = None, level: float = 0.95
    ) -> Comparison:
        """Each agent's paired difference from `baseline`, by default the best, and its slope."""
        metric = self.metric(metric)
        curves, sign = self.curves(metric), 1 if metric.endswith("reward") else -1
        best = max(curves, key=lambda label: sign * curves[label][:, -1].mean())
        baseline = best if baseline is None else one_of("agent", baseline, curves)
        rows = differences(self.times, curves, baseline, fraction("level", level), sign)
        title = f"{self.title}: {metric} after {self.times[-1]:,} steps"
        return Comparison(rows, title, baseline, level)

    def table(
        self, metric: str | None = None, times: Any = None, level: float = 0.95
    ) -> CurveTable:
        """Each agent's mean `metric` at some of the checkpoints, by default all."""
        metric = self.metric(metric)
        times = self.times if times is None else numbers("times", times, int).ravel()
        check_entries("times", times, np.isin(times, self.times), "one of the checkpoints")
        curves = {k: x[:, self.times.searchsorted(times)] for k, x in self.curves(metric).items()}
        return CurveTable(f"{self.title}: {metric}", times, curves, fraction("level", level))

    def to_pandas(self) -> Any:
        """A row for each agent, seed and checkpoint, with the settings that vary and each curve."""
        return exports.to_pandas({self.title: self})

    def to_xarray(self) -> Any:
        """A dataset of all the curves, over `agent`, `seed` and `steps`."""
        return exports.to_xarray(self)

    def details(self) -> str:
        """The world's settings and range of rewards, each agent's description and the versions."""
        world = {name: value for name, value in self.world.items() if name != "name"}
        lines = [f"{self.world['name']}: {as_settings(world)}"]
        for label, agent in self.agents.items():
            alias = "" if label == agent.description.label else f"{label}: "
            lines.append(f"{alias}{agent.description}")
        places = sorted(set().union(*self.backends.values()))
        lines.append(f"ran on: {'; '.join(places)}")
        return "\n".join([*lines, f"versions: {as_settings(self.versions)}"])

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        metric: str | None = None,
        band: str = "confidence",
        level: float = 0.95,
        log: bool | None = None,
    ) -> "Axes":
        """Draw each agent's mean over time, and return the axes.

        Args:
          ax: where to draw. By default a new figure.
          metric: "regret", "realised_regret", "gap_regret", "reward" or "average_reward". By
            default the first, or the last if g* is unknown.
          band: "confidence" for an interval on the mean, "quantile" for the middle of the seeds,
            or "none".
          level: the interval's confidence, or the share of the seeds in the band.
          log: whether both axes are logarithmic.
        """
        from jaxrl_sel.results.plots import draw  # matplotlib takes a while to import

        metric = self.metric(metric)
        log = self.shown.get("log", False) if log is None else log
        return draw(
            ax, self.times, self.curves(metric), self.title, METRICS[metric], band, level, log=log
        )

    def save(self, path: storage.Where) -> None:
        """Write an npz file, which `load` reads. An old file is replaced whole or not at all."""
        layout.write(self, path)

    def __repr__(self) -> str:
        return str(self.summary())


def load(path: storage.Where) -> Results:
    """Read results that `Results.save` wrote."""
    return Results(**vars(layout.read(path)))
