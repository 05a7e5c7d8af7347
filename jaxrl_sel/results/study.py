"""The results of several worlds."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jaxrl_sel.results import exports, folders
from jaxrl_sel.results.manifests import Manifest, Record
from jaxrl_sel.results.results import Results, load
from jaxrl_sel.results.scaling import Scaling, scaling
from jaxrl_sel.results.summary import as_csv
from jaxrl_sel.results.tables import ByLabel, with_margins

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Study(ByLabel[Results]):
    """The `Results` of a sweep in each of several worlds. `study` returns it.

    It is a mapping from each world's label to its `Results`. It prints as a table of each agent's
    mean in each world, which `to_markdown` and `to_latex` also give.
    """

    def _title(self) -> str:
        metrics = dict.fromkeys(results.metric() for results in self.values())
        return f"{' or '.join(metrics)} at each world's horizon, with 95% CI"

    def _cells(self) -> list[list[str]]:
        summaries = [results.summary() for results in self.values()]
        cells = [["agent", *self], ["steps", *(f"{s.horizon:,}" for s in summaries)]]
        columns = []
        for summary in summaries:
            rows = summary.values()
            texts = with_margins([row.mean for row in rows], [row.high for row in rows])
            columns.append(dict(zip(summary, texts, strict=True)))
        for label in dict.fromkeys(label for summary in summaries for label in summary):
            cells.append([label, *(column.get(label, "") for column in columns)])
        return cells

    def _notes(self) -> Sequence[str]:
        return [f"warning: {name}: {text}" for name in self for text in self[name].warnings()]

    def to_csv(self) -> str:
        """The summaries of all the worlds, in full precision.

        Returns:
          CSV text with a row for each agent in each world, as in the command line's `summary.csv`.
        """
        return as_csv({name: results.summary() for name, results in self.items()})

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

    def plot(self, **options: Any) -> "Figure":
        """Draws each world's results in a panel.

        Args:
          **options: those of `Results.plot`, such as `metric` and `log`.

        Returns:
          The figure.
        """
        from jaxrl_sel.results import plots  # matplotlib takes a while to import

        figure, axes = plots.panels(len(self))
        for results, ax in zip(self.values(), axes, strict=True):
            results.plot(ax, **options)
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
        loaded = [(file, load(file)) for file in folders.results_files(list(map(Path, paths)))]
        loaded.sort(key=lambda pair: pair[1].shown.get("place", 0))
        titles = [results.title for _, results in loaded]
        return cls({r.title if titles.count(r.title) == 1 else str(f): r for f, r in loaded})


def _is_saved(name: str, folder: str | PathLike[str]) -> bool:
    """Whether `folder`, which has no manifest, holds a saved study's world of this `name`."""
    with suppress(OSError, ValueError):
        shown = load(Path(folder, folders.plain_name(name))).shown
        return "place" in shown and shown.get("title") == name
    return False
