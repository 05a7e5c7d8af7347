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
    """`Results` by world. It prints as a table of each agent's mean in each."""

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
        return as_csv({name: results.summary() for name, results in self.items()})

    def scaling(
        self, by: str = "n_states", metric: str = "regret", near: float = 0.8, level: float = 0.95
    ) -> Scaling:
        """Regret at the horizon against a figure of the worlds, with each agent's log-log slope.

        An agent that has learned nothing looks better on a bigger world, where there is less to
        lose. So points near the uniform agent's regret are flagged, and left out of the fit.

        Args:
          by: "n_states", "diameter", "span", or a parameter of the worlds.
          metric: one of the three regrets.
          near: the share of the uniform agent's regret from which a point is flagged.
          level: the intervals' confidence.
        """
        return scaling(self, by, metric, near, level)

    def plot(self, **options: Any) -> "Figure":
        """A figure with a panel for each world, drawn with the `options` of `Results.plot`."""
        from jaxrl_sel.results import plots  # matplotlib takes a while to import

        whole, axes = plots.panels(len(self))
        for results, ax in zip(self.values(), axes, strict=True):
            results.plot(ax, **options)
        return whole

    def to_pandas(self) -> Any:
        """As `Results.to_pandas`, with the world and those of its parameters that vary."""
        return exports.to_pandas(self)

    def to_xarray(self) -> Any:
        """As `Results.to_xarray`, with a `world` axis. It is NaN past a world's horizon."""
        return exports.joined_arrays(self)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write a results file for each world in `folder`, from which `Study.load` reads them.

        It takes the place of any study that was saved there. No other file is touched.
        """
        manifest = Manifest(Path(folder))
        record = manifest.records.setdefault("study", Record())
        ours = manifest.unchanged(record)
        known = {name: file for name, file in record.results.items() if file in ours}
        if manifest.latest is None:
            known = {name: folders.plain_name(name) for name in self if _is_saved(name, folder)}
        others = {path.name for path in Path(folder).glob("*")} - ours
        files = folders.results_names(self, known, others)
        writers = {}
        for place, (name, results) in enumerate(self.items()):
            shown = {**results.shown, "title": name, "place": place}
            writers[files[name]] = replace(results, shown=shown).save
        manifest.write("study", writers)
        record.results, record.sweeps = files, list(files)
        manifest.save(latest="study")
        manifest.remove(record, ours - set(writers))

    @classmethod
    def load(cls, *paths: str | PathLike[str]) -> "Study":
        """From results files, or folders of them. Worlds of one name get those of their files.

        A folder gives the study or experiment that was last saved in it, or else all its npz files.
        """
        loaded = [(file, load(file)) for file in folders.results_files(list(map(Path, paths)))]
        loaded.sort(key=lambda pair: pair[1].shown.get("place", 0))
        titles = [results.title for _, results in loaded]
        return cls({r.title if titles.count(r.title) == 1 else str(f): r for f, r in loaded})


def _is_saved(name: str, folder: str | PathLike[str]) -> bool:
    """Whether a study's world of this `name` is in a `folder` that has no manifest."""
    with suppress(OSError, ValueError):
        shown = load(Path(folder, folders.plain_name(name))).shown
        return "place" in shown and shown.get("title") == name
    return False
