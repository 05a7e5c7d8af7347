"""The data that results hold."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped

from jaxrl_sel.core.descriptions import Description

SEEN = "seen so far"  # the "states" setting of an agent that numbers states as it meets them


@dataclass(frozen=True, eq=False)
class AgentResults:
    """One agent's part of a sweep.

    Attributes:
      description: the agent's label, settings and source.
      curves: by name, the reward and any regrets in float64, and the agent's diagnostics.
      findings: by name, what the agent kept at the horizon, such as a selector's last policy.
      late_reward: the reward per step over the last half of the run.
      late_loss: the gap regret per step over the last half, or NaN if g* is unknown.
      backends: the kind of device and the schedule that ran each seed.
      fingerprint: a hash of the agent's numbers and of a user's code, which `merge` compares.
      seconds: the time spent running it, summed over the cores.
      compile_seconds: the time spent preparing and compiling it.
      still_losing: whether the late loss is steady and no longer falling. None if the sweep gave no
        verdict, as in an older file. `Results.still_losing` then works it out from the curves.
      deviations: in pooled results, by curve, each run's value less its world's mean, world after
        world. Intervals need them to allow for the seeds that worlds share.
    """

    description: Description
    curves: Mapping[str, Shaped[np.ndarray, "seeds N ..."]]
    findings: Mapping[str, Shaped[np.ndarray, "seeds ..."]]
    late_reward: Float[np.ndarray, " seeds"]
    late_loss: Float[np.ndarray, " seeds"]
    backends: Shaped[np.ndarray, " seeds"]
    fingerprint: str
    seconds: float
    compile_seconds: float
    still_losing: Bool[np.ndarray, " seeds"] | None = None
    deviations: Mapping[str, Float[np.ndarray, "runs N"]] = field(default_factory=dict)

    @property
    def models(self) -> list[str]:
        """The names of its representations, or "model 0" and so on if it did not describe them."""
        names = self.description.settings.get("models")
        names = list(map(str, names)) if isinstance(names, list | tuple) else []
        tables = (self.findings.get("visited"), *map(self.curves.get, ("played", "weights")))
        count = next((t.shape[-1] for t in tables if t is not None and t.ndim > 1), len(names))
        return names if len(names) >= count else [f"model {j}" for j in range(count)]

    def winners(self) -> dict[int, int]:
        """Which of a selector's models led at the horizon.

        Returns:
          The number of seeds by model index, largest first. It is empty for any other agent.
        """
        is_selector = "leader" in self.curves and self.models
        leaders = self.curves["leader"][:, -1].tolist() if is_selector else []
        return dict(Counter(sorted(leaders)).most_common())


class Policy(NamedTuple):
    """The final policy of one run, on one representation.

    Attributes:
      model: the index of the representation among the agent's models.
      name: the representation's name.
      seed: the seed of the run.
      actions: the action by state, for the states that were in the agent's tables.
    """

    model: int
    name: str
    seed: int
    actions: dict[int, int]


class Shard(NamedTuple):
    """A part of a sweep: the seeds that equal `number` modulo `of`.

    Attributes:
      number: the shard's index, from 0.
      of: the number of shards.
      n_seeds: the number of seeds in the whole sweep.
      filled: the indices of the shards that have at least one seed.
    """

    number: int
    of: int
    n_seeds: int
    filled: tuple[int, ...]


class Pool(NamedTuple):
    """What pooled results, which have a row for each world of a study, were made from.

    Attributes:
      worlds: each world's `Results.world`, by its label and in the order of the rows.
      seeds: the seeds that each row is the mean of.
      baseline: the agent whose final regret in each world divides all regrets there, or None.
      left_out: by name, why a curve could not be pooled.
      other_agents: the labels of the agents that are left out, as they ran in only some worlds.
    """

    worlds: Mapping[str, Mapping[str, Any]]
    seeds: Sequence[Sequence[int]]
    baseline: str | None
    left_out: Mapping[str, str]
    other_agents: Sequence[str]

    @property
    def n_seeds(self) -> list[int]:
        """The number of seeds behind each row."""
        return [len(seeds) for seeds in self.seeds]


@dataclass(frozen=True, eq=False, repr=False)
class ResultsData:
    """The fields of `Results`, which describes them and adds the tables and plots.

    Code that only stores or exports results takes this, so that `Results` can import that code.
    """

    times: Int[np.ndarray, " N"]
    seeds: Int[np.ndarray, " seeds"]
    agents: Mapping[str, AgentResults]
    world: Mapping[str, Any]
    versions: Mapping[str, str]
    shard: Shard | None = None
    shown: Mapping[str, Any] = field(default_factory=dict)
    pool: Pool | None = None

    @property
    def title(self) -> str:
        """The heading of tables and plots, which by default is the world's name."""
        return self.shown.get("title", self.world["name"])

    @property
    def unit(self) -> str:
        """What a row of the curves stands for: "seed", or "world" if the results are pooled."""
        return "world" if self.pool else "seed"


def curves_by_label(results: ResultsData, name: str) -> dict[str, np.ndarray]:
    """The curve of this `name`, for each agent that recorded it."""
    return {k: agent.curves[name] for k, agent in results.agents.items() if name in agent.curves}
