"""The files that the command line writes: results, figures and a table."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from jaxrl_sel.commands.printing import say
from jaxrl_sel.commands.replacing import COMMAND, FIGURE, SHARES, TABLE, Replacement
from jaxrl_sel.results import Results, Study
from jaxrl_sel.results.storage import atomic

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RESULTS = Path("results")
_MAX_SHARES = 60  # panels


def write(target: Replacement, finished: Iterable[tuple[str, Results]]) -> None:
    """Save and print each sweep's results as they come, then write the table and figures."""
    manifest, by_name = target.manifest, {}

    def put(file: str, writer: Callable[[Path], None]) -> None:
        manifest.write(COMMAND, {file: writer})

    for name, results in finished:
        by_name[name] = target.with_measurements(name, results)
        put(target.files[name], by_name[name].save)
        say(f"{results.summary()}\n")
    study = Study(by_name)
    put(TABLE, partial(_save_text, study.to_csv()))
    put(FIGURE, partial(save, study.plot()))
    names = [*(target.files[name] for name in by_name), FIGURE]
    if selectors := [(r, label) for r in study.values() for label in r.curves("played")]:
        put(SHARES, partial(_draw_shares, selectors[:_MAX_SHARES]))
        names.append(SHARES)
    target.end([*names, TABLE])
    say(f"Wrote {', '.join(names)} and {TABLE} in {manifest.folder}")


def _save_text(text: str, path: Path) -> None:
    with atomic(path) as file:
        file.write(text.encode())


def _draw_shares(selectors: Sequence[tuple[Results, str]], path: Path) -> None:
    from jaxrl_sel import pictures
    from jaxrl_sel.results import plots

    figure, axes = plots.panels(len(selectors), width=7)
    for (results, label), ax in zip(selectors, axes, strict=True):
        pictures.shares(results, label, ax=ax)
    save(figure, path)


def save(figure: "Figure", path: Path) -> None:
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())
