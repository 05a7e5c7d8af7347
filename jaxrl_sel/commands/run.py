"""`jaxrl-sel run`."""

import os
import platform
import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import jax
from typer import echo

from jaxrl_sel.commands import experiment
from jaxrl_sel.commands.reports import RESULTS, Report
from jaxrl_sel.results import folders
from jaxrl_sel.sweeping import hosts
from jaxrl_sel.sweeping.progress import opened
from jaxrl_sel.sweeping.running import Options, shard_of

_CACHE_BYTES = 2**29


def run(
    file: Path | None, out: Path | None, rerun: Sequence[str], *, overwrite: bool, **chosen: Any
) -> None:
    """Run an experiment, with the `chosen` options of `sweep`."""
    file, options = file or experiment.DEFAULT, Options(progress=sys.stderr.isatty(), **chosen)
    options.place()  # which refuses an absent GPU before any world is built
    sweeps = experiment.read(file)
    shared = options.shard is not None or hosts.connected()
    folder = out or (RESULTS if shared else folders.folder_of(file.name, RESULTS))
    if options.shard is not None:
        folder /= folders.shard_name(*options.shard)
        sweeps = [sweep for sweep in sweeps if len(shard_of(sweep.plan.seeds, options.shard)[0])]
        if not sweeps:
            echo("Shard {}/{} has no seeds".format(*options.shard))
            return
    with _as_command(), opened(folder, None if overwrite else rerun) as progress:
        if not hosts.is_first():
            list(experiment.prepare(sweeps, options, progress))
            return
        names = [sweep.plan.name for sweep in sweeps]
        report = Report(
            folder, names, overwrite=overwrite, resumed=list(filter(progress.has, names))
        )
        folders.claim(folder, file.name)
        finished = experiment.prepare(sweeps, options, progress)
        agents = (agent for sweep in sweeps for agent in sweep.plan.agents.values())
        places = " and on ".join(map(str, dict.fromkeys(map(options.place, agents))))
        echo(f"Running on {places}, and saving in {folder}", err=True)
        report.write(finished)


def part(option: str, text: str | None) -> tuple[int, int] | None:
    """I and N, from "I/N"."""
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d{1,7})/(\d{1,7})", text)) or int(parts[1]) >= int(parts[2]):
        raise ValueError(f"{option} is {text!r}; it must be I/N, with I from 0 to N - 1")
    return int(parts[1]), int(parts[2])


def keep_compilations() -> None:
    """Turn on JAX's compilation cache, unless the user has set it up.

    Each host has its own folder, since compiled code may not run on another's processor.
    """
    if jax.config.values["jax_compilation_cache_dir"] is None:
        home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        jax.config.update(
            "jax_compilation_cache_dir", str(Path(home, "jaxrl_sel", platform.node()))
        )
        jax.config.update("jax_compilation_cache_max_size", _CACHE_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@contextmanager
def _as_command() -> Iterator[None]:
    """Prints warnings in one line, and takes SIGTERM as Ctrl-C, so that the runs are saved."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: echo(f"warning: {text}", err=True)
            warnings.filterwarnings("always", ".* has a trap")
            warnings.filterwarnings("ignore", r".*: in \d+ of \d+ seeds")  # the summary has them
            yield
    finally:
        signal.signal(signal.SIGTERM, before)
