"""One agent's runs in a sweep, and their results so far."""

import dataclasses
from contextlib import nullcontext
from typing import Any

import jax
import numpy as np

from jaxrl_sel.core.agent_traits import guesses_sizes
from jaxrl_sel.core.descriptions import describe
from jaxrl_sel.core.internal.state_map import TableGrowth
from jaxrl_sel.core.world import World
from jaxrl_sel.engine.adapter import as_agent
from jaxrl_sel.engine.batched.runner import MAX_BATCH
from jaxrl_sel.engine.checkpoints import checkpoint_times, cuts_for
from jaxrl_sel.engine.leaping.limits import check_agent_leaps, check_world_leaps
from jaxrl_sel.engine.recording import Recorder, recording
from jaxrl_sel.engine.runner import bytes_of
from jaxrl_sel.engine.state import Record, in_units, shapes_of
from jaxrl_sel.engine.status import FATAL
from jaxrl_sel.ops.precision import is_wide, wide
from jaxrl_sel.results.losing import late_times, still_losing
from jaxrl_sel.results.parts import SEEN, AgentResults
from jaxrl_sel.sweeping.fingerprints import of_agent
from jaxrl_sel.versioning.context import Context
from jaxrl_sel.versioning.trace_cache import remembered


class Job:
    """One agent's runs in one world.

    Attributes:
      learner: the agent as the user gave it. `fit` makes from it the `agent` that the engine runs.
      stops: the times at which runs are recorded: the checkpoints, and the further times that the
        late reward and `still_losing` need.
      leaping: whether its runs leap. Their `stops` are then their cuts, and `half` is the default
        checkpoint nearest to half of the horizon, since a further stop would change them.
      growth: how far the agent's tables are enlarged. If a run outgrows them, all runs begin again.
      state_bytes: the size of one run's state.
      max_batch: the largest number of runs that a device takes at once on the batched schedule.
      t: [seeds] the steps that each run had taken before this sweep resumed it.
      backends: [seeds] the device and schedule of each run, or "" if it has not ended.
      context: the `Context` in which its code is traced and run, in any thread.
      checkpointer: the `Checkpointer` that saves its runs, or None.
    """

    def __init__(
        self,
        label: str,
        env: World,
        learner: Any,
        seeds: np.ndarray,
        times: np.ndarray,
        coverage: bool = False,
        record: Recorder | None = None,
        *,
        leaping: bool = False,
    ) -> None:
        self.label, self.env, self.learner = label, env, learner
        self.coverage, self.record, self.leaping = coverage, record, leaping
        self.seeds, self.times, self.half = seeds, times, int(times[-1]) // 2
        self.stops = np.union1d(times, [self.half or 1, *late_times(int(times[-1]))])
        if leaping:
            check_world_leaps(env)
            grid = np.append(0, checkpoint_times(times[-1])[:-1])
            self.stops, self.half = cuts_for(times), int(grid[abs(grid - self.half).argmin()])
        self.seconds = self.compile_seconds = 0.0
        self.growth, self.max_batch = TableGrowth(), MAX_BATCH
        self.checkpointer: Any = None
        with wide() if leaping else nullcontext():
            self.context, self.fingerprint = Context.of(env, learner, record), ""

    def fit(self) -> None:
        """Fit the agent to the world, with tables of the present `growth`, and discard any runs."""
        with self.context.entered():
            fitted = as_agent(self.learner, self.env, self.coverage, self.growth)
            self.agent = recording(fitted, self.record)
            sizes = remembered(_sizes, self.env, self.agent)
            # The first fit gives the fingerprint, since the tables of shards may grow differently.
            self.fingerprint = self.fingerprint or of_agent(self.learner, self.env, self.agent)
        self.state_bytes, self._record_bytes = map(int, sizes.split())
        self.curves: dict[str, np.ndarray] = {}
        self.findings: dict[str, np.ndarray] = {}
        self.t = np.zeros(len(self.seeds), np.int64)
        self.backends = np.full(len(self.seeds), "", object)

    @property
    def curve_bytes(self) -> int:
        return len(self.seeds) * len(self.stops) * self._record_bytes

    @property
    def unfinished(self) -> np.ndarray:
        """The rows of the runs that have not ended."""
        return np.flatnonzero(self.backends == "")

    @property
    def program(self) -> Any:
        """A key that is equal for the jobs that one compiled batch can hold."""
        leaves, structure = jax.tree.flatten((self.env, self.agent))
        kinds = ((np.shape(leaf), jax.typeof(leaf).dtype) for leaf in leaves)
        return structure, *kinds, self.stops.tobytes(), self.growth

    def curve(self, name: str, like: Any = None) -> np.ndarray:
        """[seeds, stops, ...] one of the `curves`. A new one takes its dtype from `like`."""
        return _table(self.curves, name, (len(self.seeds), len(self.stops)), like)

    def add_records(self, rows: np.ndarray, columns: np.ndarray, records: Record) -> None:
        """Store the `records` [M] of the seeds in `rows` [M], at the stops in `columns` [M]."""
        sums = records.sums
        if not self.leaping:
            sums = {
                name: in_units(self.env, name, total.precise_value(), self.stops[columns], float)
                for name, total in sums.items()
            }
        indices = rows * len(self.stops) + columns
        for name, values in (sums | records.diagnostics).items():
            if name not in FATAL:
                self.curve(name, values).reshape(-1, *values.shape[1:])[indices] = values

    def finish(self, rows: np.ndarray, findings: dict[str, np.ndarray], backends: Any) -> None:
        """Store the `findings` of the seeds in `rows`, which have reached the horizon."""
        self.backends[rows] = backends
        for name, values in findings.items():
            _table(self.findings, name, self.seeds.shape, values)[rows] = values

    def _late(self, name: str) -> np.ndarray:
        """[seeds] a curve's growth per step over the last half of the run."""
        if (curve := self.curves.get(name)) is None:
            return np.full(len(self.seeds), np.nan)
        early = curve[:, self.stops.searchsorted(self.half)] if self.half else 0
        return (curve[:, -1] - early) / (self.times[-1] - self.half)

    def results(self) -> AgentResults:
        late_reward, late_loss = self._late("reward"), self._late("gap_regret")
        gaps = self.curves.get("gap_regret")
        losing = None if gaps is None else still_losing(self.stops, gaps)
        asked = self.stops.searchsorted(self.times)
        curves = {name: self.curves.pop(name).take(asked, 1) for name in list(self.curves)}
        description = describe(self.learner)
        if guesses_sizes(self.agent):
            settings = {**description.settings, "states": SEEN}
            description = dataclasses.replace(description, settings=settings, proof=False)
        return AgentResults(
            description,
            curves,
            self.findings,
            late_reward,
            late_loss,
            self.backends,
            self.fingerprint,
            self.seconds,
            self.compile_seconds,
            losing,
        )


def _sizes(world: World, agent: Any) -> str:
    """The bytes of a run's state, and of a record. It also refuses a run that cannot leap."""
    if is_wide():
        check_agent_leaps(world, agent)
    return " ".join(str(bytes_of(shapes)) for shapes in shapes_of(world, agent))


def _table(
    tables: dict[str, np.ndarray], name: str, shape: tuple[int, ...], like: Any
) -> np.ndarray:
    if name not in tables:
        tables[name] = np.zeros((*shape, *like.shape[1:]), like.dtype)
    return tables[name]
