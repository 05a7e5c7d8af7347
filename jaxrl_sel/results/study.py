"""The results of several worlds."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_sel._util.checks import flag, one_of
from jaxrl_sel.results import exports, folders, pooling
from jaxrl_sel.results.by_world import WorldTable
from jaxrl_sel.results.manifests import Manifest, Record
from jaxrl_sel.results.results import Results, load
from jaxrl_sel.results.scaling import Scaling, scaling
from jaxrl_sel.results.tables import MAX_COLUMNS, ByLabel, Printed

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Study(ByLabel[Results]):
    """The `Results` of a sweep in each of several worlds. `study` returns it.

    It is a mapping from each world's label to its `Results`. It prints as the table of `by_world`,
    which `to_markdown` and `to_latex` also give. A *large* study, of more than 12 worlds with the
    same agents, horizon and metric, prints and plots its `pooled` results instead.
    """

    @property
    def is_large(self) -> bool:
        """Whether it is shown pooled by default."""
        kinds = {(frozenset(results.agents), results.metric()) for results in self.values()}
        return len(self) > MAX_COLUMNS and len(kinds) == 1 and not pooling.obstacle(self)

    @cached_property
    def _table(self) -> Printed:
        return self.pooled().summary() if self.is_large else self.by_world()

    def _title(self) -> str:
        return self._table._title()

    def _cells(self) -> list[list[str]]:
        return self._table._cells()

    def _notes(self) -> Sequence[str]:
        return self._table._notes()

    def by_world(self, metric: str | None = None, level: float = 0.95) -> WorldTable:
        """Each agent's mean at the horizon in each world, with a confidence interval over seeds.

        Args:
          metric: as in `Results.metric`.
          level: the confidence level of the intervals.

        Returns:
          A table with a column for each world, or with a row for each if there are more than 12.
        """
        summaries = {name: results.summary(metric, level) for name, results in self.items()}
        notes = [f"warning: {name}: {text}" for name in self for text in self[name].warnings()]
        return WorldTable(summaries, level, notes)

    def pooled(self, relative_to: str | None = None) -> Results:
        """The results over all the worlds, with the world as the sampling unit.

        Each world gives one row: its mean over its seeds. So intervals are for the mean over the
        population that the worlds were drawn from, and comparisons are paired by world. The
        intervals also allow for a seed that is lucky in many worlds. A world is still losing if any
        of its seeds is, and covered if all are. Only the agents and the checkpoints that all the
        worlds have are kept.

        Args:
          relative_to: the label of a baseline agent. In each world, every regret is then divided by
            the baseline's mean of that regret at the horizon, so that the worlds' units cancel.
            Rewards and diagnostics are not divided.

        Returns:
          `Results` whose curves are [worlds, N]. Their `pool.worlds` has the labels of the rows.

        Raises:
          ValueError: if the worlds differ in their horizon, or if each of the baseline's regrets is
            0 or less in some world.

        Example:
          >>> worlds = js.vary(js.envs.river_swim, 6, forward=[0.3, 0.4, 0.5])
          >>> study = js.study(worlds, js.agents.uniform(), horizon=100, seeds=4, progress=False)
          >>> study.pooled(relative_to="uniform").regret["uniform"][:, -1].tolist()
          [1.0, 1.0, 1.0]
        """
        return pooling.pooled(self, relative_to)

    def to_csv(self) -> str:
        """The summaries of all the worlds, in full precision.

        Returns:
          CSV text with a row for each agent in each world, as in the command line's `summary.csv`.
        """
        return self.by_world().to_csv()

    def scaling(
        self, by: str = "n_states", metric: str = "regret", near: float = 0.8, level: float = 0.95
    ) -> Scaling:
        """How the regret at the horizon grows with a quantity x of the worlds, such as their size.

        For each agent it fits ln(mean regret) = slope · ln x + c by least squares. An agent that
        has learned nothing can look better in a larger world, where there is less to lose. So
        points near the uniform agent's regret are flagged, and left out of the fit.

        Args:
          by: the name of x: "n_states", "diameter", "span", or a parameter of the worlds.
          metric: "regret", "realised_regret" or "gap_regret".
          near: the fraction of the uniform agent's regret from which a point is flagged.
          level: the confidence level of the intervals.

        Returns:
          A `Scaling`, which maps each label to its `Growth`, prints as a table, and has a `plot`.
        """
        return scaling(self, by, metric, near, level)

    def plot(
        self, metric: str | None = None, *, pooled: bool | None = None, **options: Any
    ) -> "Figure":
        """Draws each world's results in a panel, or the pooled results in one.

        Args:
          metric: as in `Results.metric`.
          pooled: whether to draw the pooled results. By default it does so for a large study.
          **options: `band`, `level` and `log`, as in `Results.plot`.

        Returns:
          The figure.
        """
        from jaxrl_sel.results import figures  # matplotlib takes a while to import

        for name in options:
            one_of("option", name, ("band", "level", "log"))
        pooled = self.is_large if pooled is None else flag("pooled", pooled)
        parts = [self.pooled()] if pooled else list(self.values())
        figure, axes = figures.panels(len(parts))
        for results, ax in zip(parts, axes, strict=True):
            results.plot(metric=metric, ax=ax, **options)
        figures.share_legend(figure, axes)
        return figure

    def to_pandas(self) -> Any:
        """The curves of all the worlds in long form. It needs the `pandas` extra.

        Returns:
          A `DataFrame` as from `Results.to_pandas`, with columns for the worlds' numbers that vary.
        """
        return exports.to_pandas(self)

    def to_xarray(self) -> Any:
        """The curves of all the worlds as labelled arrays. It needs the `xarray` extra.

        Returns:
          A `Dataset` as from `Results.to_xarray`, with a `world` axis, and NaN past each horizon.
        """
        return exports.study_to_xarray(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Writes a results file for each world, which `Study.load` reads.

        Args:
          folder: where to write. A study that was saved there is replaced, and no other file is.
        """
        manifest = Manifest(Path(folder))
        record = manifest.records.setdefault("study", Record())
        replaceable = manifest.unchanged(record)
        known = {name: file for name, file in record.results.items() if file in replaceable}
        if manifest.latest is None:
            known = {name: folders.plain_name(name) for name in self if _is_saved(name, folder)}
        others = {path.name for path in Path(folder).glob("*")} - replaceable
        files = folders.results_names(self, known, others)
        writers = {}
        for position, (name, results) in enumerate(self.items()):
            shown = {**results.shown, "title": name, "place": position}
            writers[files[name]] = replace(results, shown=shown).save
        manifest.write("study", writers)
        record.results, record.sweeps = files, list(files)
        manifest.save(latest="study")
        manifest.remove(record, replaceable - set(writers))

    @classmethod
    def load(cls, *paths: str | PathLike[str]) -> "Study":
        """Reads a study that `save` or the command line wrote, or makes one from results files.

        Args:
          *paths: results files, or folders. A folder gives the study or experiment that was last
            saved in it, or else all its npz files.

        Returns:
          The study. Worlds with the same title are labelled by their files' paths.
        """
        loaded = [(str(file), load(file)) for file in folders.results_files(list(map(Path, paths)))]
        return cls(by_title(sorted(loaded, key=lambda pair: pair[1].shown.get("place", 0))))


def by_title(named: Collection[tuple[str, Results]]) -> dict[str, Results]:
    """Each of some results under its title, or under its name if another has that title."""
    titles = Counter(results.title for _, results in named)
    return {r.title if titles[r.title] == 1 else name: r for name, r in named}


def _is_saved(name: str, folder: str | PathLike[str]) -> bool:
    """Whether `folder`, which has no manifest, holds a saved study's world of this `name`."""
    with suppress(OSError, ValueError):
        shown = load(Path(folder, folders.plain_name(name))).shown
        return "place" in shown and shown.get("title") == name
    return False
