"""What results are made of."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from jaxrl_sel.core.descriptions import Description

SEEN = "seen so far"


@dataclass(frozen=True, eq=False)
class AgentResults:
    """One agent's part of a sweep.

    Attributes:
      description: what the agent was.
      curves: [seeds, N, ...] by name: the reward and any regrets in float64, and its diagnostics.
      findings: [seeds, ...] by name, what it kept at the horizon.
      late_reward: [seeds] reward per step over the last half of the run.
      late_loss: [seeds] gap regret per step over the same, or NaN if g* is unknown.
      backends: [seeds] the kind of device and the schedule that ran each seed.
      fingerprint: of the agent's numbers and tables.
      seconds: time spent running it, summed over the cores.
      compile_seconds: time spent preparing and compiling it.
      still_losing: [seeds] whether the late loss is steady and no longer falling. None if the
        sweep gave no verdict, as in an older file. `Results.still_losing` then goes by the curves.
    """

    description: Description
    curves: Mapping[str, np.ndarray]
    findings: Mapping[str, np.ndarray]
    late_reward: np.ndarray
    late_loss: np.ndarray
    backends: np.ndarray
    fingerprint: str
    seconds: float
    compile_seconds: float
    still_losing: np.ndarray | None = None

    @property
    def models(self) -> list[str]:
        """The names of its representations, or "model 0" and so on if it did not describe them."""
        names = self.description.settings.get("models")
        names = list(map(str, names)) if isinstance(names, list | tuple) else []
        tables = (self.findings.get("visited"), *map(self.curves.get, ("played", "weights")))
        count = next((t.shape[-1] for t in tables if t is not None and t.ndim > 1), len(names))
        return names if len(names) >= count else [f"model {j}" for j in range(count)]

    def winners(self) -> dict[int, int]:
        """For a selector, in how many seeds each model led at the horizon, most first."""
        selects = "leader" in self.curves and self.models
        leaders = self.curves["leader"][:, -1].tolist() if selects else []
        return dict(Counter(sorted(leaders)).most_common())


class Policy(NamedTuple):
    """The last policy on one representation.

    Attributes:
      model: its place among the agent's models.
      name: its name.
      seed: the run that it is from.
      actions: by state, for the states that had a number.
    """

    model: int
    name: str
    seed: int
    actions: dict[int, int]


class Shard(NamedTuple):
    """The seeds of a sweep that leave the remainder `number` when divided by `of`.

    Attributes:
      number: from 0.
      of: how many shards there are.
      n_seeds: in the whole sweep.
      filled: the numbers of the shards that have any.
    """

    number: int
    of: int
    n_seeds: int
    filled: tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class ResultsData:
    """The fields of `Results`, which describes them and adds the tables and plots.

    Code that only stores or exports results takes this, so that `Results` can import that code.
    """

    times: np.ndarray
    seeds: np.ndarray
    agents: Mapping[str, AgentResults]
    world: Mapping[str, Any]
    versions: Mapping[str, str]
    shard: Shard | None = None
    shown: Mapping[str, Any] = field(default_factory=dict)


def curves_by_label(results: ResultsData, name: str) -> dict[str, np.ndarray]:
    """The curve of this `name`, for each agent that recorded it."""
    return {k: agent.curves[name] for k, agent in results.agents.items() if name in agent.curves}
