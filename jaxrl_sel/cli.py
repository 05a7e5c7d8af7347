"""The command line."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from jaxrl_sel import catalogue, experiment
from jaxrl_sel.core.checks import one_of
from jaxrl_sel.results import Results, folders, load
from jaxrl_sel.results.storage import atomic
from jaxrl_sel.results.summary import as_csv

FIGURE, SHARES, TABLE = "regret.png", "models.png", "summary.csv"
_MAX_SHARES = 60  # panels
_INTERRUPTED = 130

app = typer.Typer(
    help="Seed sweeps for average-reward reinforcement learning.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Paths = Annotated[
    list[Path], Argument(metavar="RESULTS...", help="Results files, or their folder.")
]
Metric = Annotated[
    str | None, Option(help="regret, realised_regret, gap_regret, reward or average_reward.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that are already there.")]


@app.command()
def run(
    file: Annotated[Path | None, Argument(metavar="EXPERIMENT.toml")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default a new folder.")] = None,
    overwrite: Overwrite = False,
    cores: Annotated[int | None, Option(min=1, metavar="N", help="By default all.")] = None,
) -> None:
    """Run an experiment, or the built-in one, and write its results, figures and a table."""
    with _plain_errors():
        sweeps = experiment.read(file or experiment.DEFAULT)
        names = folders.results_names([sweep.name for sweep in sweeps])
        folder = out or (Path("results") if overwrite else folders.unused(Path("results")))
        folders.prepare(folder, [*names, FIGURE, SHARES, TABLE], overwrite=overwrite)
        summaries, panels = {}, []
        for sweep, name in zip(sweeps, names, strict=True):
            with warnings.catch_warnings():  # the summary repeats them
                warnings.filterwarnings("ignore", category=RuntimeWarning, module=r"jaxrl_sel\.exp")
                results = sweep.run(progress=sys.stderr.isatty(), cores=cores)
            results.save(folder / name)
            summaries[sweep.name] = results.summary(sweep.metric)
            panels.append((results, {"metric": sweep.metric, "log": sweep.log}))
            typer.echo(f"{summaries[sweep.name]}\n")
        with atomic(folder / TABLE) as table:
            table.write(as_csv(summaries).encode())
        _draw(panels, folder / FIGURE)
        figures = [FIGURE]
        if selectors := [(r, label) for r, _ in panels for label in r.curves("played")]:
            _draw_shares(selectors[:_MAX_SHARES], folder / SHARES)
            figures.append(SHARES)
        typer.echo(f"Wrote {', '.join([*names, *figures])} and {TABLE} in {folder}")


@app.command()
def plot(
    paths: Paths,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .png, .pdf or .svg file.")] = None,
    metric: Metric = None,
    band: Annotated[str, Option(help="confidence, quantile or none.")] = "confidence",
    log: Annotated[bool, Option("--log", help="Use log-log axes.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Draw stored results, with a panel for each file."""
    with _plain_errors():
        files = folders.results_files(paths)
        options = {"metric": metric, "band": band, "log": log}
        panels = [(load(file), options) for file in files]
        beside = files[0].with_name(FIGURE) if len(files) > 1 else files[0].with_suffix(".png")
        out = out or (beside if overwrite else folders.unused(beside))
        one_of("figure format", out.suffix.lower(), (".png", ".pdf", ".svg"))
        folders.prepare(out.parent, [out.name], overwrite=overwrite)
        _draw(panels, out)
        typer.echo(f"Wrote {out}")


@app.command()
def show(
    paths: Paths,
    metric: Metric = None,
    details: Annotated[bool, Option("--details", help="Add settings and sources.")] = False,
) -> None:
    """Print the summary of stored results."""
    with _plain_errors():
        for file in folders.results_files(paths):
            results = load(file)
            typer.echo(f"{results.summary(metric)}\n")
            if details:
                typer.echo(f"{results.details()}\n")


@app.command("list")
def list_names() -> None:
    """List the worlds, agents and models that an experiment file can name, with their options."""
    typer.echo("\n".join(catalogue.listing()))


def _draw(panels: Sequence[tuple[Results, dict[str, Any]]], path: Path) -> None:
    from jaxrl_sel.results import plots  # matplotlib takes a while to import

    figure, axes = plots.panels(len(panels))
    for (results, options), ax in zip(panels, axes, strict=True):
        results.plot(ax, **options)
    _save(figure, path)


def _draw_shares(selectors: Sequence[tuple[Results, str]], path: Path) -> None:
    from jaxrl_sel import pictures
    from jaxrl_sel.results import plots

    figure, axes = plots.panels(len(selectors), width=7)
    for (results, label), ax in zip(selectors, axes, strict=True):
        pictures.shares(results, label, ax=ax)
    _save(figure, path)


def _save(figure: Any, path: Path) -> None:
    with atomic(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower())


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Reports bad input in one line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (TypeError, ValueError) as error:
        _fail(error)
    except KeyboardInterrupt:
        typer.echo("interrupted", err=True)
        os._exit(_INTERRUPTED)  # a plain exit would wait for any compilation to finish


def _fail(cause: object) -> None:
    typer.echo(f"error: {cause}", err=True)
    raise typer.Exit(1)


def main() -> None:
    app(prog_name="jaxrl-sel")
