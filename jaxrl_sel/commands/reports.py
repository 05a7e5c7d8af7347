"""The files that the command line writes: results, figures and a table."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from typer import echo

from jaxrl_sel.results import Results, Study, folders
from jaxrl_sel.results.storage import atomic

FIGURE, SHARES, TABLE = "regret.png", "models.png", "summary.csv"
RESULTS = Path("results")
_MAX_SHARES = 60  # panels


class Report:
    """A folder for the sweeps of these `names`. That it can be written is checked at once.

    The files of sweeps that are `resumed` may be replaced, since the new ones hold all they do.
    """

    def __init__(
        self, folder: Path, names: Sequence[str], *, overwrite: bool, resumed: Sequence[str] = ()
    ) -> None:
        self.folder = folder
        self.files = dict(zip(names, folders.results_names(names), strict=True))
        new = [file for name, file in self.files.items() if name not in resumed]
        folders.prepare(
            folder, new if resumed else [*new, FIGURE, SHARES, TABLE], overwrite=overwrite
        )

    def write(self, finished: Iterable[tuple[str, Results]]) -> None:
        """Save and print each sweep's results as they come, then write the table and figures."""
        every = {}
        for name, results in finished:
            results.save(self.folder / self.files[name])
            every[name] = results
            echo(f"{results.summary()}\n")
        study = Study(every)
        with atomic(self.folder / TABLE) as table:
            table.write(study.to_csv().encode())
        save(study.plot(), self.folder / FIGURE)
        names = [*self.files.values(), FIGURE]
        if selectors := [(r, label) for r in study.values() for label in r.curves("played")]:
            _draw_shares(selectors[:_MAX_SHARES], self.folder / SHARES)
            names.append(SHARES)
        echo(f"Wrote {', '.join(names)} and {TABLE} in {self.folder}")


def _draw_shares(selectors: Sequence[tuple[Results, str]], path: Path) -> None:
    from jaxrl_sel import pictures
    from jaxrl_sel.results import plots

    figure, axes = plots.panels(len(selectors), width=7)
    for (results, label), ax in zip(selectors, axes, strict=True):
        pictures.shares(results, label, ax=ax)
    save(figure, path)


def save(figure: Any, path: Path) -> None:
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
