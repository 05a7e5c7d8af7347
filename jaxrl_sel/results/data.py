"""The results of a sweep."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxrl_sel.core.checks import fraction, one_of
from jaxrl_sel.core.protocols import Description, as_settings
from jaxrl_sel.results import storage
from jaxrl_sel.results.statistics import summarise
from jaxrl_sel.results.summary import Summary

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METRICS = {
    "regret": "Regret",
    "realised_regret": "Realised regret",
    "gap_regret": "Gap regret",
    "reward": "Reward",
}
_REMEDIES = {
    "unconverged": "plans did not converge; raise the agent's max_sweeps, or look for a NaN in its "
    "confidence set",
    "overflowed": "steps did not fit in the counts, so its results are wrong; raise the branching "
    "in the world's spec",
}


@dataclass(frozen=True, eq=False)
class AgentResults:
    """One agent's part of a sweep.

    Attributes:
      description: what the agent was.
      curves: [seeds, N] by name: the four cumulative `METRICS` in float64, then its diagnostics.
      late_loss: [seeds] gap regret per step over the last half of the run.
      seconds: time spent running it, summed over the cores.
      compile_seconds: time spent preparing and compiling it.
    """

    description: Description
    curves: Mapping[str, np.ndarray]
    late_loss: np.ndarray
    seconds: float
    compile_seconds: float


def _by_label(name: str) -> Any:
    def curves(results: "Results") -> dict[str, np.ndarray]:
        return results.curves(name)

    return property(curves, doc=f"[seeds, N] {name} at each checkpoint, by label.")


@dataclass(frozen=True, eq=False, repr=False)
class Results:
    """Several agents in one world, over the same seeds.

    Attributes:
      times: [N] steps taken at each checkpoint.
      seeds: the seed of each row.
      agents: each agent's results, by label.
      world: the world's name, sizes, gain and parameters.
      versions: of the packages that made the results.
    """

    times: np.ndarray
    seeds: np.ndarray
    agents: Mapping[str, AgentResults]
    world: Mapping[str, Any]
    versions: Mapping[str, str]

    regret = _by_label("regret")
    realised_regret = _by_label("realised_regret")
    gap_regret = _by_label("gap_regret")
    reward = _by_label("reward")
    episodes = _by_label("episodes")
    episode_length = _by_label("episode_length")
    longest_episode = _by_label("longest_episode")
    clusters = _by_label("clusters")
    misassigned = _by_label("misassigned")
    covered = _by_label("covered")
    optimistic_gain = _by_label("optimistic_gain")
    optimistic_span = _by_label("optimistic_span")

    def curves(self, name: str) -> dict[str, np.ndarray]:
        """[seeds, N] one metric or diagnostic, by label, for the agents that have it."""
        return {label: a.curves[name] for label, a in self.agents.items() if name in a.curves}

    def warnings(self) -> list[str]:
        """What went wrong in the runs, each with its remedy."""
        return [
            f"{label}: in {np.count_nonzero(curve[:, -1])} of {len(self.seeds)} seeds, "
            f"{curve[:, -1].sum():,} {remedy}"
            for name, remedy in _REMEDIES.items()
            for label, curve in self.curves(name).items()
            if curve[:, -1].any()
        ]

    def summary(self, metric: str = "regret", level: float = 0.95) -> Summary:
        """A table of `metric` at the horizon, with a `level` confidence interval for its mean."""
        one_of("metric", metric, METRICS)
        rows = {
            label: summarise(
                agent.curves[metric][:, -1],
                self.seeds,
                agent.late_loss,
                self.world["gain"],
                agent.seconds,
                fraction("level", level),
                higher_is_better=metric == "reward",
            )
            for label, agent in self.agents.items()
        }
        for label, covered in self.covered.items():
            rows[label] = rows[label]._replace(covered=int(covered[:, -1].sum()))
        horizon = int(self.times[-1])
        return Summary(
            rows, self.world["name"], metric, horizon, len(self.seeds), level, self.warnings()
        )

    def details(self) -> str:
        """The world's settings, each agent's description and the versions, as text."""
        world = {name: value for name, value in self.world.items() if name != "name"}
        lines = [f"{self.world['name']}: {as_settings(world)}"]
        for label, agent in self.agents.items():
            alias = "" if label == agent.description.label else f"{label}: "
            lines.append(f"{alias}{agent.description}")
        return "\n".join([*lines, f"versions: {as_settings(self.versions)}"])

    def plot(
        self,
        ax: "Axes | None" = None,
        *,
        metric: str = "regret",
        band: str = "confidence",
        level: float = 0.95,
        log: bool = False,
    ) -> "Axes":
        """Draw each agent's mean over time, and return the axes.

        Args:
          ax: where to draw. By default a new figure.
          metric: "regret", "realised_regret", "gap_regret" or "reward".
          band: "confidence" for an interval on the mean, "quantile" for the middle of the seeds,
            or "none".
          level: the interval's confidence, or the share of the seeds in the band.
          log: whether both axes are logarithmic.
        """
        from jaxrl_sel.results.plots import draw  # matplotlib takes a while to import

        curves = self.curves(one_of("metric", metric, METRICS))
        return draw(
            ax, self.times, curves, self.world["name"], METRICS[metric], band, level, log=log
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write an npz file, which `load` reads. An old file is replaced whole or not at all."""
        arrays = {"times": self.times, "seeds": self.seeds}
        agents = []
        for i, (label, agent) in enumerate(self.agents.items()):
            arrays |= {f"{i}/{name}": curve for name, curve in agent.curves.items()}
            arrays[f"late_loss/{i}"] = agent.late_loss
            agents.append(
                {
                    "label": label,
                    "description": vars(agent.description),
                    "curves": list(agent.curves),
                    "seconds": agent.seconds,
                    "compile_seconds": agent.compile_seconds,
                }
            )
        metadata = {"world": self.world, "agents": agents, "versions": self.versions}
        storage.write(path, arrays, metadata)

    def __repr__(self) -> str:
        return str(self.summary())


def load(path: str | PathLike[str]) -> Results:
    """Read results that `Results.save` wrote."""
    with storage.reading(path) as (arrays, metadata):
        agents = {}
        for i, agent in enumerate(metadata["agents"]):
            about = agent["description"]
            agents[agent["label"]] = AgentResults(
                Description(**{**about, "departures": tuple(about["departures"])}),
                {name: arrays[f"{i}/{name}"] for name in agent["curves"]},
                arrays[f"late_loss/{i}"],
                agent["seconds"],
                agent["compile_seconds"],
            )
        return Results(
            arrays["times"], arrays["seeds"], agents, metadata["world"], metadata["versions"]
        )
