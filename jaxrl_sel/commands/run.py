"""`jaxrl-sel run`."""

import re
import signal
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from jaxrl_sel.commands import experiment, reports
from jaxrl_sel.commands.printing import say
from jaxrl_sel.commands.replacing import Replacement
from jaxrl_sel.results import folders
from jaxrl_sel.sweeping import hosts
from jaxrl_sel.sweeping.resume.folder import dropping, opened
from jaxrl_sel.sweeping.running import Options, shard_of


def run(
    file: Path | None, out: Path | None, rerun: Sequence[str], *, overwrite: bool, **chosen: Any
) -> None:
    """Run an experiment, with the `chosen` options of `sweep`."""
    on_terminal = sys.stderr is not None and sys.stderr.isatty()
    file, options = file or experiment.DEFAULT, Options(progress=on_terminal, **chosen)
    options.placement()  # so that an absent GPU is refused before any world is built
    sweeps, shard = experiment.read(file), options.shard
    names, is_split = [sweep.plan.name for sweep in sweeps], shard is not None or hosts.connected()
    folder = out or (reports.RESULTS if is_split else folders.folder_of(file, reports.RESULTS))
    if shard is not None:
        folder /= folders.shard_name(*shard)
        sweeps = [sweep for sweep in sweeps if len(shard_of(sweep.plan.seeds, shard)[0])]
        if not sweeps:
            if overwrite and folder.exists() and hosts.is_first():
                with dropping(folder):
                    Replacement(folder, [], overwrite=True).begin()
            say("Shard {}/{} has no seeds".format(*shard))
            return
    with _as_command(), opened(folder, None if overwrite else rerun) as resume:
        if not (out or is_split):  # at once, so that a refused run comes back to the same folder
            folders.claim(folder, file)
        ready = experiment.prepare(sweeps, options, resume)
        if not hosts.is_first():
            resume.begin()
            list(experiment.finished(sweeps, ready))
            return
        target = Replacement(folder, names, overwrite=overwrite)
        target.check_run(ready, resume)
        with dropping(folder, keep=resume.folder) if overwrite else nullcontext():
            resume.begin()
            target.begin(rerun=rerun)
        folders.claim(folder, file)
        used = [p for group in ready for p in group.by_placement()] or [options.placement()]
        devices = " and on ".join(dict.fromkeys(map(str, used)))
        say(f"Running on {devices}, and saving in {folder}", err=True)
        reports.write(target, experiment.finished(sweeps, ready))


def parse_i_of_n(option: str, text: str | None) -> tuple[int, int] | None:
    """I and N, from "I/N"."""
    if text is None:
        return None
    if not (parts := re.fullmatch(r"(\d{1,7})/(\d{1,7})", text)) or int(parts[1]) >= int(parts[2]):
        raise ValueError(f"{option} is {text!r}; it must be I/N, with I from 0 to N - 1")
    return int(parts[1]), int(parts[2])


@contextmanager
def _as_command() -> Iterator[None]:
    """Prints warnings in one line, and takes SIGTERM as Ctrl-C, so that the runs are saved."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda text, *_, **__: say(f"warning: {text}", err=True)
            warnings.filterwarnings("always", ".* has a trap")
            warnings.filterwarnings("ignore", r".*: in \d+ of \d+ seeds")  # the summary has them
            yield
    finally:
        signal.signal(signal.SIGTERM, before)
