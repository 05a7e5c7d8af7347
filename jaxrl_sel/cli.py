"""The command line's options. Each command imports its work when it runs, so help comes at once."""

import atexit
import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, NoReturn, cast

import typer
from typer import Argument, Option

from jaxrl_sel.commands.printing import say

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
    str | None,
    Option(
        help="regret, realised_regret, gap_regret, reward, average_reward, "
        "or a diagnostic such as episodes."
    ),
]
Pooled = Annotated[
    bool | None,
    Option("--pooled/--by-world", help="Pool the worlds, or not. By default if there are over 12."),
]
RelativeTo = Annotated[
    str | None, Option(metavar="LABEL", help="Pool, with each world's regret over this agent's.")
]
Against = Annotated[
    str | None, Option(metavar="FIGURE", help="Final regret by n_states, diameter or span.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace files that are already there.")]


@app.command()
def run(
    file: Annotated[Path | None, Argument(metavar="EXPERIMENT.toml")] = None,
    out: Annotated[Path | None, Option(metavar="DIR", help="By default one for this file.")] = None,
    overwrite: Annotated[
        bool, Option("--overwrite", help="Begin afresh, and replace what is there.")
    ] = False,
    rerun: Annotated[
        list[str] | None, Option(metavar="LABEL", help="Drop this agent's saved runs.")
    ] = None,
    measure: Annotated[
        bool, Option("--measure", help="Find the diameter of large worlds too.")
    ] = False,
    cores: Annotated[int | None, Option(min=1, metavar="N", help="By default all.")] = None,
    device: Annotated[
        str | None, Option(metavar="cpu|gpu", help="By default chosen by the work.")
    ] = None,
    schedule: Annotated[
        str | None,
        Option(
            metavar="sequential|batched|leaping",
            help="By default the device's, or past 2e9 steps leaping.",
        ),
    ] = None,
    shard: Annotated[
        str | None, Option(metavar="I/N", help="Run the seeds that are I modulo N.")
    ] = None,
    distributed: Annotated[
        bool, Option("--distributed", help="Split the seeds among SLURM or MPI tasks.")
    ] = False,
    coordinator: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Split them among hosts that meet here.")
    ] = None,
    process: Annotated[str | None, Option(metavar="I/N", help="This host's index I, of N.")] = None,
) -> None:
    """Run an experiment, or the built-in one, and write its results, figures and a table."""
    if rerun and overwrite:
        _fail("--overwrite drops every agent's saved runs; leave out either it or --rerun")
    if distributed and (coordinator is not None or process is not None):
        _fail("--distributed finds the hosts itself; leave out it, or --coordinator and --process")
    from jaxrl_sel.commands import run as command
    from jaxrl_sel.sweeping import hosts
    from jaxrl_sel.versioning.program_cache import keeping_programs

    with _plain_errors(), keeping_programs():
        pair = command.parse_i_of_n("--shard", shard)
        if distributed or coordinator is not None or process is not None:
            hosts.connect(coordinator, command.parse_i_of_n("--process", process))
        options = {"measure": measure, "cores": cores, "device": device, "schedule": schedule}
        command.run(file, out, rerun or (), overwrite=overwrite, shard=pair, **options)


@app.command()
def merge(
    paths: Annotated[
        list[Path],
        Argument(metavar="RESULTS...", help="The folder of the shards, or results of other seeds."),
    ],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default beside the shards, or a new folder.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Join the shards of an experiment, and write its results, figures and a table."""
    from jaxrl_sel.commands import stored

    with _plain_errors():
        stored.merge(paths, out, overwrite=overwrite)


@app.command()
def plot(
    paths: Paths,
    out: Annotated[Path | None, Option(metavar="FILE", help="A .png, .pdf or .svg file.")] = None,
    metric: Metric = None,
    band: Annotated[str | None, Option(help="confidence (the default), quantile or none.")] = None,
    log: Annotated[bool | None, Option("--log/--linear", help="Use log-log axes, or not.")] = None,
    against: Against = None,
    pooled: Pooled = None,
    relative_to: RelativeTo = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw stored results, with a panel for each file or pooled in one."""
    if against is not None and (band is not None or log is not None):
        _fail("--against draws intervals on log-log axes; leave out --band, --log and --linear")
    _check_pooling(pooled, relative_to, against)
    options = {"metric": metric, "band": "confidence" if band is None else band, "log": log}
    from jaxrl_sel.commands import stored

    with _plain_errors():
        stored.plot(paths, out, against, relative_to, pooled=pooled, overwrite=overwrite, **options)


@app.command()
def show(
    paths: Paths,
    metric: Metric = None,
    details: Annotated[bool, Option("--details", help="Add settings and sources.")] = False,
    compare: Annotated[
        str | None, Option(metavar="LABEL", help="Paired differences from this agent, or best.")
    ] = None,
    curves: Annotated[bool, Option("--curves", help="The means at every checkpoint.")] = False,
    against: Against = None,
    pooled: Pooled = None,
    relative_to: RelativeTo = None,
    form: Annotated[str, Option("--format", help="text, csv, markdown or latex.")] = "text",
) -> None:
    """Print the summary of stored results, or another table of them."""
    if details and form != "text":
        _fail(f"--details is plain text, so it cannot go with --format {form}")
    _check_pooling(pooled, relative_to, against)
    from jaxrl_sel.commands import stored

    with _plain_errors():
        stored.show(
            paths,
            metric,
            compare,
            against,
            relative_to,
            form,
            pooled=pooled,
            curves=curves,
            details=details,
        )


@app.command("list")
def list_names() -> None:
    """List the worlds, agents and models that an experiment file can name, with their options."""
    from jaxrl_sel.commands import catalogue

    typer.echo("\n".join(catalogue.listing()))


def _check_pooling(pooled: bool | None, relative_to: str | None, against: str | None) -> None:
    if pooled is False and relative_to is not None:
        _fail("--relative-to pools the worlds; leave out either it or --by-world")
    if against is not None and (pooled or relative_to is not None):
        _fail("--against sets the worlds apart; leave out --pooled and --relative-to")


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Reports bad input in one line."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else error)
    except (TypeError, ValueError, ModuleNotFoundError) as error:
        _fail(error)
    except KeyboardInterrupt:
        say("interrupted", err=True)
        os._exit(_INTERRUPTED)  # a plain exit would wait for any compilation to finish


def _fail(cause: object) -> NoReturn:
    say(f"error: {cause}", err=True)
    if "jax" in sys.modules and sys.modules["jax"].distributed.is_initialized():
        os._exit(1)  # a plain exit would wait for the other hosts, which wait for this one
    raise typer.Exit(1)


def main() -> None:
    # Importing and tracing make many lasting objects, which cost the collector half a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    for stream in filter(None, (sys.stdout, sys.stderr)):
        cast(TextIOWrapper, stream).reconfigure(encoding="utf-8", errors="backslashreplace")
    app(prog_name="jaxrl-sel")
