"""The files that the command line writes: results, figures and a table."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrl_sel.commands.printing import say
from jaxrl_sel.commands.replacing import COMMAND, FIGURE, SHARES, TABLE, Replacement
from jaxrl_sel.results import Results, Study
from jaxrl_sel.results.storage import atomic
from jaxrl_sel.results.study import by_title
from jaxrl_sel.results.tables import MAX_COLUMNS

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = Path("results")
_MAX_PANELS = 60


def write(target: Replacement, finished: Iterable[tuple[str, Results]]) -> None:
    """Save and print each sweep's results as they come, then write the table and figures.

    The results of many sweeps are printed at the end instead, and pooled if they can be.
    """
    manifest, by_name, are_few = target.manifest, {}, len(target.files) <= MAX_COLUMNS

    def put(file: str, writer: Callable[[Path], None]) -> None:
        manifest.write(COMMAND, {file: writer})

    for name, results in finished:
        by_name[name] = target.with_measurements(name, results)
        put(target.files[name], by_name[name].save)
        if are_few:
            say(f"{results.summary()}\n")
    study = Study(by_name)
    shown = (
        Study({"pooled": Study(by_title(by_name.items())).pooled()}) if study.is_large else study
    )
    for results in () if are_few else shown.values():
        say(f"{results.summary()}\n")
    put(TABLE, partial(_save_text, study.to_csv()))
    put(FIGURE, partial(save, Study(dict(islice(shown.items(), _MAX_PANELS))).plot(pooled=False)))
    names = [*(target.files[name] for name in by_name), FIGURE]
    if selectors := [(r, label) for r in shown.values() for label in r.curves("played")]:
        put(SHARES, partial(_draw_shares, selectors[:_MAX_PANELS]))
        names.append(SHARES)
    target.end([*names, TABLE])
    listed = names if are_few else [f"{len(by_name):,} results files", *names[len(by_name) :]]
    say(f"Wrote {', '.join(listed)} and {TABLE} in {manifest.folder}")


def _save_text(text: str, path: Path) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def _draw_shares(selectors: Sequence[tuple[Results, str]], path: Path) -> None:
    from jaxrl_sel import pictures
    from jaxrl_sel.results import figures

    figure, axes = figures.panels(len(selectors))
    for (results, label), ax in zip(selectors, axes, strict=True):
        pictures.shares(results, label, ax=ax)
    save(figure, path)


def save(figure: "Figure", path: Path) -> None:
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
